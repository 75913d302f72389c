package dflow.internal.backend;

import dflow.DflowException;

/**
 * An update rule. AdamW is Adam with weight decay.
 *
 * @param momentum SGD's momentum, or Adam's first beta
 * @param squareMomentum Adam's second beta
 * @param clipNorm the largest norm of the whole gradient, or infinity
 */
public record Optimizer(
    Kind kind,
    double momentum,
    double squareMomentum,
    double epsilon,
    double weightDecay,
    double clipNorm) {

  /** Refuses an epsilon under the root of the smallest square that a backend keeps. */
  public Optimizer {
    if (kind == Kind.ADAM && epsilon < 1e-16) {
      throw new DflowException("epsilon must be at least 1e-16, got " + epsilon + ".");
    }
  }

  /** The families of update rule. */
  public enum Kind {
    SGD,
    ADAM
  }

  /**
   * One update's settings.
   *
   * @param number counts from 1
   * @param gradientScale what clipping multiplies the gradient by
   */
  public record Update(Optimizer optimizer, long number, double rate, double gradientScale) {}

  /** How many running averages each parameter has. */
  public int slots() {
    return kind == Kind.ADAM ? 2 : 1;
  }
}
