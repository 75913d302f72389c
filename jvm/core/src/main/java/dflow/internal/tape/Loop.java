package dflow.internal.tape;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Tensor;
import dflow.internal.tape.Recurrence.Flow;
import java.util.ArrayList;
import java.util.LinkedList;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.IntConsumer;

/** A sweep made of other operations, one step at a time. It needs no gradient rule of its own. */
public final class Loop {
  private Loop() {}

  /** What a loop runs. */
  public interface Body {
    /** Does the work that needs no state for some steps at once, and gives the rest. */
    Step begin(Packing window, Value sequence);
  }

  /** One step, on the rows that are still live. */
  public interface Step {
    /** The output and then the next state, for the window's tokens from {@code start}. */
    Value[] apply(int time, int start, int rows, Value[] state);
  }

  /** Fills the outputs of some steps, and moves the state on. */
  private interface Window {
    void run(Packing window, Value sequence, Value[] state, Tensor outputs);
  }

  /** Runs forward in time, and keeps every step's values. */
  public static Flow recorded(Tape tape, Packing packing, int width, Flow in, Body body) {
    List<Value> outputs =
        new ArrayList<>(List.of(tape.leaf(tape.arena().allocate(0, width), false)));
    // For each entry, the last states of the rows that have ended, longest first.
    List<LinkedList<Value>> ended = new ArrayList<>();
    in.state().forEach(entry -> ended.add(new LinkedList<>()));
    Value[] state = in.state().toArray(new Value[0]);
    Step step = body.begin(packing, in.sequence());
    int time = 0;
    for (Run run : packing.runs()) {
      for (int entry = 0; entry < state.length; entry++) {
        Value before = state[entry];
        ended
            .get(entry)
            .addFirst(Movement.rows(tape, before, run.rows(), before.rows() - run.rows()));
        state[entry] = Movement.rows(tape, before, 0, run.rows());
      }
      for (int done = 0; done < run.steps(); done++) {
        Value[] next = step.apply(time++, run.start() + done * run.rows(), run.rows(), state);
        outputs.add(next[0]);
        System.arraycopy(next, 1, state, 0, state.length);
      }
    }
    for (int entry = 0; entry < state.length; entry++) {
      ended.get(entry).addFirst(state[entry]);
      state[entry] = Movement.stack(tape, ended.get(entry));
    }
    return new Flow(Movement.stack(tape, outputs), List.of(state));
  }

  /**
   * Runs forward in time when no gradient is to come. Every step works in the same memory, and so
   * does every window of about {@code windowTokens}, which therefore stays in cache.
   */
  public static Flow forgetful(
      Tape tape, Packing packing, int width, int windowTokens, Flow in, Body body) {
    Window each =
        (window, sequence, state, outputs) ->
            overwrite(tape, window, body.begin(window, sequence), state, outputs);
    return inWindows(tape, packing, width, windowTokens, in, each);
  }

  /** The same for a sweep that takes a whole window at once. */
  public static Flow windowed(
      Tape tape,
      Packing packing,
      int width,
      int windowTokens,
      Flow in,
      BiFunction<Packing, Flow, Flow> sweep) {
    Window each =
        (window, sequence, state, outputs) -> {
          Flow out = sweep.apply(window, new Flow(sequence, List.of(state)));
          List<Value> next = new ArrayList<>(List.of(out.sequence()));
          next.addAll(out.state());
          keep(tape, next.toArray(new Value[0]), state, outputs);
        };
    return inWindows(tape, packing, width, windowTokens, in, each);
  }

  private static Flow inWindows(
      Tape tape, Packing packing, int width, int windowTokens, Flow in, Window each) {
    Tensor outputs = tape.arena().allocate(packing.tokens(), width);
    Value[] state = new Value[in.state().size()];
    for (int entry = 0; entry < state.length; entry++) {
      state[entry] = tape.leaf(tape.workspace().copy(in.state().get(entry).tensor), false);
    }
    for (int time = 0, start = 0; start < packing.tokens(); ) {
      Arena.Mark mark = tape.arena().mark();
      Packing window = packing.window(time, windowTokens);
      Value sequence = Movement.rows(tape, in.sequence(), start, window.tokens());
      each.run(window, sequence, state, outputs.slice(start, window.tokens()));
      tape.arena().rewind(mark);
      time += window.steps();
      start += window.tokens();
    }
    return new Flow(tape.leaf(outputs, false), List.of(state));
  }

  private static void overwrite(
      Tape tape, Packing window, Step step, Value[] state, Tensor outputs) {
    Value[] live = new Value[state.length];
    int time = 0;
    for (Run run : window.runs()) {
      for (int entry = 0; entry < state.length; entry++) {
        live[entry] = Movement.rows(tape, state[entry], 0, run.rows());
      }
      int first = time;
      IntConsumer turn =
          done -> {
            Arena.Mark mark = tape.arena().mark();
            int start = run.start() + done * run.rows();
            Value[] next = step.apply(first + done, start, run.rows(), live);
            keep(tape, next, live, outputs.slice(start, run.rows()));
            tape.arena().rewind(mark);
          };
      tape.kernels().repeat(run.steps(), turn);
      time += run.steps();
    }
  }

  /** Copies a step's output and next state out of the memory that the next step will use. */
  private static void keep(Tape tape, Value[] next, Value[] state, Tensor output) {
    tape.kernels().copy(next[0].tensor, output);
    for (int entry = 1; entry < next.length; entry++) {
      for (Value old : state) {
        // An entry may be passed on as another, and must be read before that one is written.
        if (old.tensor.address() == next[entry].tensor.address()) {
          next[entry] = tape.leaf(tape.workspace().copy(old.tensor), false);
        }
      }
    }
    for (int entry = 0; entry < state.length; entry++) {
      tape.kernels().copy(next[1 + entry].tensor, state[entry].tensor);
    }
  }
}
