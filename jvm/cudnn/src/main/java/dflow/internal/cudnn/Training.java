package dflow.internal.cudnn;

import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import java.util.List;
import java.util.function.DoubleSupplier;

/** Cross entropy, sums and the update, each in one launch. */
record Training(Launcher launcher, Transfers transfers) {
  /** Enough blocks to fill a large GPU, and few enough for the host to add up their sums. */
  private static final int BLOCKS = 1024;

  DoubleSupplier pickClasses(
      Tensor scores, Tensor classes, Tensor weights, float scale, Tensor gradient) {
    int size = scores.size();
    int blocks = Math.min(BLOCKS, (size + 2 * Chunks.THREADS - 1) / (2 * Chunks.THREADS));
    return transfers.sum(
        new Chunks(),
        blocks,
        (table, sums) ->
            launcher.inBlocks(
                "pick_classes",
                blocks,
                Chunks.THREADS,
                size,
                scores.width(),
                scores,
                classes,
                weights,
                scale,
                gradient,
                sums));
  }

  DoubleSupplier total(List<Tensor> sources, boolean squares) {
    int chunkSize = Chunks.sizeFor(sources.stream().mapToLong(Tensor::size).sum(), BLOCKS);
    Chunks chunks = new Chunks();
    sources.forEach(source -> chunks.add(source.size(), chunkSize, source.address()));
    int blocks = chunks.count();
    return transfers.sum(
        chunks,
        blocks,
        (table, sums) ->
            launcher.inBlocks("total", blocks, Chunks.THREADS, table, squares ? 1 : 0, sums));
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
