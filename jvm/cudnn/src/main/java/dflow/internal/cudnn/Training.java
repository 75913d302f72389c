package dflow.internal.cudnn;

import dflow.internal.backend.Loss;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import java.util.Arrays;
import java.util.List;

/** The losses, the gradient's norm and the updates. The first two make the host wait. */
record Training(Launcher launcher, Transfers transfers, Scratch scratch) {
  double loss(
      Loss loss, Tensor scores, Tensor targets, Tensor weights, float scale, Tensor gradient) {
    int spread = scores.width() / loss.targetWidth(scores.width());
    long levels = 0;
    if (loss.kind() == Loss.Kind.QUANTILE) {
      int[] bits = new int[spread];
      Arrays.setAll(bits, level -> Float.floatToRawIntBits(loss.levels()[level]));
      levels = transfers.table(bits);
    }
    int terms = Launcher.sums(scores.size());
    long sums = scratch.reserve((long) terms * Double.BYTES);
    launcher.summing(
        "loss",
        scores.size(),
        spread,
        loss.kind(),
        levels,
        scores,
        targets,
        weights,
        scale,
        gradient,
        sums);
    return transfers.sum(sums, terms);
  }

  double sumOfSquares(List<Tensor> sources) {
    int terms = sources.stream().mapToInt(source -> Launcher.sums(source.size())).sum();
    long sums = scratch.reserve((long) terms * Double.BYTES);
    long next = sums;
    for (Tensor source : sources) {
      launcher.summing("sum_of_squares", source.size(), source, next);
      next += (long) Launcher.sums(source.size()) * Double.BYTES;
    }
    return transfers.sum(sums, terms);
  }

  void update(Optimizer.Update update, Tensor gradient, List<Tensor> slots, Tensor parameter) {
    Optimizer optimizer = update.optimizer();
    boolean adam = optimizer.kind() == Optimizer.Kind.ADAM;
    launcher.overValues(
        "update",
        parameter.size(),
        gradient,
        (float) update.gradientScale(),
        slots.get(0),
        (float) optimizer.momentum(),
        (float) (adam ? 1 - optimizer.momentum() : 1),
        adam ? slots.get(1) : null,
        (float) optimizer.squareMomentum(),
        (float) (1 - optimizer.squareMomentum()),
        update.rootScale(),
        (float) optimizer.epsilon(),
        parameter,
        update.decay(),
        update.correctedRate());
  }
}
