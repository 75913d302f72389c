package dflow;

import java.util.Map;

/**
 * What a batch gave.
 *
 * @param outputs by name, in the model's order
 * @param state each row's state after its last step
 */
public record Result(Map<String, Batch> outputs, State state) {
  /** The output of a model that has only one. */
  public Batch output() {
    return Named.only("outputs", outputs);
  }
}
