package dflow.internal.graph;

import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Permutation;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The layers, directions and state of any recurrent node. A backward direction is a forward sweep
 * over reversed sequences, which have the same packing.
 *
 * @param sweepers one for each layer and direction
 * @param firstCell where its cells start among the program's, or -1 for a scan
 * @param positions of the input's leading axes, each of which cells take as a sequence of its own
 */
record Stack(
    String name,
    Direction direction,
    float dropout,
    List<Sweeper> sweepers,
    List<Entry> entries,
    Starts starts,
    int firstCell,
    int positions)
    implements Dataflow.Body {

  /** Runs one cell forward in time. {@code arguments} are the node's. */
  interface Sweeper {
    Flow sweep(Pass pass, Packing packing, Flow in, List<Signal> arguments);
  }

  /**
   * A state entry of the node.
   *
   * @param initial the entry of another layer that it starts from, or -1
   */
  record Entry(String key, int position, int initial) {}

  @Override
  public Signal apply(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    Packing arrays = arguments.get(0).packing();
    Signal x = arguments.get(0).split(tape, positions);
    List<Value> first = starts.first(pass, arguments);
    first.replaceAll(state -> Movement.reshape(tape, state, state.width() / positions));
    int sides = direction.reversed.size();
    // A backend's layers put their directions side by side, and know nothing of dflow's masks.
    boolean whole =
        firstCell >= 0 && direction != Direction.SUM && pass.fusesLayers(firstCell, x.packing());
    int together = whole && !pass.drops(dropout) ? sweepers.size() : sides;
    List<Flow> sweeps = new ArrayList<>();
    for (int depth = 0; depth < sweepers.size(); depth += together) {
      if (depth > 0 && dropout > 0) {
        Signal between = x.merged(tape, positions, arrays);
        x = pass.dropout(name + "/" + depth / sides, dropout, between).split(tape, positions);
      }
      List<Value> outputs = new ArrayList<>();
      for (int side = 0; side < (whole ? 1 : sides); side++) {
        Sweeper sweeper = whole ? layers(depth, together) : sweepers.get(depth + side);
        List<Value> state = slice(tape, first, depth + side, whole ? together : 1, x.packing());
        Flow out = sweep(pass, sweeper, direction.reversed.get(side), x, state, arguments);
        sweeps.add(out);
        outputs.add(out.sequence());
      }
      x =
          x.with(
              direction == Direction.SUM
                  ? Calculation.add(tape, outputs.get(0), outputs.get(1))
                  : Movement.concat(tape, outputs));
    }
    Permutation unsorting = repeated(x.packing().sorting(), whole ? together : 1).inverse();
    for (int index = 0; index < entries.size(); index++) {
      List<Value> parts = new ArrayList<>();
      for (Flow out : sweeps) {
        parts.add(Movement.permute(tape, out.state().get(index), unsorting));
      }
      Value last = Movement.stack(tape, parts);
      pass.states.last[entries.get(index).position] =
          Movement.reshape(tape, last, last.width() * positions);
    }
    return x.merged(tape, positions, arrays);
  }

  /** What does the work of {@code count} sweepers, from number {@code depth}, at once. */
  private Sweeper layers(int depth, int count) {
    return (pass, packing, in, arguments) ->
        pass.sweep(firstCell + depth, count, direction.reversed.size(), packing, in);
  }

  /** The part of a state for {@code count} sweepers from {@code depth}, longest sequence first. */
  private static List<Value> slice(
      Tape tape, List<Value> state, int depth, int count, Packing packing) {
    Permutation sorting = repeated(packing.sorting(), count);
    List<Value> slices = new ArrayList<>();
    for (Value entry : state) {
      Value slice = Movement.rows(tape, entry, depth * packing.rows(), count * packing.rows());
      slices.add(Movement.permute(tape, slice, sorting));
    }
    return slices;
  }

  /** The same reordering within each of several blocks of rows. */
  private static Permutation repeated(Permutation permutation, int blocks) {
    if (blocks == 1) {
      return permutation;
    }
    int rows = permutation.index().length;
    int[] index = new int[blocks * rows];
    Arrays.setAll(index, row -> row - row % rows + permutation.index()[row % rows]);
    return Permutation.of(index);
  }

  private static Flow sweep(
      Pass pass,
      Sweeper sweeper,
      boolean reversed,
      Signal x,
      List<Value> state,
      List<Signal> arguments) {
    Tape tape = pass.tape();
    Packing packing = x.packing();
    Value steps = reversed ? Movement.permute(tape, x.value(), packing.reversal()) : x.value();
    Flow out = sweeper.sweep(pass, packing, new Flow(steps, state), arguments);
    return reversed
        ? new Flow(Movement.permute(tape, out.sequence(), packing.reversal()), out.state())
        : out;
  }
}
