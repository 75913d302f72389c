package dflow.internal.engine;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Loss;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Signal;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.DoubleSupplier;

/** The gradients that a backward pass starts from: a loss's, or the caller's own. */
final class OutputGradients {
  private static final Activation LOG_SOFTMAX = new Activation(Activation.Kind.LOG_SOFTMAX, 0f);

  private OutputGradients() {}

  /**
   * Gives an output its loss's gradient, and returns the sum of weight times loss.
   *
   * @param totalWeight over the whole batch, of which the pass may have a part
   */
  static DoubleSupplier score(Pass pass, int output, Target target, double totalWeight) {
    Tape tape = pass.tape();
    Workspace workspace = tape.workspace();
    Signal signal = pass.output(output);
    Value predicted = signal.value();
    if (target.loss().kind() == Loss.Kind.CROSS_ENTROPY) {
      predicted = Calculation.activate(tape, LOG_SOFTMAX, predicted);
    }
    int width = target.loss().targetWidth(predicted.width());
    Tensor values = alongside(tape, signal, target.values(), width);
    Tensor weights =
        target.weights() == null ? null : alongside(tape, signal, target.weights(), width);
    float scale = totalWeight == 0 ? 0 : (float) (target.share() / totalWeight);
    Tensor gradient = workspace.arena().like(predicted.tensor());
    DoubleSupplier sum =
        workspace
            .kernels()
            .loss(target.loss(), predicted.tensor(), values, weights, scale, gradient);
    tape.contribute(predicted, gradient);
    return sum;
  }

  /** Gives the outputs and the last state these gradients. Null means zeros. */
  static void give(Pass pass, List<FloatBuffer> outputs, List<FloatBuffer> state) {
    Tape tape = pass.tape();
    for (int output = 0; output < outputs.size(); output++) {
      if (outputs.get(output) != null) {
        Signal signal = pass.output(output);
        Value value = signal.value();
        tape.contribute(value, alongside(tape, signal, outputs.get(output), value.width()));
      }
    }
    for (int entry = 0; entry < state.size(); entry++) {
      if (state.get(entry) != null) {
        Value last = pass.lastState(entry);
        Value given = Movement.upload(tape, state.get(entry), last.rows(), last.width(), false);
        tape.contribute(last, given.tensor());
      }
    }
  }

  /** Uploads values that have an output's rows and steps, and packs them the same way. */
  private static Tensor alongside(Tape tape, Signal output, FloatBuffer values, int width) {
    Value rows = Movement.upload(tape, values, output.value().rows(), width, false);
    Packing packing = output.packing();
    return (packing == null ? rows : Movement.permute(tape, rows, packing.fromRows())).tensor();
  }
}
