package dflow.internal.backend;

import java.util.List;

/**
 * One cell's passage, first step to last, over a packed batch.
 *
 * @param runs the batch's steps, grouped by how many rows are live
 */
public record Sweep(CellWeights weights, List<Run> runs, Side in, Side out, Purpose purpose) {
  /** Consecutive steps that share their live rows: a dense block, starting at a token. */
  public record Run(int start, int steps, int rows) {}

  /**
   * What enters or leaves a sweep, or the gradient of that. States have one row for each sequence,
   * longest first.
   *
   * @param memory an LSTM's cell state, otherwise null
   */
  public record Side(Tensor sequence, Tensor hidden, Tensor memory) {}

  /** How many backward passes will follow. */
  public enum Purpose {
    INFERENCE,
    ONE_GRADIENT,
    MANY_GRADIENTS
  }

  /** What a backend keeps from a sweep for its backward pass. */
  public interface Trace {}
}
