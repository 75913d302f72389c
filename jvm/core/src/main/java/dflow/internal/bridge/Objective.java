package dflow.internal.bridge;

import dflow.internal.engine.Cost;
import dflow.internal.engine.Target;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import java.util.ArrayList;
import java.util.List;

/** The loss of each output and its weight in the total, as Python describes them once. */
public final class Objective {
  private final Program program;
  private final List<Cost> costs = new ArrayList<>();
  private final List<Double> weights = new ArrayList<>();

  Objective(Program program) {
    this.program = program;
  }

  /** The first output that has no loss yet. */
  Shape nextOutput() {
    return program.outputs().get(costs.size()).shape();
  }

  void add(Cost cost, double weight) {
    costs.add(cost);
    weights.add(weight);
  }

  /** Reads each output's values and weights. */
  List<Target> targets(Frame frame) {
    List<Target> targets = new ArrayList<>();
    for (int output = 0; output < costs.size(); output++) {
      targets.add(
          new Target(costs.get(output), weights.get(output), frame.floats(), frame.floats()));
    }
    return targets;
  }
}
