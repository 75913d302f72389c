package dflow.internal.tape;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Tensor;
import java.util.function.BiFunction;

/** The operations on each whole row, each with its gradient rule. */
public final class Rowwise {
  private Rowwise() {}

  /** The softmax, or its logarithm. */
  public static Value softmax(Tape tape, boolean logarithm, Value source) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().softmax(logarithm, source.tensor, result);
    Tensor output = Calculation.kept(tape, result);
    return tape.derived(
        result,
        source,
        (gradient, into) -> tape.kernels().softmaxBackward(logarithm, output, gradient, into));
  }

  /** Each row with zero mean and unit variance. */
  public static Value normalize(Tape tape, Value source, float epsilon) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().normalize(source.tensor, epsilon, result);
    Tensor input = Calculation.kept(tape, source.tensor);
    return tape.derived(
        result,
        source,
        (gradient, into) -> tape.kernels().normalizeBackward(input, epsilon, gradient, into));
  }

  /** The running sums. */
  public static Value cumsum(Tape tape, Value source) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().cumsum(false, source.tensor, result);
    return tape.derived(
        result, source, (gradient, into) -> tape.kernels().cumsum(true, gradient, into));
  }

  /** The values in rising order. */
  public static Value sort(Tape tape, Value source) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().sort(source.tensor, null, result);
    return tape.derived(
        result, source, (gradient, into) -> tape.kernels().sort(source.tensor, gradient, into));
  }

  /** The function that gives the sum of each row of this width. */
  public static BiFunction<Tape, Value, Value> sum(int width) {
    Formula repeating = Algebra.formula(width, "x");
    Formula adding = Algebra.formula(width, "(add x y)");
    return (tape, source) ->
        tape.record(
            reduce(tape, false, source.tensor),
            source.tracked,
            gradient -> {
              if (source.gradient == null) {
                tape.derive(source, into -> evaluate(tape, repeating, into, gradient));
              } else {
                Tensor sum = tape.addingTo(source);
                evaluate(tape, adding, sum, gradient, sum);
              }
            });
  }

  /** The same for the maximum. Values that tie for it get equal parts of its gradient. */
  public static BiFunction<Tape, Value, Value> maximum(int width) {
    Formula winning = Algebra.formula(width, "(equal x y)");
    Formula dividing = Algebra.formula(width, "(chain x (divide y z))");
    return (tape, source) -> {
      Tensor result = reduce(tape, true, source.tensor);
      return tape.derived(
          result,
          source,
          (gradient, into) -> {
            evaluate(tape, winning, into, source.tensor, result);
            evaluate(tape, dividing, into, into, gradient, reduce(tape, false, into));
          });
    };
  }

  private static Tensor reduce(Tape tape, boolean maximum, Tensor source) {
    Tensor result = tape.arena().allocate(source.rows(), 1);
    tape.kernels().reduce(maximum, source, result);
    return result;
  }

  private static void evaluate(Tape tape, Formula formula, Tensor result, Tensor... sources) {
    tape.kernels().evaluate(formula, sources, new Tensor[] {result});
  }
}
