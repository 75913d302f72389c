package dflow;

import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * What became of one event. Unless it is {@link #ok}, it has no outputs and changed no state.
 *
 * @param reason why it was rejected, and otherwise null
 * @param outputs the caller's own arrays, by name
 * @param labels the best label of each output that has labels and one axis, by name
 */
public record Outcome(
    Status status, String reason, Map<String, float[]> outputs, Map<String, String> labels) {
  /** Whether an event was stepped, or why not. */
  public enum Status {
    /** It was stepped. */
    OK,
    /** It is earlier than its key's last event, or came behind the watermark. */
    LATE,
    /** It has the same time as its key's last event. */
    REPEATED,
    /** It does not fit the model, lacks a key or a plausible time, or makes the state overflow. */
    REJECTED
  }

  /** Whether the event was stepped. */
  public boolean ok() {
    return status == Status.OK;
  }

  /** The output of a model that has only one, or null unless the event was stepped. */
  public float[] output() {
    return ok() ? Named.only("outputs", outputs) : null;
  }

  /** The best label of the only output that has labels, or null unless the event was stepped. */
  public String label() {
    if (ok() && labels.isEmpty()) {
      throw new ShapeException(
          "label needs an output with labels and one axis. End the blueprint with labels([...]).");
    }
    return ok() ? Named.only("outputs with labels", labels) : null;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Outcome outcome && parts().equals(outcome.parts());
  }

  @Override
  public int hashCode() {
    return parts().hashCode();
  }

  @Override
  public String toString() {
    StringBuilder text = new StringBuilder(describe());
    outputs.forEach((name, values) -> text.append(", " + name + "=" + Arrays.toString(values)));
    return text.toString();
  }

  private List<Object> parts() {
    Map<String, FloatBuffer> values = new HashMap<>();
    outputs.forEach((name, output) -> values.put(name, FloatBuffer.wrap(output)));
    return List.of(describe(), values, labels);
  }

  /** The status as Spark's column has it: {@code ok}, say, or {@code rejected: } and the reason. */
  public String describe() {
    return status.name().toLowerCase(Locale.ROOT) + (reason == null ? "" : ": " + reason);
  }
}
