package dflow.internal.tape;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Heads;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Tensor;
import java.util.List;

/** The operations that compute new numbers, each with its gradient rule. */
public final class Calculation {
  private static final Fused SUM = Fused.of(1, "(add x y)");
  private static final Formula CLEANING =
      Algebra.formula(1, "(where (less (absolute x) 1e39) x 0)");

  private Calculation() {}

  /** The sum of two values of one shape. */
  public static Value add(Tape tape, Value left, Value right) {
    Value[] flat = {Movement.reshape(tape, left, 1), Movement.reshape(tape, right, 1)};
    return Movement.reshape(tape, SUM.apply(tape, flat[0].rows(), flat)[0], left.width());
  }

  /**
   * A tensor that a gradient rule will multiply by. On a {@linkplain Tape#guard guarded} tape it is
   * a copy with zeros for what is not finite, since the gradient is 0 there.
   */
  static Tensor kept(Tape tape, Tensor tensor) {
    if (!tape.guarded() || !tape.tracksAnything()) {
      return tensor;
    }
    Tensor copy = tape.arena().like(tensor);
    tape.kernels()
        .evaluate(CLEANING, new Tensor[] {tensor.reshape(1)}, new Tensor[] {copy.reshape(1)});
    return copy;
  }

  /** The matrix product, with the right factor transposed if asked. */
  public static Value matmul(Tape tape, Value left, Value right, boolean transposed) {
    Tensor result = tape.arena().allocate(left.rows(), transposed ? right.rows() : right.width());
    tape.kernels().matmul(left.tensor, false, right.tensor, transposed, result);
    Tensor one = kept(tape, left.tensor);
    Tensor other = kept(tape, right.tensor);
    return tape.record(
        result,
        left.tracked || right.tracked,
        gradient -> {
          Kernels kernels = tape.kernels();
          tape.derive(left, into -> kernels.matmul(gradient, false, other, !transposed, into));
          Tensor first = transposed ? gradient : one;
          Tensor second = transposed ? one : gradient;
          tape.derive(right, into -> kernels.matmul(first, true, second, false, into));
        });
  }

  /** The product of the two matrices in each row, which are [n, depth] and [depth, m]. */
  public static Value matmulEach(Tape tape, Value left, Value right, int depth) {
    int height = left.width() / depth;
    int width = right.width() / depth;
    Tensor result = tape.arena().allocate(left.rows(), height * width);
    tape.kernels().matmulEach(left.tensor, false, right.tensor, false, depth, result);
    Tensor one = kept(tape, left.tensor);
    Tensor other = kept(tape, right.tensor);
    return tape.record(
        result,
        left.tracked || right.tracked,
        gradient -> {
          Kernels kernels = tape.kernels();
          tape.derive(left, into -> kernels.matmulEach(gradient, false, other, true, width, into));
          tape.derive(right, into -> kernels.matmulEach(one, true, gradient, false, height, into));
        });
  }

  /** See {@link Kernels#logMatmul}. With {@code maximum} it has no gradient. */
  public static Value logMatmul(Tape tape, boolean maximum, Value source, Value matrix) {
    Tensor result = tape.arena().allocate(source.rows(), matrix.width());
    tape.kernels().logMatmul(maximum, source.tensor, matrix.tensor, result);
    return tape.record(
        result,
        !maximum && (source.tracked || matrix.tracked),
        gradient -> {
          Tensor into = tape.arena().like(source.tensor);
          tape.kernels()
              .logMatmulBackward(
                  source.tensor, matrix.tensor, result, gradient, tape.addingTo(matrix), into);
          tape.contribute(source, into);
        });
  }

  /** Attention. {@link Heads} says what the arguments are. */
  public static Value attend(
      Tape tape,
      int heads,
      int window,
      List<Heads.Span> spans,
      Tensor present,
      Value queries,
      Value keys,
      Value values) {
    Tensor result = tape.arena().allocate(queries.rows(), values.width());
    tape.kernels()
        .attend(
            new Heads(heads, window, spans, queries.tensor, keys.tensor, values.tensor, present),
            result);
    Heads kept =
        new Heads(
            heads,
            window,
            spans,
            kept(tape, queries.tensor),
            kept(tape, keys.tensor),
            kept(tape, values.tensor),
            present);
    return tape.record(
        result,
        queries.tracked || keys.tracked || values.tracked,
        gradient -> {
          Tensor into = tape.arena().like(queries.tensor);
          tape.kernels()
              .attendBackward(kept, gradient, tape.addingTo(keys), tape.addingTo(values), into);
          tape.contribute(queries, into);
        });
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
