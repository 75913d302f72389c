package dflow.internal.tape;

import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * Values of one width, such as one for each step, whose gradients are wanted as one matrix. Each
 * gradient is written into its place there, which saves copying it.
 */
public final class GradientRows {
  private final Tape tape;
  private final List<Value> pieces = new ArrayList<>();
  private long rows;
  private Tensor whole;
  private long play;

  GradientRows(Tape tape) {
    this.tape = tape;
  }

  /** Cuts a value into a strip. The calls must take all its rows, in turn. */
  public static Cutter of(Tape tape, Value source) {
    GradientRows strip = new GradientRows(tape);
    if (source.tracked) {
      tape.record(() -> tape.contribute(source, strip.gradient()));
    }
    return (start, count) ->
        strip.add(tape.leaf(source.tensor.slice(start, count), source.tracked));
  }

  /** Gives a range of rows. */
  public interface Cutter {
    /** The {@code count} rows from {@code start}, which is where the range before ended. */
    Value cut(int start, int count);
  }

  /** Appends a value, and returns it. */
  Value add(Value piece) {
    if (piece.tracked) {
      long start = rows;
      if (piece.home == null) {
        piece.home = () -> whole().slice((int) start, piece.rows());
      }
      pieces.add(piece);
      rows += piece.rows();
    }
    return piece;
  }

  /** Every piece's gradient, one below another, or null if there are no pieces. */
  Tensor gradient() {
    List<Tensor> gradients = new ArrayList<>(pieces.size());
    for (Value piece : pieces) {
      gradients.add(tape.gradientOf(piece));
    }
    return pieces.isEmpty() ? null : tape.workspace().stack(gradients);
  }

  private Tensor whole() {
    if (whole == null || play != tape.play) {
      play = tape.play;
      whole = tape.arena().allocate(rows, pieces.get(0).width());
    }
    return whole;
  }
}
