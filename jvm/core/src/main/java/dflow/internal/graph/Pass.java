package dflow.internal.graph;

import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Tensor;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Linear;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** One run of a program over one shard of a batch, and the values that it left on the tape. */
public final class Pass {
  private record Moment(Packing packing, int time, int rows) {}

  /** The ids that a pass took from one column of an input, and how many different ones may come. */
  public record Ids(int input, int column, int limit, int[] values) {}

  private final Program program;
  private final Weights weights;
  private final Shard shard;
  private final Tape tape;
  private final Tracking tracking;
  private final Value[] parameters;
  private final Linear[] linears;
  private final Value[] inputs;
  private final Value[] firstStates;
  private final Value[] lastStates;
  private final Signal[] signals;

  private final List<Ids> ids = new ArrayList<>();
  private Moment moment;

  /** Runs the program, and tells the observer each layer's name before it runs. */
  public Pass(
      Program program,
      Weights weights,
      Shard shard,
      Tracking tracking,
      Tape tape,
      Consumer<String> observer) {
    this(program, weights, shard, tracking, tape);
    for (int position = 0; position < inputs.length; position++) {
      Program.Input input = program.inputs().get(position);
      observer.accept(input.name());
      signals[input.slot()] = Inputs.load(this, input, position);
    }
    run(observer);
  }

  private Pass(Program program, Weights weights, Shard shard, Tracking tracking, Tape tape) {
    this.program = program;
    this.weights = weights;
    this.shard = shard;
    this.tape = tape;
    this.tracking = tracking;
    parameters = new Value[program.parameters().size()];
    for (int position = 0; position < parameters.length; position++) {
      parameters[position] =
          tape.leaf(weights.parameters().get(position), tracking.parameter().test(position));
    }
    linears = new Linear[program.products().size()];
    for (int position = 0; position < linears.length; position++) {
      linears[position] = program.products().get(position).on(this, weights.matrices.get(position));
    }
    inputs = new Value[program.inputs().size()];
    firstStates = new Value[program.states().size()];
    lastStates = new Value[firstStates.length];
    signals = new Signal[program.graph.slots.size()];
  }

  private void run(Consumer<String> observer) {
    for (Schedule.Operation operation : program.schedule.operations) {
      observer.accept(program.graph.slots.get(operation.slot()).layer());
      tape.guard(program.guards(operation.slot(), tracking));
      operation.work().accept(this, signals);
    }
    tape.guard(false);
  }

  /** The output of another program, which has no parameters, from inputs that are on this tape. */
  public Signal call(Program function, Map<String, Signal> arguments) {
    Weights constants = new Weights(function);
    constants.load(List.of(), null, tape.workspace().kernels(), tape.workspace().arena());
    List<FloatBuffer> noState = Collections.nCopies(function.states().size(), null);
    Shard rows = Shard.whole(new Feed(rows(), List.of(), noState, null));
    Pass inner = new Pass(function, constants, rows, Tracking.NOTHING, tape);
    function.inputs().forEach(input -> inner.signals[input.slot()] = arguments.get(input.name()));
    inner.run(layer -> {});
    return inner.output(0);
  }

  /** The program that ran. */
  public Program program() {
    return program;
  }

  /** The rows that it ran on. */
  public Shard shard() {
    return shard;
  }

  /** The tape that it ran on. */
  public Tape tape() {
    return tape;
  }

  /** A parameter. */
  public Value parameter(int position) {
    return parameters[position];
  }

  Value constant(int position) {
    return tape.leaf(weights.constants.get(position), false);
  }

  /** An input in the feed's order, or null if it holds ids. */
  public Value input(int position) {
    return inputs[position];
  }

  /** The ids that it read. Its operations were given these very arrays. */
  public List<Ids> ids() {
    return ids;
  }

  /** An output, still packed. */
  public Signal output(int position) {
    return signals[program.outputs().get(position).slot()];
  }

  /** A state entry before the first step, as {@code [depth × batch, width]}. */
  public Value firstState(int position) {
    return firstStates[position];
  }

