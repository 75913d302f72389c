package dflow.internal.engine;

import dflow.ShapeException;
import dflow.internal.backend.Activation;
import dflow.internal.backend.Lane;
import dflow.internal.backend.Loss;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Signal;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/** The host's view of a pass: it reads outputs and gradients, and brings in targets. */
public final class Results {
  private static final Activation LOG_SOFTMAX = new Activation(Activation.Kind.LOG_SOFTMAX, 0f);

  /** The two sums of one output's loss, which is their ratio. */
  public record Score(double weightedLoss, double weight) {}

  final Pass pass;
  private final Tape tape;
  private final List<Score> scores = new ArrayList<>();

  Results(Pass pass) {
    this.pass = pass;
    tape = pass.tape();
  }

  /** An output's length in each row, or null if it is not a sequence. */
  public int[] lengths(int output) {
    Packing packing = pass.output(output).packing();
    return packing == null ? null : packing.lengths();
  }

  /** The number of values in an output. */
  public int size(int output) {
    return pass.output(output).value().tensor().size();
  }

  /** Copies an output, with its rows one after another. */
  public void readOutput(int output, FloatBuffer into) {
    Signal signal = pass.output(output);
    Value value = tape.leaf(signal.value().tensor(), false);
    if (signal.packing() != null) {
      value = Movement.permute(tape, value, signal.packing().fromRows().inverse());
    }
    download(value.tensor(), into);
  }

  /** Copies an entry of the last state. */
  public void readState(int entry, FloatBuffer into) {
    download(pass.lastState(entry).tensor(), into);
  }

  /** Copies a parameter's gradient. */
  public void readParameterGradient(int parameter, FloatBuffer into) {
    download(tape.gradientOf(pass.parameter(parameter)), into);
  }

  /** Copies the gradient of an input of numbers. */
  public void readInputGradient(int input, FloatBuffer into) {
    download(tape.gradientOf(pass.input(input)), into);
  }

  /** Copies the gradient of an entry of the first state. */
  public void readStateGradient(int entry, FloatBuffer into) {
    download(tape.gradientOf(pass.firstState(entry)), into);
  }

  /** Each output's loss, if the pass was scored. */
  public List<Score> scores() {
    return scores;
  }

  /** Finds each output's loss, and the total's gradient for whatever is tracked. */
  void score(List<Target> targets) {
    Lane lane = tape.lane();
    for (int output = 0; output < targets.size(); output++) {
      Target target = targets.get(output);
      Signal signal = pass.output(output);
      Value predicted = signal.value();
      if (target.loss().kind() == Loss.Kind.CROSS_ENTROPY) {
        predicted = Calculation.activate(tape, LOG_SOFTMAX, predicted);
      }
      int width = target.loss().targetWidth(predicted.width());
      Tensor values = alongside(signal, target.values(), width);
      Tensor weights = target.weights() == null ? null : alongside(signal, target.weights(), width);
      double weight = target.totalWeight();
      float scale = weight == 0 ? 0 : (float) (target.share() / weight);
      Tensor gradient = lane.arena().like(predicted.tensor());
      double sum =
          lane.kernels().loss(target.loss(), predicted.tensor(), values, weights, scale, gradient);
      scores.add(new Score(sum, weight));
      tape.contribute(predicted, gradient);
    }
    tape.backward();
  }

  /** Runs backward from gradients of the outputs and the last state. Null means zeros. */
  void pullBack(List<FloatBuffer> outputs, List<FloatBuffer> state) {
    for (int output = 0; output < outputs.size(); output++) {
      if (outputs.get(output) != null) {
        Signal signal = pass.output(output);
        Value value = signal.value();
        tape.contribute(value, alongside(signal, outputs.get(output), value.width()));
      }
    }
    for (int entry = 0; entry < state.size(); entry++) {
      if (state.get(entry) != null) {
        Value last = pass.lastState(entry);
        Value given = Movement.upload(tape, state.get(entry), last.rows(), last.width(), false);
        tape.contribute(last, given.tensor());
      }
    }
    tape.backward();
  }

  /** Uploads values that have an output's rows and steps, and packs them the same way. */
  private Tensor alongside(Signal output, FloatBuffer values, int width) {
    Value rows = Movement.upload(tape, values, output.value().rows(), width, false);
    Packing packing = output.packing();
    return (packing == null ? rows : Movement.permute(tape, rows, packing.fromRows())).tensor();
  }

  private void download(Tensor tensor, FloatBuffer into) {
    if (into.limit() != tensor.size()) {
      throw new ShapeException("Expected room for %d values, got %d.", tensor.size(), into.limit());
    }
    tape.lane().kernels().download(tensor, into);
  }
}
