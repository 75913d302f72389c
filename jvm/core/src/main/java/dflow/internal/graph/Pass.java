package dflow.internal.graph;

import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Mask;
import dflow.internal.graph.DropoutSeed.Places;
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
  /** The ids that a pass took from one column of an input, and how many different ones may come. */
  public record Ids(int input, int column, int limit, int[] values) {}

  final Signal[] signals;
  final States states;

  private final Program program;
  private final Weights weights;
  private final Shard shard;
  private final Tape tape;
  private final Tracking tracking;
  private final Value[] parameters;
  private final Linear[] linears;
  private final Value[] inputs;
  private final int rows;
  private final Places places;
  private final List<Ids> ids = new ArrayList<>();

  /** Inside the step of a loop, where its live rows lie. Otherwise null. */
  private Places live;

  /** Runs the program, and tells the observer each layer's name before it runs. */
  public Pass(
      Program program,
      Weights weights,
      Shard shard,
      Tracking tracking,
      Tape tape,
      Consumer<String> observer) {
    this(program, weights, shard, tracking, tape);
    load(observer);
    run(program.schedule(tracking), observer);
  }

  /** A pass that has not run yet. */
  Pass(Program program, Weights weights, Shard shard, Tracking tracking, Tape tape) {
    this(
        program,
        weights,
        shard,
        tracking,
        tape,
        States.of(tape, program.states(), shard, tracking.data()));
  }

  private Pass(
      Program program, Weights weights, Shard shard, Tracking tracking, Tape tape, States states) {
    this.program = program;
    this.weights = weights;
    this.shard = shard;
    this.tape = tape;
    this.tracking = tracking;
    this.states = states;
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
    signals = new Signal[program.graph.slots.size()];
    rows = shard.rows();
    places = (key, row) -> DropoutSeed.mix(key, shard.first() + row);
  }

  /**
   * A part of another pass, whose rows are the steps of one of that one's signals.
   *
   * @param packing the signal's, or null if it holds vectors
   */
  Pass(Pass outer, Packing packing, int rows, Dataflow graph, List<Program.StateEntry> entries) {
    program = outer.program;
    weights = outer.weights;
    shard = outer.shard;
    tape = outer.tape;
    tracking = outer.tracking;
    parameters = outer.parameters;
    linears = outer.linears;
    inputs = outer.inputs;
    states = States.blank(tape, entries, rows);
    signals = new Signal[graph.slots.size()];
    this.rows = rows;
    places = feed().dropout() == null ? null : outer.placesOf(packing);
  }

  /** A pass that has not run yet, each of whose rows goes on from one of this one's. */
  Pass continued(Feed feed, int[] parents, Tape later) {
    States next = states.continued(later, parents);
    return new Pass(program, weights, Shard.whole(feed), tracking, later, next);
  }

  void load(Consumer<String> observer) {
    for (int position = 0; position < inputs.length; position++) {
      Program.Input input = program.inputs().get(position);
      observer.accept(input.name());
      signals[input.slot()] = Inputs.load(this, input, position);
    }
  }

  private void run(Schedule schedule, Consumer<String> observer) {
    for (Schedule.Operation operation : schedule.operations) {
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
    Shard all = Shard.whole(new Feed(rows, List.of(), noState, null));
    Pass inner = new Pass(function, constants, all, Tracking.NOTHING, tape);
    function.inputs().forEach(input -> inner.signals[input.slot()] = arguments.get(input.name()));
    inner.run(function.schedule(Tracking.NOTHING), layer -> {});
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
    return signals[program.outputs().get(position).slot(tracking.reading().apply(position))];
  }

  /** A state entry before the first step, as {@code [depth × batch, width]}. */
  public Value firstState(int position) {
    return states.first[position];
  }

  /** A state entry after each row's last step. */
  public Value lastState(int position) {
    return states.last[position];
  }

  Feed feed() {
    return shard.feed();
  }

  int rows() {
    return rows;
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

  /** A node's dropout mask for so many steps or vectors, or null if nothing is dropped. */
  Mask mask(String node, float rate, Packing packing, int count) {
    if (!drops(rate)) {
      return null;
    }
    return feed().dropout().mask(node, rate, count, placesOf(packing));
  }

  /** Where each step of a packing lies, or with null, each vector. */
  private Places placesOf(Packing packing) {
    Places ofRows = live == null ? places : live;
    if (packing == null) {
      return live != null ? live : (key, row) -> DropoutSeed.mix(ofRows.mix(key, row), 0);
    }
    int[] row = packing.rowOfToken();
    int[] step = packing.map((ignored, time) -> time);
    return (key, token) -> DropoutSeed.mix(ofRows.mix(key, row[token]), step[token]);
  }

  /** Runs one step of a loop, in which the rows are those that are live, longest first. */
  void step(Schedule schedule, Signal[] own, Packing packing, int time) {
    int[] order = packing.sorting().index();
    Places before = live;
    Places ofRows = live == null ? places : live;
    live = (key, rank) -> DropoutSeed.mix(ofRows.mix(key, order[rank]), time);
    schedule.run(this, own);
    live = before;
  }

  boolean inStep() {
    return live != null;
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
    Mask mask = mask(node, rate, x.packing(), x.value().rows());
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
