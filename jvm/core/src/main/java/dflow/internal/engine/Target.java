package dflow.internal.engine;

import dflow.internal.backend.Loss;
import java.nio.FloatBuffer;

/**
 * What one output should have been, with its rows one after another.
 *
 * @param share this output's weight in the total loss
 * @param values numbers, or class ids as floats
 * @param weights one for each value, or null for ones
 */
public record Target(Loss loss, double share, FloatBuffer values, FloatBuffer weights) {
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
