package dflow.internal.tape;

import dflow.ShapeException;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The operations that move numbers without changing them, each with its gradient rule. */
public final class Movement {
  private Movement() {}

  /** Host values, on the device. */
  public static Value upload(Tape tape, FloatBuffer values, long rows, int width, boolean track) {
    if (values.limit() != rows * width) {
      throw new ShapeException(
          "Expected %d rows of width %d, got %d values.", rows, width, values.limit());
    }
    Tensor tensor = tape.arena().allocate(rows, width);
    tape.kernels().upload(values, tensor);
    return tape.leaf(tensor, track);
  }

  /** The same for a call's own data, which the device reads where it lies if it can. */
  public static Value borrow(Tape tape, FloatBuffer values, long rows, int width, boolean track) {
    // A tape that can be played again outlives the call.
    boolean lasts = !tape.repeatable() && values.limit() == rows * width;
    Tensor view = lasts ? tape.kernels().view(values, width) : null;
    return view == null ? upload(tape, values, rows, width, track) : tape.leaf(view, track);
  }

  /** Constants in rows of the given width. */
  public static Value constant(Tape tape, int width, float... values) {
    return upload(tape, FloatBuffer.wrap(values), values.length / width, width, false);
  }

  /** A column of ones. */
  public static Value ones(Tape tape, int rows) {
    float[] ones = new float[rows];
    Arrays.fill(ones, 1);
    return constant(tape, 1, ones);
  }

  /** The same numbers in rows of another width. */
  public static Value reshape(Tape tape, Value source, int width) {
    if (width == source.width()) {
      return source;
    }
    return tape.record(
        source.tensor.reshape(width),
        source.tracked,
        gradient -> tape.contribute(source, gradient.reshape(source.width())));
  }

  /** The same numbers, with a gradient that is kept apart from the source's other uses. */
  public static Value distinct(Tape tape, Value source) {
    return tape.record(
        source.tensor,
        source.tracked,
        gradient -> tape.contribute(source, tape.workspace().copy(gradient)));
  }

  /** The rows in another order. */
  public static Value permute(Tape tape, Value source, Permutation permutation) {
    if (permutation.identity()) {
      return source;
    } else if (source.restoring == permutation.index()) {
      return source.unpermuted;
    }
    Tensor result = tape.arena().like(source.tensor);
    tape.kernels().gather(source.tensor, permutation.index(), result);
    Value permuted =
        tape.derived(
            result,
            source,
            (gradient, into) -> tape.kernels().gather(gradient, permutation.inverseIndex(), into));
    permuted.unpermuted = source;
    permuted.restoring = permutation.inverseIndex();
    return permuted;
  }

  /** The rows that the index names, with zeros for -1. */
  public static Value gather(Tape tape, Value source, int[] index) {
    Tensor result = tape.arena().allocate(index.length, source.width());
    tape.kernels().gather(source.tensor, index, result);
    return tape.record(
        result,
        source.tracked,
        gradient -> tape.kernels().scatter(gradient, index, tape.addingTo(source)));
  }

  /** The columns that the index names. */
  public static Value gatherColumns(Tape tape, Value source, int[] index) {
    Tensor result = tape.arena().allocate(source.rows(), index.length);
    tape.kernels().gatherColumns(source.tensor, index, result);
    return tape.derived(
        result, source, (gradient, into) -> tape.kernels().scatterColumns(gradient, index, into));
  }

  /** A range of rows. */
  public static Value rows(Tape tape, Value source, int start, int count) {
    if (count == source.rows()) {
      return source;
    }
    return tape.record(
        source.tensor.slice(start, count),
        source.tracked,
        gradient -> tape.kernels().accumulate(gradient, tape.addingTo(source).slice(start, count)));
  }

  /** A range of columns. */
  public static Value columns(Tape tape, Value source, int start, int count) {
    Tensor result = tape.arena().allocate(source.rows(), count);
    tape.kernels().copyColumns(source.tensor, start, count, 0, result);
    return tape.derived(
        result,
        source,
        (gradient, into) -> {
          tape.kernels().clear(into);
          tape.kernels().copyColumns(gradient, 0, count, start, into);
        });
  }

  /** The parts one below another. */
  public static Value stack(Tape tape, List<Value> parts) {
    if (parts.size() == 1) {
      return parts.get(0);
    }
    List<Tensor> tensors = new ArrayList<>(parts.size());
    for (Value part : parts) {
      tensors.add(part.tensor);
    }
    return tape.record(
        tape.workspace().stack(tensors),
        anyTracked(parts),
        gradient -> {
          int start = 0;
          for (Value part : parts) {
            tape.contribute(part, gradient.slice(start, part.rows()));
            start += part.rows();
          }
        });
  }

  /** The parts side by side. */
  public static Value concat(Tape tape, List<Value> parts) {
    if (parts.size() == 1) {
      return parts.get(0);
    }
    int width = 0;
    for (Value part : parts) {
      width += part.width();
    }
    Tensor result = tape.arena().allocate(parts.get(0).rows(), width);
    int column = 0;
    for (Value part : parts) {
      tape.kernels().copyColumns(part.tensor, 0, part.width(), column, result);
      column += part.width();
    }
    return tape.record(
        result,
        anyTracked(parts),
        gradient -> {
          int next = 0;
          for (Value part : parts) {
            int start = next;
            tape.derive(
                part, into -> tape.kernels().copyColumns(gradient, start, part.width(), 0, into));
            next += part.width();
          }
        });
  }

  static boolean anyTracked(List<Value> values) {
    for (Value value : values) {
      if (value.tracked) {
        return true;
      }
    }
    return false;
  }
}
