package dflow;

import static dflow.internal.ops.Checks.given;

import dflow.internal.backend.Optimizer.Kind;
import java.util.function.LongToDoubleFunction;

/** An immutable update rule, with PyTorch's arithmetic. */
public final class Optimizer {
  private static final double UNCLIPPED = Double.POSITIVE_INFINITY;

  final dflow.internal.backend.Optimizer rule;
  private final LongToDoubleFunction schedule;

  private Optimizer(
      LongToDoubleFunction schedule,
      Kind kind,
      double momentum,
      double squareMomentum,
      double epsilon,
      double weightDecay,
      double clipNorm) {
    this.schedule = schedule;
    rule =
        new dflow.internal.backend.Optimizer(
            kind, momentum, squareMomentum, epsilon, weightDecay, clipNorm);
  }

  /** Gradient descent. A momentum of 0 is the plain kind. */
  public static Optimizer sgd(double rate, double momentum) {
    return new Optimizer(
        constant(rate), Kind.SGD, Ranges.fraction("momentum", momentum), 0, 0, 0, UNCLIPPED);
  }

  /** Adam, with betas of 0.9 and 0.999 and an epsilon of 1e-8. */
  public static Optimizer adam(double rate) {
    return adamw(rate, 0);
  }

  /** Adam, with every parameter shrunk by {@code rate * weightDecay} at each update. */
  public static Optimizer adamw(double rate, double weightDecay) {
    return adamw(rate, weightDecay, 0.9, 0.999, 1e-8);
  }

  /** AdamW with every setting. */
  public static Optimizer adamw(
      double rate, double weightDecay, double beta1, double beta2, double epsilon) {
    return new Optimizer(
        constant(rate),
        Kind.ADAM,
        Ranges.fraction("beta1", beta1),
        Ranges.fraction("beta2", beta2),
        Ranges.positive("epsilon", epsilon),
        Ranges.atLeastZero("weightDecay", weightDecay),
        UNCLIPPED);
  }

  /** This rule, with the whole gradient scaled down to at most this norm. */
  public Optimizer clipNorm(double norm) {
    return with(schedule, Ranges.positive("clipNorm", norm));
  }

  /** This rule, with a rate that is a function of how many updates have been made. */
  public Optimizer schedule(LongToDoubleFunction rate) {
    return with(given("rate", rate), rule.clipNorm());
  }

  double rate(long updates) {
    return Ranges.atLeastZero("A schedule's rate", schedule.applyAsDouble(updates));
  }

  private Optimizer with(LongToDoubleFunction rate, double clipNorm) {
    return new Optimizer(
        rate,
        rule.kind(),
        rule.momentum(),
        rule.squareMomentum(),
        rule.epsilon(),
        rule.weightDecay(),
        clipNorm);
  }

  private static LongToDoubleFunction constant(double rate) {
    Ranges.atLeastZero("rate", rate);
    return updates -> rate;
  }
}
