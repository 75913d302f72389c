package dflow.internal.graph;

import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.List;

/** A state entry that holds the {@code reach} latest steps of a sequence, oldest first. */
record History(int entry, int reach) {
  static History declare(Node node, String key, int reach, int width, Declarations declarations) {
    return new History(declarations.state(node, key, reach, width), reach);
  }

  /** The steps, and below them those that came before. It notes the latest for the next pass. */
  Value extend(Pass pass, Value steps, Packing packing) {
    Tape tape = pass.tape();
    Value past = pass.states.start(entry, null);
    Value all = Movement.stack(tape, List.of(steps, Movement.reshape(tape, past, steps.width())));
    int rows = packing.rows();
    int[] index = new int[reach * rows];
    Arrays.setAll(
        index,
        at -> position(packing, at % rows, packing.lengths()[at % rows] - reach + at / rows));
    pass.states.last[entry] =
        Movement.reshape(tape, Movement.gather(tape, all, index), past.width());
    return all;
  }

  /** Where a step lies in what {@link #extend} gives. A negative one came before. */
  int position(Packing packing, int row, int step) {
    return step < 0
        ? packing.tokens() + (reach + step) * packing.rows() + row
        : packing.position(row, step);
  }
}
