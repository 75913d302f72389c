package dflow.internal.cpu;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.tape.Algebra;

/** The optimizers' arithmetic, which is PyTorch's, as a formula. */
final class Updates {
  private Updates() {}

  /** The parameter, each running average and the gradient, each as one column. */
  static Tensor[] sources(Optimizer.Variable variable) {
    Tensor[] sources = new Tensor[variable.slots().size() + 2];
    sources[0] = variable.parameter().reshape(1);
    for (int slot = 0; slot < variable.slots().size(); slot++) {
      sources[1 + slot] = variable.slots().get(slot).reshape(1);
    }
    sources[sources.length - 1] = variable.gradient().reshape(1);
    return sources;
  }

  /** It reads the {@link #sources}, and writes all but the last. */
  static Formula formula(Optimizer.Update update) {
    Optimizer optimizer = update.optimizer();
    Algebra algebra = new Algebra(1);
    int value = algebra.read(0, 0);
    int mean = algebra.read(1, 0);
    int slope =
        algebra.times(algebra.read(1 + optimizer.slots(), 0), (float) update.gradientScale());
    if (optimizer.kind() == Optimizer.Kind.SGD) {
      mean = algebra.apply("add", algebra.times(mean, (float) optimizer.momentum()), slope);
      return algebra.writing(mix(algebra, value, update.decay(), mean, -update.rate()), mean);
    }
    mean = mix(algebra, mean, optimizer.momentum(), slope, 1 - optimizer.momentum());
    // The small factor comes first, so that the square overflows as late as it can.
    int taken = algebra.times(slope, (float) (1 - optimizer.squareMomentum()));
    int square =
        algebra.apply(
            "add",
            algebra.times(algebra.read(2, 0), (float) optimizer.squareMomentum()),
            algebra.apply("multiply", taken, slope));
    int root = algebra.times(algebra.apply("sqrt", square), update.rootScale());
    int divisor = algebra.apply("add", root, algebra.constant((float) optimizer.epsilon()));
    int step = algebra.apply("divide", mean, divisor);
    value = mix(algebra, value, update.decay(), step, -update.correctedRate());
    return algebra.writing(value, mean, square);
  }

  private static int mix(Algebra algebra, int old, double keep, int fresh, double take) {
    return algebra.apply(
        "add", algebra.times(old, (float) keep), algebra.times(fresh, (float) take));
  }
}
