package dflow.internal.stream;

import dflow.Model;
import dflow.Network;
import java.util.function.Function;

/** Lets the stream engines reach inside models and networks, which have no public way in. */
public final class Insides {
  private static Function<Model, StateLayout> layouts;
  private static Function<Network, Stepper> steppers;

  private Insides() {}

  /** Called by {@link Model} as it loads. */
  public static void register(
      Function<Model, StateLayout> layoutOfModel, Function<Network, Stepper> stepperOfNetwork) {
    layouts = layoutOfModel;
    steppers = stepperOfNetwork;
  }

  /** The layout of a model's state. */
  public static StateLayout layout(Model model) {
    return layouts.apply(model);
  }

  static Stepper stepper(Network network) {
    return steppers.apply(network);
  }
}
