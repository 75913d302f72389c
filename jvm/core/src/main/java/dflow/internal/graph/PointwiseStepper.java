package dflow.internal.graph;

import dflow.internal.graph.Dataflow.Slot;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.PointwiseLoop;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;

/**
 * Runs a step whose next state is one formula, as a linear recurrence's is. That formula alone is
 * in the loop. All else comes before or after it, and runs over all tokens at once.
 *
 * @param results the slots of the output, and of each entry of the next state
 * @param stateful the slots that depend on the state
 */
record PointwiseStepper(
    List<Slot> slots,
    int[] results,
    BitSet stateful,
    Schedule before,
    Schedule.Operation loop,
    Schedule after) {

  /** Null if the step is of another kind. Its slots are laid out as for a {@link Stepper}. */
  static PointwiseStepper of(Dataflow graph, int outers, int[] results) {
    List<Slot> slots = graph.slots;
    int entries = results.length - 1;
    int width = slots.get(1).shape().width();
    for (int source = 1; source <= entries + outers; source++) {
      Shape shape = slots.get(source).shape();
      if (shape.sequence() || source <= entries && shape.width() != width) {
        return null;
      }
    }
    // An entry may be passed on as it came, so each gets an operation of its own.
    int[] next = new int[entries];
    BitSet members = new BitSet();
    BitSet given = new BitSet();
    for (int entry = 0; entry < entries; entry++) {
      int slot = results[1 + entry];
      next[entry] = graph.columns(new Symbol(slot, slots.get(slot).shape()), 0, width).slot();
      members.set(next[entry]);
      given.set(slot);
    }
    BitSet state = new BitSet();
    state.set(1, 1 + entries);
    BitSet stateful = graph.after(state, new BitSet());
    for (int number = members.length() - 1;
        number >= 0;
        number = members.previousSetBit(number - 1)) {
      for (int argument : slots.get(number).arguments()) {
        Slot slot = slots.get(argument);
        if (slot.pointwise() != null && !slot.shape().fixed() && slot.shape().width() == width) {
          members.set(argument);
        } else if (stateful.get(argument) && !state.get(argument)) {
          return null;
        }
      }
    }
    Schedule loop = new Schedule(graph, members, next, true);
    if (loop.operations.size() > 1) {
      return null;
    }
    BitSet output = new BitSet();
    output.set(results[0]);
    given.and(stateful);
    BitSet later = graph.before(output, given);
    later.and(stateful);
    later.andNot(given);
    later.andNot(state);
    Schedule after = new Schedule(graph, later, new int[] {results[0]}, false);
    BitSet imports = (BitSet) after.needs.clone();
    imports.or(loop.needs);
    imports.andNot(stateful);
    int[] wanted = imports.stream().toArray();
    Schedule before = new Schedule(graph, graph.before(wanted), wanted, false);
    return new PointwiseStepper(slots, results, stateful, before, loop.operations.get(0), after);
  }

  Flow sweep(Pass pass, Packing packing, Flow in, List<Signal> outer) {
    Tape tape = pass.tape();
    int entries = in.state().size();
    Signal[] signals = new Signal[slots.size()];
    signals[0] = Signal.numbers(in.sequence(), packing);
    for (int index = 0; index < outer.size(); index++) {
      signals[1 + entries + index] = outer.get(index);
    }
    before.run(pass, signals);
    List<PointwiseLoop.Source> sources = new ArrayList<>();
    for (int slot : loop.from()) {
      boolean fixed = slots.get(slot).shape().fixed();
      sources.add(
          stateful.get(slot)
              ? new PointwiseLoop.Source(in.state().get(slot - 1), slot - 1, false)
              : new PointwiseLoop.Source(
                  signals[slot].over(tape, fixed ? null : packing), -1, fixed));
    }
    Value[] states = PointwiseLoop.run(tape, loop.formula(), packing, sources, entries);
    List<Value> last = new ArrayList<>();
    for (int entry = 0; entry < entries; entry++) {
      Value first = in.state().get(entry);
      if (after.needs.get(1 + entry)) {
        signals[1 + entry] = Signal.numbers(previous(tape, packing, first, states[entry]), packing);
      }
      if (results[1 + entry] > entries && stateful.get(results[1 + entry])) {
        signals[results[1 + entry]] = Signal.numbers(states[entry], packing);
      }
      last.add(last(tape, packing, first, states[entry]));
    }
    after.run(pass, signals);
    return new Flow(signals[results[0]].over(tape, packing), last);
  }

  /** The state before each step. */
  private static Value previous(Tape tape, Packing packing, Value first, Value states) {
    int[] rank = packing.sorting().inverseIndex();
    int[] index =
        packing.map(
            (row, step) -> step == 0 ? rank[row] : rank.length + packing.position(row, step - 1));
    return Movement.gather(tape, Movement.stack(tape, List.of(first, states)), index);
  }

  /** The state after each row's last step, longest row first. */
  private static Value last(Tape tape, Packing packing, Value first, Value states) {
    int[] index =
        Arrays.stream(packing.sorting().index())
            .map(row -> packing.position(row, packing.lengths()[row] - 1))
            .filter(position -> position >= 0)
            .toArray();
    Value empty = Movement.rows(tape, first, index.length, first.rows() - index.length);
    return Movement.stack(tape, List.of(Movement.gather(tape, states, index), empty));
  }
}
