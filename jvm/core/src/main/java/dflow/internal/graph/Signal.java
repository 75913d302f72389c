package dflow.internal.graph;

import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;

/**
 * What flows from one layer to the next: numbers or ids.
 *
 * @param packing null for one vector or id per row, which stay in the caller's order, and for a
 *     value that is the same for every row, which has one
 */
public record Signal(Value value, int[] ids, Packing packing) {
  /** Numbers, with no ids. */
  public static Signal numbers(Value value, Packing packing) {
    return new Signal(value, null, packing);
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
