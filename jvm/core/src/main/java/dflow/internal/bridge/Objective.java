package dflow.internal.bridge;

import dflow.internal.backend.Loss;
import dflow.internal.engine.Target;
import java.util.ArrayList;
import java.util.List;

/** The loss of each output and its share of the total, as Python describes them once. */
public final class Objective {
  private final List<Loss> losses = new ArrayList<>();
  private final List<Double> shares = new ArrayList<>();

  Objective() {}

  void add(Loss loss, double share) {
    losses.add(loss);
    shares.add(share);
  }

  /** Reads each output's values and weights. */
  List<Target> targets(Frame frame) {
    List<Target> targets = new ArrayList<>();
    for (int output = 0; output < losses.size(); output++) {
      targets.add(
          new Target(losses.get(output), shares.get(output), frame.floats(), frame.floats()));
    }
    return targets;
  }
}
