package dflow.internal.graph;

import java.util.function.IntFunction;
import java.util.function.IntPredicate;

/**
 * Which gradients a pass must be able to give, and what is wanted of its outputs.
 *
 * @param parameter tests a parameter's position
 * @param data whether to track the inputs and the first state
 * @param lossChooses whether the loss has a where, which may pass over NaN in an output
 * @param reading by an output's position
 */
public record Tracking(
    IntPredicate parameter, boolean data, boolean lossChooses, IntFunction<Reading> reading) {
  /** What an output that ends in a CRF holds. Any other always holds its values. */
  public enum Reading {
    VALUES,
    /** The scores that the CRF takes, which is all that its loss needs. */
    SCORES,
    /** 0 for each tag on the best path, and minus infinity for the others. */
    PATH
  }

  /** Before the loss is known. */
  public Tracking(IntPredicate parameter, boolean data) {
    this(parameter, data, false, output -> Reading.VALUES);
  }

  /** For inference. */
  public static final Tracking NOTHING = new Tracking(position -> false, false);

  /** For inference in which the largest value of each output is its best class. */
  public static final Tracking CLASSES =
      new Tracking(position -> false, false, false, output -> Reading.PATH);

  /** For the gradient of a loss. */
  public static final Tracking PARAMETERS = new Tracking(position -> true, false);

  /** For a pullback. */
  public static final Tracking EVERYTHING = new Tracking(position -> true, true);
}
