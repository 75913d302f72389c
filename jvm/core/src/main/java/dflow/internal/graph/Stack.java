package dflow.internal.graph;

import dflow.internal.backend.Arithmetic;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.List;

/**
 * The layers, directions and state of any recurrent node. A backward direction is a forward sweep
 * over reversed sequences, which have the same packing.
 *
 * @param sweepers one for each layer and direction
 */
record Stack(
    String name, Direction direction, float dropout, List<Sweeper> sweepers, List<Entry> entries)
    implements Layer.Body {

  /** Runs one cell forward in time. {@code arguments} are the node's. */
  interface Sweeper {
    Flow sweep(Pass pass, Packing packing, Flow in, List<Signal> arguments);
  }

  /**
   * A state entry of the node.
   *
   * @param initial the entry of another layer that it starts from, or -1
   */
  record Entry(int position, int initial) {}

  @Override
  public Signal apply(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    Signal x = arguments.get(0);
    List<Value> first = new ArrayList<>();
    for (Entry entry : entries) {
      Value initial = entry.initial < 0 ? null : pass.lastState(entry.initial);
      first.add(pass.firstState(entry.position, initial));
    }
    List<Flow> sweeps = new ArrayList<>();
    for (int layer = 0; sweeps.size() < sweepers.size(); layer++) {
      if (layer > 0 && dropout > 0) {
        x = pass.dropout(name + "/" + layer, dropout, x);
      }
      List<Value> sides = new ArrayList<>();
      for (boolean reversed : direction.reversed) {
        Flow out = sweep(pass, sweeps.size(), reversed, x, first, arguments);
        sweeps.add(out);
        sides.add(out.sequence());
      }
      x =
          x.with(
              direction == Direction.SUM
                  ? Calculation.combine(tape, Arithmetic.ADD, sides.get(0), sides.get(1))
                  : Movement.concat(tape, sides));
    }
    for (int index = 0; index < entries.size(); index++) {
      List<Value> parts = new ArrayList<>();
      for (Flow out : sweeps) {
        parts.add(Movement.permute(tape, out.state().get(index), x.packing().sorting().inverse()));
      }
      pass.setLastState(entries.get(index).position, Movement.stack(tape, parts));
    }
    return x;
  }

  /** Runs sweeper number {@code depth}, from its slice of the first state. */
  private Flow sweep(
      Pass pass, int depth, boolean reversed, Signal x, List<Value> first, List<Signal> arguments) {
    Tape tape = pass.tape();
    Packing packing = x.packing();
    List<Value> state = new ArrayList<>();
    for (Value entry : first) {
      Value slice = Movement.rows(tape, entry, depth * packing.rows(), packing.rows());
      state.add(Movement.permute(tape, slice, packing.sorting()));
    }
    Value steps = reversed ? Movement.permute(tape, x.value(), packing.reversal()) : x.value();
    Flow out = sweepers.get(depth).sweep(pass, packing, new Flow(steps, state), arguments);
    return reversed
        ? new Flow(Movement.permute(tape, out.sequence(), packing.reversal()), out.state())
        : out;
  }
}
