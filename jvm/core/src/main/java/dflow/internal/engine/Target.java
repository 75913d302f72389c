package dflow.internal.engine;

import dflow.ShapeException;
import dflow.internal.graph.Tracking;
import dflow.internal.graph.Tracking.Reading;
import java.nio.FloatBuffer;
import java.util.List;

/**
 * What one output should have been, with its rows one after another.
 *
 * @param share this output's weight in the total loss
 * @param values numbers, or class ids as floats
 * @param weights one for each of the loss's results, or null for ones
 */
public record Target(Cost cost, double share, FloatBuffer values, FloatBuffer weights) {
  /** The tracking for a pass that will be scored against some targets. */
  static Tracking scoring(List<Target> targets, Tracking tracking) {
    boolean chooses = false;
    for (Target target : targets) {
      chooses |= target.cost.chooses();
    }
    return new Tracking(
        tracking.parameter(),
        tracking.data(),
        chooses,
        output -> targets.get(output).cost.isCrf() ? Reading.SCORES : Reading.VALUES);
  }

  /** The sum of the weights, if the target fits an output of so many steps or vectors. */
  double totalWeight(long steps) {
    if (cost.readsTarget() && values.limit() != steps * cost.targetWidth()
        || weights != null && weights.limit() != steps * cost.weightWidth()) {
      throw new ShapeException(
          "Expected %d targets, got %d.", steps * cost.targetWidth(), values.limit());
    }
    if (weights == null) {
      return steps * cost.weightWidth();
    }
    double total = 0;
    for (int index = 0; index < weights.limit(); index++) {
      total += weights.get(index);
    }
    return total;
  }
}
