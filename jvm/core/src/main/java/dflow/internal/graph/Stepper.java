package dflow.internal.graph;

import dflow.internal.tape.GradientRows;
import dflow.internal.tape.Loop;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.List;

/**
 * Runs a step's graph through time, for one direction. Its lifted layers run over many tokens at
 * once, and the others on each step's live rows.
 */
final class Stepper implements Stack.Sweeper {
  /** The lifted values in one window of a forward pass: about a second-level cache's worth. */
  private static final int WINDOW_VALUES = 1 << 16;

  /** Fewer tokens would not pay for reading the weights. */
  private static final int SMALLEST_WINDOW = 512;

  private final StepGraph graph;
  private final Schedule schedule;
  private final int[] results;
  private final int[] imports;

  /** {@code results} are the slots of the output, then of each entry of the next state. */
  Stepper(StepGraph graph, int... results) {
    this.graph = graph;
    this.results = results;
    schedule = new Schedule(graph, results);
    imports = schedule.imported.stream().toArray();
  }

  int outputWidth() {
    return graph.shape(results[0]).width();
  }

  @Override
  public Flow sweep(Pass pass, Packing packing, Flow in, List<Signal> arguments) {
    Loop.Body body = (window, sequence) -> begin(pass, window, sequence, arguments);
    // Dropout masks count steps from the start of the sequence, not of a window.
    if (pass.tape().tracksAnything() || pass.feed().dropout() != null) {
      return Loop.recorded(pass.tape(), packing, outputWidth(), in, body);
    }
    int tokens = (int) Math.max(SMALLEST_WINDOW, WINDOW_VALUES / (schedule.liftedWidth + 1));
    return Loop.forgetful(pass.tape(), packing, outputWidth(), tokens, in, body);
  }

  private Loop.Step begin(Pass pass, Packing window, Value sequence, List<Signal> arguments) {
    Signal[] slots = new Signal[graph.slots.size()];
    slots[0] = Signal.numbers(sequence, window);
    for (int index = 0; index < graph.outers; index++) {
      slots[1 + graph.entries + index] = arguments.get(arguments.size() - graph.outers + index);
    }
    for (Schedule.Operation operation : schedule.lifted) {
      operation.run(pass, slots);
    }
    GradientRows.Cutter[] cutters = new GradientRows.Cutter[imports.length];
    for (int index = 0; index < imports.length; index++) {
      cutters[index] = cutter(pass.tape(), slots[imports[index]], window);
    }
    return (time, start, rows, state) -> {
      for (int index = 0; index < imports.length; index++) {
        slots[imports[index]] = Signal.numbers(cutters[index].cut(start, rows), null);
      }
      for (int entry = 0; entry < state.length; entry++) {
        slots[1 + entry] = Signal.numbers(state[entry], null);
      }
      pass.enterStep(window, time, rows);
      for (Schedule.Operation operation : schedule.looped) {
        operation.run(pass, slots);
      }
      pass.leaveStep();
      Value[] next = new Value[results.length];
      for (int index = 0; index < next.length; index++) {
        next[index] = slots[results[index]].value();
      }
      return next;
    };
  }

  /** Gives each step its tokens of a sequence, or its live rows of a vector. */
  private static GradientRows.Cutter cutter(Tape tape, Signal whole, Packing window) {
    if (whole.packing() != null) {
      return GradientRows.of(tape, whole.value());
    }
    Value sorted = Movement.permute(tape, whole.value(), window.sorting());
    return (start, rows) -> Movement.rows(tape, sorted, 0, rows);
  }
}
