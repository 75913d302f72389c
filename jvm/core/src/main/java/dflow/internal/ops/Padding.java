package dflow.internal.ops;

import dflow.ShapeException;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/** Moves between a padded batch and the engine's form, where the rows lie one after another. */
final class Padding {
  private final int steps;
  private final int[] lengths;
  private final boolean timeMajor;

  /** Refuses lengths that do not fit {@code shape}. */
  Padding(List<Integer> shape, int[] lengths, boolean timeMajor) {
    this.lengths = lengths.clone();
    this.timeMajor = timeMajor;
    steps = shape.get(timeMajor ? 0 : 1);
    int rows = shape.get(timeMajor ? 1 : 0);
    if (lengths.length != rows) {
      throw new ShapeException(
          "sequence_lengths expects %d lengths, got %d. With time_major=%s, input %s is read as"
              + " %s.",
          rows,
          lengths.length,
          timeMajor,
          shape,
          timeMajor ? "[time, batch, width]" : "[batch, time, width]");
    }
    for (int row = 0; row < rows; row++) {
      if (this.lengths[row] < 0 || this.lengths[row] > steps) {
        throw new ShapeException(
            "sequence_lengths expects 0 to %d, the steps of input, got %d in row %d.",
            steps, lengths[row], row);
      }
    }
  }

  int[] lengths() {
    return lengths;
  }

  /** The shape of a padded batch, or with another depth for time, of a state. */
  List<Integer> shape(int depth, int width) {
    return timeMajor
        ? List.of(depth, lengths.length, width)
        : List.of(lengths.length, depth, width);
  }

  List<Integer> shape(int width) {
    return shape(steps, width);
  }

  /** Room for the real steps. */
  private FloatBuffer blank(int width) {
    return FloatBuffer.allocate(Operand.size(List.of(Arrays.stream(lengths).sum(), width)));
  }

  /** The real steps. The padding is never read. */
  FloatBuffer strip(FloatBuffer padded, int width) {
    FloatBuffer rows = blank(width);
    int token = 0;
    for (int row = 0; row < lengths.length; row++) {
      for (int step = 0; step < lengths[row]; step++) {
        rows.put(width * token++, padded, width * position(row, step), width);
      }
    }
    return rows;
  }

  /** Writes the real steps, which {@code reader} puts one after another, into a padded batch. */
  void restore(Consumer<FloatBuffer> reader, int width, FloatBuffer padded) {
    FloatBuffer rows = blank(width);
    reader.accept(rows);
    int token = 0;
    for (int row = 0; row < lengths.length; row++) {
      for (int step = 0; step < lengths[row]; step++) {
        padded.put(width * position(row, step), rows, width * token++, width);
      }
    }
  }

  private int position(int row, int step) {
    return timeMajor ? step * lengths.length + row : row * steps + step;
  }
}
