package dflow;

import static dflow.internal.Arguments.given;

import java.util.function.LongToDoubleFunction;

/** An immutable update rule, with PyTorch's arithmetic. */
public final class Optimizer {
  final dflow.internal.backend.Optimizer rule;
  private final LongToDoubleFunction schedule;

  private Optimizer(LongToDoubleFunction schedule, dflow.internal.backend.Optimizer rule) {
    this.schedule = schedule;
    this.rule = rule;
  }

  /** Gradient descent. A momentum of 0 is the plain kind. */
  public static Optimizer sgd(double rate, double momentum) {
    return new Optimizer(
        constant(rate),
        dflow.internal.backend.Optimizer.sgd(Ranges.fraction("momentum", momentum)));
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
        dflow.internal.backend.Optimizer.adamw(
            Ranges.fraction("beta1", beta1),
            Ranges.fraction("beta2", beta2),
            Ranges.positive("epsilon", epsilon),
            Ranges.atLeastZero("weightDecay", weightDecay)));
  }

  /** This rule, with the whole gradient scaled down to at most this norm. */
  public Optimizer clipNorm(double norm) {
    return new Optimizer(schedule, rule.clipping(Ranges.positive("clipNorm", norm)));
  }

  /** This rule, with a rate that is a function of how many updates have been made. */
  public Optimizer schedule(LongToDoubleFunction rate) {
    return new Optimizer(given("rate", rate), rule);
  }

  double rate(long updates) {
    return Ranges.atLeastZero("A schedule's rate", schedule.applyAsDouble(updates));
  }

  private static LongToDoubleFunction constant(double rate) {
    Ranges.atLeastZero("rate", rate);
    return updates -> rate;
  }
}
