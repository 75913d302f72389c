package dflow.internal.tape;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Tensor;
import java.util.List;
import java.util.function.BiFunction;

/** The operations that compute new numbers, each with its gradient rule. */
public final class Calculation {
  private Calculation() {}

  /** Elementwise arithmetic. Either side may have one column, and the right side one row. */
  public static Value combine(Tape tape, Arithmetic operation, Value left, Value right) {
    Tensor result = tape.arena().allocate(left.rows(), Math.max(left.width(), right.width()));
    tape.kernels().combine(operation, left.tensor, right.tensor, result);
    return tape.record(
        result,
        left.tracked || right.tracked,
        gradient -> {
          boolean product = operation == Arithmetic.MULTIPLY;
          Value rightFactor =
              switch (operation) {
                case ADD -> null;
                case SUBTRACT -> Movement.constant(tape, 1, -1f);
                case MULTIPLY -> left;
              };
          distribute(tape, gradient, product ? right : null, left);
          distribute(tape, gradient, rightFactor, right);
        });
  }

  /** Gives an operand the gradient times a factor, summed over the axes it was repeated along. */
  private static void distribute(Tape tape, Tensor gradient, Value factor, Value operand) {
    if (!operand.tracked) {
      return;
    }
    Tensor share = gradient;
    if (factor != null) {
      share = tape.arena().like(gradient);
      tape.kernels().combine(Arithmetic.MULTIPLY, gradient, factor.tensor, share);
    }
    if (operand.gradient == null
        && share.rows() == operand.rows()
        && share.width() == operand.width()) {
      operand.gradient = share == gradient ? tape.workspace().copy(share) : share;
    } else {
      tape.kernels().accumulate(share, tape.addingTo(operand));
    }
  }

  /** An activation of each value or row. */
  public static Value activate(Tape tape, Activation activation, Value source) {
    return activation(activation, source.width()).apply(tape, source);
  }

  /** The same for any number of sources of one width. */
  public static BiFunction<Tape, Value, Value> activation(Activation activation, int width) {
    if (activation.spansRow()) {
      boolean logarithm = activation.kind() == Activation.Kind.LOG_SOFTMAX;
      return (tape, source) -> softmax(tape, logarithm, source);
    }
    Algebra algebra = new Algebra(width);
    Fused fused = new Fused(algebra, 1, List.of(algebra.activate(activation, algebra.read(0, 0))));
    return (tape, source) -> fused.apply(tape, new Value[] {source})[0];
  }

  private static Value softmax(Tape tape, boolean logarithm, Value source) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().softmax(logarithm, source.tensor, result);
    return tape.derived(
        result,
        source,
        (gradient, into) -> tape.kernels().softmaxBackward(logarithm, result, gradient, into));
  }

  /** Each row with zero mean and unit variance. */
  public static Value normalize(Tape tape, Value source, float epsilon) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().normalize(source.tensor, epsilon, result);
    return tape.derived(
        result,
        source,
        (gradient, into) ->
            tape.kernels().normalizeBackward(source.tensor, epsilon, gradient, into));
  }

  /** The source with the mask's units dropped. */
  public static Value dropout(Tape tape, Value source, Mask mask) {
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().dropout(source.tensor, mask, result);
    return tape.derived(
        result, source, (gradient, into) -> tape.kernels().dropout(gradient, mask, into));
  }

  /** For each of {@code groups}, the sum of the rows that the index puts in it. */
  public static Value sum(Tape tape, Value source, int[] index, int groups) {
    Tensor result = tape.workspace().zeros(groups, source.width());
    tape.kernels().scatter(source.tensor, index, result);
    return tape.derived(
        result, source, (gradient, into) -> tape.kernels().gather(gradient, index, into));
  }

  /** For each of {@code groups}, the maximum of the rows that the index puts in it. */
  public static Value maximum(Tape tape, Value source, int[] index, int groups) {
    Tensor result = tape.arena().allocate(groups, source.width());
    tape.kernels().maximum(source.tensor, index, result);
    return tape.derived(
        result,
        source,
        (gradient, into) ->
            tape.kernels().maximumBackward(source.tensor, index, result, gradient, into));
  }
}
