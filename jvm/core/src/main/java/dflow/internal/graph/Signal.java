package dflow.internal.graph;

import dflow.internal.backend.Tensor;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.function.IntBinaryOperator;

/**
 * What flows from one layer to the next: numbers or ids.
 *
 * @param packing null for one vector or id per row, which stay in the caller's order, and for a
 *     value that is the same for every row, which has one
 * @param extents in place of a packing, for sequences whose steps are adjacent
 */
public record Signal(Value value, int[] ids, Packing packing, Extents extents) {
  /** Where each row's steps start, and how many it has. Rows may share their steps. */
  record Extents(int[] starts, int[] lengths) {
    /** Rows that lie one after another. */
    static Extents of(int[] lengths) {
      int[] starts = new int[lengths.length];
      for (int row = 1; row < starts.length; row++) {
        starts[row] = Tensor.checkSize((long) starts[row - 1] + lengths[row - 1]);
      }
      return new Extents(starts, lengths);
    }

    /** A function of row and step, for each step of rows that lie one after another. */
    int[] map(IntBinaryOperator function) {
      int[] result = new int[Tensor.checkSize(Arrays.stream(lengths).asLongStream().sum())];
      for (int row = 0; row < starts.length; row++) {
        for (int step = 0; step < lengths[row]; step++) {
          result[starts[row] + step] = function.applyAsInt(row, step);
        }
      }
      return result;
    }
  }

  /** Numbers, with no ids. */
  public static Signal numbers(Value value, Packing packing) {
    return new Signal(value, null, packing, null);
  }

  static Signal ids(int[] ids, Packing packing) {
    return new Signal(null, ids, packing, null);
  }

  static Signal byRow(Value value, Extents extents) {
    return new Signal(value, null, null, extents);
  }

  /** A packed sequence, with its rows one after another. */
  public Signal byRow(Tape tape) {
    Value rows = Movement.permute(tape, value, packing.fromRows().inverse());
    return byRow(rows, Extents.of(packing.lengths()));
  }

  /** The reverse of {@link #byRow}. */
  Signal packed(Tape tape) {
    Packing steps = new Packing(extents.lengths);
    int[] index = steps.map((row, step) -> extents.starts[row] + step);
    return numbers(Movement.gather(tape, value, index), steps);
  }

  /** Chosen rows of vectors, or of sequences that are by row, for which nothing is copied. */
  Signal select(Tape tape, int[] rows) {
    if (extents == null) {
      return with(Movement.gather(tape, value, rows));
    }
    Extents chosen = new Extents(new int[rows.length], new int[rows.length]);
    Arrays.setAll(chosen.starts, at -> extents.starts[rows[at]]);
    Arrays.setAll(chosen.lengths, at -> extents.lengths[rows[at]]);
    return byRow(value, chosen);
  }

  /** Other numbers, at the same rows and steps. */
  Signal with(Value other) {
    return numbers(other, packing);
  }

  /** The numbers at each step of a packing, if there is one: a row's vector is repeated. */
  public Value over(Tape tape, Packing steps) {
    return steps == null || packing != null
        ? value
        : Movement.gather(tape, value, steps.rowOfToken());
  }

  /** A sequence of arrays as sequences of vectors: one for each position of the leading axes. */
  Signal split(Tape tape, int positions) {
    return positions == 1
        ? this
        : numbers(
            Movement.reshape(tape, value, value.width() / positions), packing.repeated(positions));
  }

  /** The reverse of {@link #split}, given the packing of the arrays. */
  Signal merged(Tape tape, int positions, Packing whole) {
    return numbers(Movement.reshape(tape, value, value.width() * positions), whole);
  }
}
