package dflow.internal.graph;

import java.util.function.IntPredicate;

/**
 * Which gradients a pass must be able to give.
 *
 * @param parameter tests a parameter's position
 * @param data whether to track the inputs and the first state
 * @param lossChooses whether the loss has a where, which may pass over NaN in an output
 */
public record Tracking(IntPredicate parameter, boolean data, boolean lossChooses) {
  /** Before the loss is known. */
  public Tracking(IntPredicate parameter, boolean data) {
    this(parameter, data, false);
  }

  /** For inference. */
  public static final Tracking NOTHING = new Tracking(position -> false, false);

  /** For the gradient of a loss. */
  public static final Tracking PARAMETERS = new Tracking(position -> true, false);

  /** For a pullback. */
  public static final Tracking EVERYTHING = new Tracking(position -> true, true);
}
