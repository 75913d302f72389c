package dflow.internal.backend;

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
