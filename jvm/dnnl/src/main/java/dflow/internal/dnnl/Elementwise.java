package dflow.internal.dnnl;

import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Tensor;
import java.util.Arrays;

/** Arithmetic, sums and dropout on host memory, for tensors whose size changes with every batch. */
final class Elementwise {
  private Elementwise() {}

  static void combine(Arithmetic operation, Tensor left, Tensor right, Tensor result) {
    Tiles tiles = Tiles.mine();
    int width = result.width();
    int tileRows = Math.max(1, Tiles.SIZE / width);
    float[] operand = null;
    for (int row = 0; row < result.rows(); row += tileRows) {
      int rows = Math.min(tileRows, result.rows() - row);
      int count = rows * width;
      float[] values = repeated(tiles, 0, left, row, rows, width);
      if (operand == null || right.rows() > 1) {
        operand = repeated(tiles, 1, right, row, rows, width);
      }
      switch (operation) {
        case ADD -> Vectors.add(values, operand, values, count);
        case SUBTRACT -> Vectors.subtract(values, operand, values, count);
        case MULTIPLY -> Vectors.multiply(values, operand, values, count);
      }
      Tiles.store(values, row * width, count, result);
    }
  }

  /** A tile of rows, with a lone row or column repeated to fill it. */
  private static float[] repeated(
      Tiles tiles, int slot, Tensor source, int start, int rows, int width) {
    if (source.width() == width && source.rows() > 1) {
      return tiles.load(slot, source, start * width, rows * width);
    }
    float[] tile = tiles.blank(slot, rows * width);
    for (int row = 0; row < rows; row++) {
      int from = source.offset() + (source.rows() > 1 ? start + row : 0) * source.width();
      if (source.width() == width) {
        source.block().host().get(from, tile, row * width, width);
      } else {
        Arrays.fill(tile, row * width, (row + 1) * width, source.block().host().get(from));
      }
    }
    return tile;
  }

  static void accumulate(Tensor source, Tensor result) {
    Tiles tiles = Tiles.mine();
    int width = source.width();
    if (source.size() == result.size()) {
      combine(Arithmetic.ADD, result, source, result);
    } else if (result.width() == width) {
      float[] sum = tiles.row(0, result, 0);
      for (int row = 0; row < source.rows(); row++) {
        Vectors.add(sum, tiles.row(1, source, row), sum, width);
      }
      Tiles.storeRow(sum, 0, result);
    } else {
      for (int row = 0; row < source.rows(); row++) {
        int into = result.rows() > 1 ? row : 0;
        float[] sum = tiles.row(0, result, into);
        sum[0] += (float) sum(tiles.row(1, source, row), width);
        Tiles.storeRow(sum, into, result);
      }
    }
  }

  static double sumOfSquares(Tensor source) {
    Tiles tiles = Tiles.mine();
    // Summing by position in the tile vectorises, where one running sum would not.
    int width = Math.min(Tiles.SIZE, source.size());
    float[] sums = tiles.zeros(0, width);
    for (int start = 0; start < source.size(); start += width) {
      int count = Math.min(width, source.size() - start);
      float[] values = tiles.load(1, source, start, count);
      for (int index = 0; index < count; index++) {
        sums[index] += values[index] * values[index];
      }
    }
    double sum = sum(sums, width);
    return Double.isInfinite(sum) ? wideSumOfSquares(source) : sum;
  }

  /** For values whose squares overflow a float, which is when clipping matters most. */
  private static double wideSumOfSquares(Tensor source) {
    double sum = 0;
    for (int index = 0; index < source.size(); index++) {
      double value = source.block().host().get(source.offset() + index);
      sum += value * value;
    }
    return sum;
  }

  static void dropout(Tensor source, Mask mask, Tensor result) {
    Tiles tiles = Tiles.mine();
    int threshold = mask.threshold();
    float scale = 1f / (1f - mask.rate());
    for (int row = 0; row < source.rows(); row++) {
      float[] values = tiles.row(0, source, row);
      int low = (int) mask.keys()[row];
      int high = (int) (mask.keys()[row] >>> 32);
      for (int unit = 0; unit < source.width(); unit++) {
        // 1 if kept and 0 if not, with no branch to mispredict.
        int kept = (threshold - 1 - Mask.draw(low, high, unit)) >>> 31;
        values[unit] *= kept * scale;
      }
      Tiles.storeRow(values, row, result);
    }
  }

  /** oneDNN's loses its small results to cancellation, and can even go below zero. */
  static void softplus(Tensor source, Tensor result) {
    for (int start = 0; start < source.size(); start += Tiles.SIZE) {
      int count = Math.min(Tiles.SIZE, source.size() - start);
      float[] values = Tiles.mine().load(0, source, start, count);
      for (int index = 0; index < count; index++) {
        double value = values[index];
        values[index] = (float) (Math.max(value, 0) + Math.log1p(Math.exp(-Math.abs(value))));
      }
      Tiles.store(values, start, count, result);
    }
  }

  static double sum(float[] values, int count) {
    double sum = 0;
    for (int index = 0; index < count; index++) {
      sum += values[index];
    }
    return sum;
  }
}
