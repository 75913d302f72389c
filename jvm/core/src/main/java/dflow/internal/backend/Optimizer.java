package dflow.internal.backend;

import dflow.DflowException;
import java.util.List;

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

  /** A parameter that is being trained, with its gradient and its running averages. */
  public record Variable(Tensor parameter, Tensor gradient, List<Tensor> slots) {}

  /**
   * One update's settings.
   *
   * @param number counts from 1
   * @param gradientScale what clipping multiplies the gradient by
   */
  public record Update(Optimizer optimizer, long number, double rate, double gradientScale) {
    /** What weight decay multiplies a parameter by. */
    public float decay() {
      return (float) (1 - rate * optimizer.weightDecay);
    }

    /** The rate, with Adam's correction for the bias of its mean. */
    public float correctedRate() {
      boolean adam = optimizer.kind == Kind.ADAM;
      return (float) (rate / (adam ? 1 - Math.pow(optimizer.momentum, number) : 1));
    }

    /** What corrects the bias of the root of Adam's mean square. */
    public float rootScale() {
      return (float) (1 / Math.sqrt(1 - Math.pow(optimizer.squareMomentum, number)));
    }
  }

  /** Gradient descent, with no clipping. */
  public static Optimizer sgd(double momentum) {
    return new Optimizer(Kind.SGD, momentum, 0, 0, 0, Double.POSITIVE_INFINITY);
  }

  /** AdamW, with no clipping. */
  public static Optimizer adamw(double beta1, double beta2, double epsilon, double weightDecay) {
    return new Optimizer(Kind.ADAM, beta1, beta2, epsilon, weightDecay, Double.POSITIVE_INFINITY);
  }

  /** This rule with another largest norm. */
  public Optimizer clipping(double norm) {
    return new Optimizer(kind, momentum, squareMomentum, epsilon, weightDecay, norm);
  }

  /** How many running averages each parameter has. */
  public int slots() {
    return kind == Kind.ADAM ? 2 : 1;
  }
}
