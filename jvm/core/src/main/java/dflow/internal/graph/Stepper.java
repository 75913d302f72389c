package dflow.internal.graph;

import dflow.internal.graph.Dataflow.Slot;
import dflow.internal.tape.GradientRows;
import dflow.internal.tape.Loop;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;

/**
 * Runs a step's dataflow through time, for one direction. What does not depend on the state is
 * lifted out of the loop, and runs over many tokens at once. The rest runs on each step's live
 * rows, and so does all that reads a sequence from outside.
 *
 * <p>The first slots hold the step's input, each state entry, and each value taken from outside.
 */
final class Stepper implements Stack.Sweeper {
  /** The lifted values in one window of a forward pass: about a second-level cache's worth. */
  private static final int WINDOW_VALUES = 1 << 16;

  /** Fewer tokens would not pay for reading the weights. */
  private static final int SMALLEST_WINDOW = 512;

  private final List<Slot> slots;
  private final int entries;
  private final int outers;
  private final int[] results;
  private final Schedule lifted;
  private final Schedule looped;

  /** The slots that are filled before the loop and read inside it. */
  private final int[] imports;

  private final int windowTokens;
  private final boolean varies;

  /** The faster way, if the next state is one formula. Otherwise null. */
  private final PointwiseStepper pointwise;

  /** {@code given} are the output, and then each entry of the next state. */
  Stepper(Dataflow graph, int outers, Symbol... given) {
    slots = graph.slots;
    entries = given.length - 1;
    this.outers = outers;
    results = new int[given.length];
    for (int index = 0; index < given.length; index++) {
      results[index] = graph.perRow(given[index]).slot();
    }
    varies = graph.varies;
    BitSet used = graph.before(results);
    BitSet members = inLoop(graph);
    members.and(used);
    looped = new Schedule(graph, members, results, true);
    imports = looped.needs.stream().toArray();
    used.andNot(members);
    lifted = new Schedule(graph, used, imports, false);
    long liftedWidth = 1;
    for (Schedule.Operation operation : lifted.operations) {
      Shape shape = slots.get(operation.slot()).shape();
      liftedWidth += shape.fixed() ? 0 : shape.width();
    }
    windowTokens = (int) Math.max(SMALLEST_WINDOW, WINDOW_VALUES / liftedWidth);
    pointwise = PointwiseStepper.of(graph, outers, results);
  }

  /** What depends on the state, and cuts of columns that only the loop reads: those are free. */
  private BitSet inLoop(Dataflow graph) {
    BitSet sources = new BitSet();
    for (int number = 1; number <= entries + outers; number++) {
      sources.set(number, number <= entries || slots.get(number).shape().sequence());
    }
    BitSet inLoop = graph.after(sources, new BitSet());
    BitSet readOutside = new BitSet();
    for (int number = slots.size() - 1; number >= 0; number--) {
      if (!readOutside.get(number) && cutsColumns(slots.get(number))) {
        inLoop.set(number);
      }
      for (int argument : inLoop.get(number) ? new int[0] : slots.get(number).arguments()) {
        readOutside.set(argument);
      }
    }
    return inLoop;
  }

  private boolean cutsColumns(Slot slot) {
    return slot.pointwise() != null
        && !slot.shape().fixed()
        && slot.shape().width() < slots.get(slot.arguments()[0]).shape().width();
  }

  @Override
  public Flow sweep(Pass pass, Packing packing, Flow in, List<Signal> arguments) {
    Tape tape = pass.tape();
    int width = slots.get(results[0]).shape().width();
    List<Signal> outer = arguments.subList(arguments.size() - outers, arguments.size());
    // Dropout masks count steps from the start of the sequence, not of a window.
    boolean whole = tape.tracksAnything() || pass.feed().dropout() != null;
    if (pointwise != null && packing.steps() > 1) {
      BiFunction<Packing, Flow, Flow> sweep =
          (steps, flow) -> pointwise.sweep(pass, steps, flow, outer);
      return whole
          ? sweep.apply(packing, in)
          : Loop.windowed(tape, packing, width, windowTokens, in, sweep);
    }
    Loop.Body body = (window, sequence) -> begin(pass, window, sequence, outer);
    return whole || varies
        ? Loop.recorded(tape, packing, width, in, body)
        : Loop.forgetful(tape, packing, width, windowTokens, in, body);
  }

  private Loop.Step begin(Pass pass, Packing window, Value sequence, List<Signal> outer) {
    Signal[] signals = new Signal[slots.size()];
    signals[0] = Signal.numbers(sequence, window);
    for (int index = 0; index < outers; index++) {
      signals[1 + entries + index] = outer.get(index);
    }
    lifted.run(pass, signals);
    GradientRows.Cutter[] cutters = new GradientRows.Cutter[imports.length];
    for (int index = 0; index < imports.length; index++) {
      cutters[index] = cutter(pass.tape(), imports[index], signals[imports[index]], window);
    }
    return (time, start, rows, state) -> {
      for (int index = 0; index < imports.length; index++) {
        signals[imports[index]] = Signal.numbers(cutters[index].cut(start, rows), null);
      }
      for (int entry = 0; entry < state.length; entry++) {
        signals[1 + entry] = Signal.numbers(state[entry], null);
      }
      for (int index = 0; index < outers; index++) {
        if (outer.get(index).extents() != null) {
          int[] live = Arrays.copyOf(window.sorting().index(), rows);
          signals[1 + entries + index] = outer.get(index).select(pass.tape(), live);
        }
      }
      pass.step(looped, signals, window, time);
      Value[] next = new Value[results.length];
      for (int index = 0; index < next.length; index++) {
        next[index] = signals[results[index]].value();
      }
      return next;
    };
  }

  /**
   * Gives each step its tokens of a sequence, its live rows of a vector, or a fixed value whole.
   */
  private GradientRows.Cutter cutter(Tape tape, int slot, Signal whole, Packing window) {
    if (slots.get(slot).shape().fixed()) {
      return (start, rows) -> whole.value();
    } else if (whole.packing() != null) {
      return GradientRows.of(tape, whole.value());
    }
    Value sorted = Movement.permute(tape, whole.value(), window.sorting());
    return (start, rows) -> Movement.rows(tape, sorted, 0, rows);
  }
}
