package dflow.internal.tape;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Tensor;
import dflow.internal.tape.Recurrence.Flow;
import java.util.ArrayList;
import java.util.LinkedList;
import java.util.List;

/** A sweep made of other operations, one step at a time. It needs no gradient rule of its own. */
public final class Loop {
  private Loop() {}

  /** One step, on the rows that are still live. */
  public interface Step {
    /** The output and the next state, for the packed tokens from {@code start}. */
    Flow apply(int time, int start, int rows, List<Value> state);
  }

  /** Runs forward in time from a state that has the longest sequence first. */
  public static Flow run(
      Tape tape, Packing packing, int outputWidth, List<Value> first, Step step) {
    return tape.tracksAnything()
        ? recorded(tape, packing, outputWidth, first, step)
        : forgetful(tape, packing, outputWidth, first, step);
  }

  private static Flow recorded(
      Tape tape, Packing packing, int width, List<Value> first, Step step) {
    List<Value> outputs =
        new ArrayList<>(List.of(tape.leaf(tape.arena().allocate(0, width), false)));
    // For each entry, the last states of the rows that have ended, longest first.
    List<LinkedList<Value>> ended = first.stream().map(entry -> new LinkedList<Value>()).toList();
    List<Value> state = new ArrayList<>(first);
    int time = 0;
    for (Run run : packing.runs()) {
      for (int entry = 0; entry < state.size(); entry++) {
        Value before = state.get(entry);
        ended
            .get(entry)
            .addFirst(Movement.rows(tape, before, run.rows(), before.rows() - run.rows()));
        state.set(entry, Movement.rows(tape, before, 0, run.rows()));
      }
      for (int done = 0; done < run.steps(); done++) {
        Flow next = step.apply(time++, run.start() + done * run.rows(), run.rows(), state);
        outputs.add(next.sequence());
        state = new ArrayList<>(next.state());
      }
    }
    for (int entry = 0; entry < state.size(); entry++) {
      ended.get(entry).addFirst(state.get(entry));
      state.set(entry, Movement.stack(tape, ended.get(entry)));
    }
    return new Flow(Movement.stack(tape, outputs), state);
  }

  /** With no gradient to come, every step works in the same memory, which stays in cache. */
  private static Flow forgetful(
      Tape tape, Packing packing, int width, List<Value> first, Step step) {
    Tensor outputs = tape.arena().allocate(packing.tokens(), width);
    List<Value> last =
        first.stream().map(entry -> tape.leaf(tape.lane().copy(entry.tensor), false)).toList();
    int time = 0;
    for (Run run : packing.runs()) {
      List<Value> live =
          last.stream().map(entry -> Movement.rows(tape, entry, 0, run.rows())).toList();
      for (int done = 0; done < run.steps(); done++) {
        Arena.Mark mark = tape.arena().mark();
        int start = run.start() + done * run.rows();
        Flow next = step.apply(time++, start, run.rows(), live);
        tape.kernels().copy(next.sequence().tensor, outputs.slice(start, run.rows()));
        overwrite(tape, next.state(), live);
        tape.arena().rewind(mark);
      }
    }
    return new Flow(tape.leaf(outputs, false), last);
  }

  private static void overwrite(Tape tape, List<Value> next, List<Value> state) {
    List<Tensor> sources = new ArrayList<>();
    for (Value entry : next) {
      // An entry may be passed on as another, and must be read before that one is written.
      boolean passedOn = state.stream().anyMatch(old -> old.tensor.equals(entry.tensor));
      sources.add(passedOn ? tape.lane().copy(entry.tensor) : entry.tensor);
    }
    for (int entry = 0; entry < state.size(); entry++) {
      tape.kernels().copy(sources.get(entry), state.get(entry).tensor);
    }
  }
}
