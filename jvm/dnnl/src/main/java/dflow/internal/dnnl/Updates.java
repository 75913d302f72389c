package dflow.internal.dnnl;

import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import java.util.List;

/** The optimizers' arithmetic, which is PyTorch's, on host memory. */
final class Updates {
  /** Flushes as {@link Vectors#flushed} does, but as low as can be, since a root is taken later. */
  private static final float TINY_SQUARE = 0x1p-101f;

  private Updates() {}

  static void run(Optimizer.Update update, Tensor gradient, List<Tensor> slots, Tensor parameter) {
    Tiles tiles = Tiles.mine();
    Optimizer optimizer = update.optimizer();
    boolean adam = optimizer.kind() == Optimizer.Kind.ADAM;
    float clip = (float) update.gradientScale();
    float keep = update.decay();
    float rate = update.correctedRate();
    float rootScale = update.rootScale();
    for (int start = 0; start < parameter.size(); start += Tiles.SIZE) {
      int count = Math.min(Tiles.SIZE, parameter.size() - start);
      float[] values = tiles.load(0, parameter, start, count);
      float[] slopes = tiles.load(1, gradient, start, count);
      float[] means = tiles.load(2, slots.get(0), start, count);
      if (adam) {
        float[] squares = tiles.load(3, slots.get(1), start, count);
        average(means, optimizer.momentum(), slopes, (1 - optimizer.momentum()) * clip, count);
        averageSquares(squares, optimizer.squareMomentum(), slopes, clip, count);
        divide(means, squares, rootScale, (float) optimizer.epsilon(), slopes, count);
        average(values, keep, slopes, -rate, count);
        Tiles.store(squares, start, count, slots.get(1));
      } else {
        average(means, optimizer.momentum(), slopes, clip, count);
        average(values, keep, means, -rate, count);
      }
      Tiles.store(means, start, count, slots.get(0));
      Tiles.store(values, start, count, parameter);
    }
  }

  // Each loop stands alone because the JIT vectorises only small ones.

  private static void average(
      float[] old, double oldShare, float[] fresh, double freshShare, int count) {
    float keep = (float) oldShare;
    float take = (float) freshShare;
    for (int index = 0; index < count; index++) {
      old[index] = Vectors.flushed(keep * old[index] + take * fresh[index]);
    }
  }

  private static void averageSquares(
      float[] squares, double momentum, float[] slopes, float clip, int count) {
    float keep = (float) momentum;
    float take = (float) ((1 - momentum) * clip * clip);
    for (int index = 0; index < count; index++) {
      float square = keep * squares[index] + take * slopes[index] * slopes[index];
      squares[index] = square + TINY_SQUARE - TINY_SQUARE;
    }
  }

  private static void divide(
      float[] means, float[] squares, float rootScale, float epsilon, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = means[index] / ((float) Math.sqrt(squares[index]) * rootScale + epsilon);
    }
  }
}
