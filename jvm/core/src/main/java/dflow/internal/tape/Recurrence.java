package dflow.internal.tape;

import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Purpose;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** The recurrent operation, with its gradient rule. */
public final class Recurrence {
  private Recurrence() {}

  /**
   * A packed sequence, and the state before or after it with the longest sequence first.
   *
   * @param state the hidden state, then an LSTM's memory
   */
  public record Flow(Value sequence, List<Value> state) {
    private List<Value> values() {
      List<Value> values = new ArrayList<>(state);
      values.add(sequence);
      return values;
    }

    private Sweep.Side side(Function<Value, Tensor> tensor) {
      Tensor memory = state.size() > 1 ? tensor.apply(state.get(1)) : null;
      return new Sweep.Side(tensor.apply(sequence), tensor.apply(state.get(0)), memory);
    }
  }

  /** Runs a {@link Sweep}. {@code parameters} are what {@code cells} were made from. */
  public static Flow sweep(
      Tape tape,
      List<CellWeights> cells,
      int directions,
      List<Value> parameters,
      Packing packing,
      Flow in) {
    boolean track = Movement.anyTracked(in.values()) || Movement.anyTracked(parameters);
    List<Value> last = new ArrayList<>();
    for (Value first : in.state) {
      last.add(tape.leaf(tape.arena().like(first.tensor), track));
    }
    int width = directions * cells.get(0).cell().outputWidth();
    Tensor outputs = tape.arena().allocate(packing.tokens(), width);
    Flow out = new Flow(tape.leaf(outputs, track), last);
    Purpose gradients = tape.repeatable() ? Purpose.MANY_GRADIENTS : Purpose.ONE_GRADIENT;
    Sweep sweep =
        new Sweep(
            cells,
            directions,
            packing.runs(),
            in.side(Value::tensor),
            out.side(Value::tensor),
            track ? gradients : Purpose.INFERENCE,
            in.sequence.tracked);
    Sweep.Trace trace = tape.kernels().recur(sweep, tape.arena());
    if (track) {
      tape.record(() -> backward(tape, trace, parameters, in, out));
    }
    return out;
  }

  private static void backward(
      Tape tape, Sweep.Trace trace, List<Value> parameters, Flow in, Flow out) {
    if (out.values().stream().allMatch(value -> value.gradient == null)) {
      return;
    }
    Function<Value, Tensor> fresh = value -> tape.arena().like(value.tensor);
    Sweep.Side result = in.side(fresh);
    List<Tensor> gradients = parameters.stream().map(fresh).toList();
    tape.kernels()
        .recurBackward(trace, out.side(tape::gradientOf), tape.arena(), result, gradients);
    tape.contribute(in.sequence, result.sequence());
    tape.contribute(in.state.get(0), result.hidden());
    if (result.memory() != null) {
      tape.contribute(in.state.get(1), result.memory());
    }
    for (int index = 0; index < gradients.size(); index++) {
      tape.contribute(parameters.get(index), gradients.get(index));
    }
  }
}
