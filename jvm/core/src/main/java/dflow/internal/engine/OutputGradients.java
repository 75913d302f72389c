package dflow.internal.engine;

import dflow.internal.backend.Tensor;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Signal;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.DoubleSupplier;

/** The gradients that a backward pass starts from: a loss's, or the caller's own. */
final class OutputGradients {
  private OutputGradients() {}

  /**
   * Gives an output its loss's gradient, and returns the sum of weight times loss.
   *
   * @param before how many of the target's steps or vectors belong to earlier passes
   * @param totalWeight over the whole batch
   */
  static DoubleSupplier score(
      Pass pass, int output, Target target, int before, double totalWeight) {
    Signal signal = pass.output(output);
    Cost cost = target.cost();
    Value values =
        cost.readsTarget() ? part(pass, signal, target.values(), before, cost.targetWidth()) : null;
    Tensor weights =
        target.weights() == null
            ? null
            : part(pass, signal, target.weights(), before, cost.weightWidth()).tensor();
    float scale = totalWeight == 0 ? 0 : (float) (target.share() / totalWeight);
    return cost.score(pass, output, values, weights, scale);
  }

  private static Value part(Pass pass, Signal output, FloatBuffer all, int before, int width) {
    FloatBuffer own = all.slice(before * width, output.value().rows() * width);
    return packed(
        pass.tape(),
        output,
        Movement.borrow(pass.tape(), own, output.value().rows(), width, false));
  }

  /** Gives the outputs and the last state these gradients. Null means zeros. */
  static void give(Pass pass, List<FloatBuffer> outputs, List<FloatBuffer> state) {
    Tape tape = pass.tape();
    for (int output = 0; output < outputs.size(); output++) {
      if (outputs.get(output) != null) {
        Signal signal = pass.output(output);
        Value value = signal.value();
        tape.contribute(
            value, alongside(tape, signal, outputs.get(output), value.width()).tensor());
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
  private static Value alongside(Tape tape, Signal output, FloatBuffer values, int width) {
    return packed(tape, output, Movement.upload(tape, values, output.value().rows(), width, false));
  }

  private static Value packed(Tape tape, Signal output, Value rows) {
    Packing packing = output.packing();
    return packing == null ? rows : Movement.permute(tape, rows, packing.fromRows());
  }
}