  /** Makes a first state: the feed's if it gives one, else {@code initial} if any, else zeros. */
  Value firstState(int position, Value initial) {
    Program.StateEntry entry = program.states().get(position);
    long rows = (long) entry.depth() * rows();
    FloatBuffer given = feed().state().get(position);
    if (shard.resident() != null) {
      firstStates[position] = tape.leaf(shard.resident().state().get(position), tracking.data());
    } else if (given != null) {
      Tensor tensor = tape.workspace().arena().allocate(rows, entry.width());
      for (int depth = 0; depth < entry.depth(); depth++) {
        tape.workspace()
            .kernels()
            .upload(shard.state(given, depth, entry.width()), tensor.slice(depth * rows(), rows()));
      }
      firstStates[position] = tape.leaf(tensor, tracking.data());
    } else if (initial != null) {
      firstStates[position] = Movement.distinct(tape, initial);
    } else {
      Tensor zeros = tape.workspace().zeros(rows, entry.width());
      firstStates[position] = tape.leaf(zeros, tracking.data());
    }
    return firstStates[position];
  }

  /** A state entry after each row's last step. */
  public Value lastState(int position) {
    return lastStates[position];
  }

  void setLastState(int position, Value value) {
    lastStates[position] = value;
  }

  Feed feed() {
    return shard.feed();
  }

  int rows() {
    return shard.rows();
  }

  /** The shard's numbers of an input, which has so many steps or vectors. */
  Value loadInput(int position, int rows, int width) {
    if (shard.resident() != null) {
      inputs[position] = tape.leaf(shard.resident().inputs().get(position), tracking.data());
    } else {
      Feed.Input data = feed().inputs().get(position);
      FloatBuffer numbers = data.numbers().slice(shard.start(data) * width, rows * width);
      inputs[position] = Movement.borrow(tape, numbers, rows, width, tracking.data());
    }
    return inputs[position];
  }

  boolean drops(float rate) {
    return rate > 0 && feed().dropout() != null;
  }

  /** A node's dropout mask, or null if nothing is dropped. */
  Mask mask(String node, float rate, Packing packing) {
    if (!drops(rate)) {
      return null;
    }
    DropoutSeed dropout = feed().dropout();
    int first = shard.first();
    if (packing != null) {
      int[] row = packing.rowOfToken();
      int[] step = packing.map((ignored, time) -> time);
      return dropout.mask(
          node, rate, row.length, token -> first + row[token], token -> step[token]);
    }
    if (moment != null) {
      int[] order = moment.packing.sorting().index();
      return dropout.mask(
          node, rate, moment.rows, rank -> first + order[rank], rank -> moment.time);
    }
    return dropout.mask(node, rate, rows(), row -> first + row, row -> 0);
  }

  /** Until {@link #leaveStep}, vectors are the live rows of one step. */
  void enterStep(Packing packing, int time, int rows) {
    moment = new Moment(packing, time, rows);
  }

  void leaveStep() {
    moment = null;
  }

  /** One of the program's linear maps. */
  Linear linear(int product) {
    return linears[product];
  }

  boolean fuses(Cell cell, Packing packing) {
    // A fused sweep would multiply a gradient of 0 by NaN.
    return !(tape.guarded() && tape.tracksAnything())
        && tape.workspace().kernels().fuses(cell, packing.runs(), tape.tracksAnything());
  }

  /** Whether the stack that starts with this cell can be swept whole. */
  boolean fusesLayers(int position, Packing packing) {
    Cell cell = program.cells().get(position).cell();
    return tape.workspace().kernels().fusesLayers(cell) && fuses(cell, packing);
  }

  Signal dropout(String node, float rate, Signal x) {
    Mask mask = mask(node, rate, x.packing());
    return mask == null ? x : x.with(Calculation.dropout(tape, x.value(), mask));
  }

  /** Runs {@code count} of the program's cells as one operation. */
  Recurrence.Flow sweep(int first, int count, int directions, Packing packing, Recurrence.Flow in) {
    List<Value> cellParameters = new ArrayList<>();
    for (int cell = first; cell < first + count; cell++) {
      for (int position : program.cells().get(cell).parameters()) {
        cellParameters.add(parameters[position]);
      }
    }
    List<CellWeights> cells = weights.cells.subList(first, first + count);
    return Recurrence.sweep(tape, cells, directions, cellParameters, packing, in);
  }
}
