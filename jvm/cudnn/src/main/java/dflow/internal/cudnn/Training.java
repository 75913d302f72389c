package dflow.internal.cudnn;

import dflow.internal.backend.Loss;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleSupplier;

/** The losses, the gradient's norm and the update, each in one launch. */
record Training(Launcher launcher, Transfers transfers) {
  /** Enough blocks to fill a large GPU, and few enough for the host to add up their sums. */
  private static final int BLOCKS = 1024;

  DoubleSupplier loss(
      Loss loss, Tensor scores, Tensor targets, Tensor weights, float scale, Tensor gradient) {
    int size = scores.size();
    int spread = scores.width() / loss.targetWidth(scores.width());
    long levels = loss.kind() == Loss.Kind.QUANTILE ? levels(loss, spread) : 0;
    int blocks = Math.min(BLOCKS, (size + 2 * Chunks.THREADS - 1) / (2 * Chunks.THREADS));
    return transfers.sum(
        new Chunks(),
        blocks,
        (table, sums) ->
            launcher.inBlocks(
                "loss",
                blocks,
                Chunks.THREADS,
                size,
                spread,
                loss.kind(),
                levels,
                scores,
                targets,
                weights,
                scale,
                gradient,
                sums));
  }

  private long levels(Loss loss, int count) {
    int[] bits = new int[count];
    Arrays.setAll(bits, level -> Float.floatToRawIntBits(loss.levels()[level]));
    return transfers.table(bits);
  }

  DoubleSupplier sumOfSquares(List<Tensor> sources) {
    int chunkSize = Chunks.sizeFor(sources.stream().mapToLong(Tensor::size).sum(), BLOCKS);
    Chunks chunks = new Chunks();
    sources.forEach(source -> chunks.add(source.size(), chunkSize, source.address()));
    int blocks = chunks.count();
    return transfers.sum(
        chunks,
        blocks,
        (table, sums) -> launcher.inBlocks("sum_of_squares", blocks, Chunks.THREADS, table, sums));
  }

  void update(Optimizer.Update update, List<Optimizer.Variable> variables) {
    Optimizer optimizer = update.optimizer();
    boolean adam = optimizer.kind() == Optimizer.Kind.ADAM;
    long values = variables.stream().mapToLong(each -> each.parameter().size()).sum();
    Chunks chunks = new Chunks();
    for (Optimizer.Variable variable : variables) {
      chunks.add(
          variable.parameter().size(),
          Chunks.sizeFor(values, BLOCKS),
          variable.parameter().address(),
          variable.gradient().address(),
          variable.slots().get(0).address(),
          adam ? variable.slots().get(1).address() : 0);
    }
    launcher.inBlocks(
        "update",
        chunks.count(),
        Chunks.THREADS,
        transfers.stage(chunks),
        (float) update.gradientScale(),
        (float) optimizer.momentum(),
        (float) (adam ? 1 - optimizer.momentum() : 1),
        (float) optimizer.squareMomentum(),
        (float) (1 - optimizer.squareMomentum()),
        update.rootScale(),
        (float) optimizer.epsilon(),
        update.decay(),
        update.correctedRate());
  }
}
