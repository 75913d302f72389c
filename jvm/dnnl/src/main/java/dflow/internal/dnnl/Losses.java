package dflow.internal.dnnl;

import dflow.ShapeException;
import dflow.internal.backend.Loss;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.Arrays;

/** Each loss and its gradient in one pass over host memory. */
final class Losses {
  private Losses() {}

  static double run(
      Loss loss, Tensor scores, Tensor targets, Tensor weights, float scale, Tensor gradient) {
    Tiles tiles = Tiles.mine();
    if (loss.kind() == Loss.Kind.CROSS_ENTROPY) {
      return pickClasses(scores, targets, weights, scale, gradient);
    }
    int spread = loss.kind() == Loss.Kind.QUANTILE ? loss.levels().length : 1;
    int tileSize = Math.max(1, Tiles.SIZE / spread) * spread;
    double total = 0;
    for (int start = 0; start < scores.size(); start += tileSize) {
      int count = Math.min(tileSize, scores.size() - start);
      float[] slopes = tiles.load(0, scores, start, count);
      float[] costs = beside(tiles, 1, targets, start, count, spread);
      evaluate(loss, slopes, costs, count);
      if (weights != null) {
        float[] weight = beside(tiles, 2, weights, start, count, spread);
        Vectors.multiply(slopes, weight, slopes, count);
        Vectors.multiply(costs, weight, costs, count);
      }
      for (int index = 0; index < count; index++) {
        slopes[index] *= scale;
      }
      Tiles.store(slopes, start, count, gradient);
      total += Elementwise.sum(costs, count);
    }
    return total;
  }

  /** A tile with each target's value once for each of its {@code spread} scores. */
  private static float[] beside(
      Tiles tiles, int slot, Tensor source, int start, int count, int spread) {
    tiles.blank(slot, count);
    float[] tile = tiles.load(slot, source, start / spread, count / spread);
    for (int index = count / spread - 1; spread > 1 && index >= 0; index--) {
      Arrays.fill(tile, index * spread, (index + 1) * spread, tile[index]);
    }
    return tile;
  }

  /** Replaces each score by the loss's slope there, and each target by the loss. */
  private static void evaluate(Loss loss, float[] scores, float[] targets, int count) {
    switch (loss.kind()) {
      case MSE -> {
        for (int index = 0; index < count; index++) {
          float error = scores[index] - targets[index];
          scores[index] = 2 * error;
          targets[index] = error * error;
        }
      }
      case MAE -> {
        for (int index = 0; index < count; index++) {
          float error = scores[index] - targets[index];
          scores[index] = Math.signum(error);
          targets[index] = Math.abs(error);
        }
      }
      case HUBER -> {
        for (int index = 0; index < count; index++) {
          float error = scores[index] - targets[index];
          float clipped = Math.max(-1f, Math.min(1f, error));
          scores[index] = clipped;
          targets[index] = clipped * (error - 0.5f * clipped);
        }
      }
      case BINARY_CROSS_ENTROPY -> {
        for (int index = 0; index < count; index++) {
          double score = scores[index];
          double target = targets[index];
          double tail = Math.exp(-Math.abs(score));
          scores[index] = (float) ((score >= 0 ? 1 : tail) / (1 + tail) - target);
          targets[index] = (float) (Math.max(score, 0) - score * target + Math.log1p(tail));
        }
      }
      case QUANTILE -> {
        float[] levels = loss.levels();
        for (int index = 0; index < count; index++) {
          float error = scores[index] - targets[index];
          float slope = ((error > 0 ? 1 : 0) - levels[index % levels.length]) / levels.length;
          scores[index] = slope;
          targets[index] = slope * error;
        }
      }
      case CROSS_ENTROPY -> throw new IllegalArgumentException("Cross entropy works on rows.");
    }
  }

  private static double pickClasses(
      Tensor logProbabilities, Tensor classes, Tensor weights, float scale, Tensor gradient) {
    Rows.clear(gradient);
    int width = logProbabilities.width();
    FloatBuffer slopes = gradient.block().host();
    double total = 0;
    for (int row = 0; row < classes.rows(); row++) {
      float weight = weights == null ? 1f : valueAt(weights, row);
      if (weight != 0) {
        int label = (int) valueAt(classes, row);
        if (label < 0 || label >= width) {
          throw new ShapeException("Expected class ids from 0 to %d, got %d.", width - 1, label);
        }
        total -= (double) weight * valueAt(logProbabilities, row * width + label);
        slopes.put(gradient.offset() + row * width + label, -weight * scale);
      }
    }
    return total;
  }

  private static float valueAt(Tensor tensor, int index) {
    return tensor.block().host().get(tensor.offset() + index);
  }
}
