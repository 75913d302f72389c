package dflow.internal.bridge;

import dflow.internal.engine.Cost;
import dflow.internal.engine.Target;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** The loss of each output and its share of the total, as Python describes them once. */
public final class Objective {
  private final List<Function<Shape, Cost>> losses = new ArrayList<>();
  private final List<Double> shares = new ArrayList<>();

  private final List<Cost> costs = new ArrayList<>();

  Objective() {}

  void add(Function<Shape, Cost> loss, double share) {
    losses.add(loss);
    shares.add(share);
  }

  /** Reads each output's values and weights. */
  List<Target> targets(Frame frame, Program program) {
    List<Target> targets = new ArrayList<>();
    for (int output = 0; output < losses.size(); output++) {
      if (output == costs.size()) {
        costs.add(losses.get(output).apply(program.outputs().get(output).shape()));
      }
      targets.add(
          new Target(costs.get(output), shares.get(output), frame.floats(), frame.floats()));
    }
    return targets;
  }
}
