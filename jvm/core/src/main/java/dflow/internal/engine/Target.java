package dflow.internal.engine;

import dflow.ShapeException;
import dflow.internal.backend.Loss;
import dflow.internal.graph.Signal;
import java.nio.FloatBuffer;

/**
 * What one output should have been, with its rows one after another.
 *
 * @param share this output's weight in the total loss
 * @param values numbers, or class ids as floats
 * @param weights one for each value, or null for ones
 */
public record Target(Loss loss, double share, FloatBuffer values, FloatBuffer weights) {
  void checkSize(long size) {
    if (values.limit() != size || (weights != null && weights.limit() != size)) {
      throw new ShapeException("Expected %d targets, got %d.", size, values.limit());
    }
  }

  /** The part for one pass's output, which comes after {@code before} steps or vectors. */
  Target from(int before, Signal output) {
    int width = loss.targetWidth(output.value().width());
    int start = before * width;
    int size = output.value().rows() * width;
    return new Target(
        loss,
        share,
        values.slice(start, size),
        weights == null ? null : weights.slice(start, size));
  }

  double totalWeight() {
    if (weights == null) {
      return values.limit();
    }
    double total = 0;
    for (int index = 0; index < weights.limit(); index++) {
      total += weights.get(index);
    }
    return total;
  }
}
