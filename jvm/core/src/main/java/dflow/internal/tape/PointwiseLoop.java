package dflow.internal.tape;

import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Tensor;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;

/**
 * A loop whose step is one formula. It keeps the state after every token, and its gradient is a
 * second such loop, from the last step to the first. So a backend can run each in one go.
 */
public final class PointwiseLoop {
  /**
   * What the formula reads.
   *
   * @param value for an entry of the state, its first value; otherwise one row, or one for each
   *     token
   * @param entry the number of that entry, or -1
   * @param fixed whether it is that one row
   */
  public record Source(Value value, int entry, boolean fixed) {}

  /** One step's tokens, and where those of the step before start, or -1 at the first. */
  private interface Step {
    void run(int start, int rows, int previous);
  }

  private final Tape tape;
  private final Fused formula;
  private final Packing packing;
  private final List<Source> sources;
  private final Value[] states;

  private PointwiseLoop(
      Tape tape, Fused formula, Packing packing, List<Source> sources, int entries) {
    this.tape = tape;
    this.formula = formula;
    this.packing = packing;
    this.sources = sources;
    boolean track = sources.stream().anyMatch(source -> source.value.tracked);
    states = new Value[entries];
    int width = formula.forward.width();
    Arrays.setAll(states, at -> tape.leaf(tape.arena().allocate(packing.tokens(), width), track));
  }

  /** Each entry of the state after each token. They are the formula's results. */
  public static Value[] run(
      Tape tape, Fused formula, Packing packing, List<Source> sources, int entries) {
    PointwiseLoop loop = new PointwiseLoop(tape, formula, packing, sources, entries);
    loop.eachStep(false, loop::forward);
    if (loop.states[0].tracked && packing.tokens() > 0) {
      tape.record(loop::backward);
    }
    return loop.states;
  }

  private void forward(int start, int rows, int previous) {
    Tensor[] written = new Tensor[states.length];
    Arrays.setAll(written, entry -> states[entry].tensor.slice(start, rows));
    tape.kernels().evaluate(formula.forward, read(sources.size(), start, rows, previous), written);
  }

  /** The sources at one step, at the start of an array of some size. */
  private Tensor[] read(int size, int start, int rows, int previous) {
    Tensor[] read = new Tensor[size];
    for (int index = 0; index < sources.size(); index++) {
      Source source = sources.get(index);
      Tensor whole = source.value.tensor;
      if (source.entry >= 0) {
        read[index] = before(whole, states[source.entry].tensor, rows, previous);
      } else {
        read[index] = source.fixed ? whole : whole.slice(start, rows);
      }
    }
    return read;
  }

  private static Tensor before(Tensor first, Tensor later, int rows, int previous) {
    return previous < 0 ? first.slice(0, rows) : later.slice(previous, rows);
  }

  private void backward() {
    if (Arrays.stream(states).allMatch(state -> state.gradient == null)) {
      return;
    }
    int count = sources.size();
    BitSet choice = new BitSet();
    for (int index = 0; index < count; index++) {
      Source source = sources.get(index);
      choice.set(index, source.value.tracked || source.entry >= 0);
      choice.set(count + index, source.entry >= 0);
    }
    Fused.Backward rule = formula.rule(choice, count);
    Tensor[] carried = Arrays.stream(states).map(tape::gradientOf).toArray(Tensor[]::new);
    Tensor[] gradients = new Tensor[rule.sources().length];
    Arrays.setAll(gradients, at -> room(sources.get(rule.sources()[at]), rule.columns()[at]));
    if (gradients.length == 0) {
      return;
    }
    eachStep(
        true,
        (start, rows, previous) -> {
          Tensor[] read = read(2 * count + carried.length, start, rows, previous);
          for (int entry = 0; entry < carried.length; entry++) {
            read[count + entry] = carried[entry].slice(start, rows);
          }
          Tensor[] written = new Tensor[gradients.length];
          for (int at = 0; at < written.length; at++) {
            int number = rule.sources()[at];
            int entry = sources.get(number).entry;
            if (entry < 0) {
              written[at] = gradients[at].slice(start, rows);
            } else {
              written[at] = before(gradients[at], carried[entry], rows, previous);
              read[count + carried.length + number] = written[at];
            }
          }
          tape.kernels().evaluate(rule.formula(), read, written);
        });
    for (int at = 0; at < gradients.length; at++) {
      Value value = sources.get(rule.sources()[at]).value;
      if (gradients[at].size() == value.tensor.size()) {
        tape.contribute(value, gradients[at]);
      } else {
        tape.kernels().accumulate(gradients[at], tape.addingTo(value));
      }
    }
  }

  /** For the gradient of a first state, or of another source at each token. */
  private Tensor room(Source source, int columns) {
    int width = Math.max(source.value.width(), formula.forward.width());
    return source.entry >= 0
        ? tape.workspace().zeros(source.value.rows(), width)
        : Fused.blank(tape, tape.arena().allocate(packing.tokens(), width), columns);
  }

  /** A run's first step follows one with more rows. From then on, its addresses move evenly. */
  private void eachStep(boolean backward, Step step) {
    List<Run> runs = packing.runs();
    for (int done = 0; done < runs.size(); done++) {
      int number = backward ? runs.size() - 1 - done : done;
      Run run = runs.get(number);
      int previous = number == 0 ? -1 : run.start() - runs.get(number - 1).rows();
      if (!backward) {
        step.run(run.start(), run.rows(), previous);
      }
      tape.kernels()
          .repeat(
              run.steps() - 1,
              turn -> {
                int start =
                    run.start() + (backward ? run.steps() - 1 - turn : turn + 1) * run.rows();
                step.run(start, run.rows(), start - run.rows());
              });
      if (backward) {
        step.run(run.start(), run.rows(), previous);
      }
    }
  }
}
