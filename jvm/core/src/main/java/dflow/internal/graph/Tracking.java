package dflow.internal.graph;

import java.util.function.IntPredicate;

/**
 * Which gradients a pass must be able to give.
 *
 * @param parameter tests a parameter's position
 * @param data whether to track the inputs and the first state
 */
public record Tracking(IntPredicate parameter, boolean data) {
  /** For inference. */
  public static final Tracking NOTHING = new Tracking(position -> false, false);

  /** For the gradient of a loss. */
  public static final Tracking PARAMETERS = new Tracking(position -> true, false);

  /** For a pullback. */
  public static final Tracking EVERYTHING = new Tracking(position -> true, true);
}
