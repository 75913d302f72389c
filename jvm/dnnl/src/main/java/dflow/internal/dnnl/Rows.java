package dflow.internal.dnnl;

import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;

/** Copying, gathering and grouping of rows in host memory, which oneDNN has no primitives for. */
final class Rows {
  private static final float[] ZEROS = new float[Tiles.SIZE];

  private Rows() {}

  static void clear(Tensor result) {
    for (int start = 0; start < result.size(); start += ZEROS.length) {
      Tiles.store(ZEROS, start, Math.min(ZEROS.length, result.size() - start), result);
    }
  }

  /** Overwrites the result's leading values. */
  static void copy(Tensor source, Tensor result) {
    move(source, 0, source.size(), 0, result);
  }

  static void copyColumns(
      Tensor source, int sourceStart, int count, int resultStart, Tensor result) {
    if (count == source.width() && count == result.width()) {
      copy(source, result);
      return;
    }
    for (int row = 0; row < source.rows(); row++) {
      move(
          source,
          row * source.width() + sourceStart,
          count,
          row * result.width() + resultStart,
          result);
    }
  }

  static void gather(Tensor source, int[] index, Tensor result) {
    int width = source.width();
    for (int row = 0; row < index.length; row++) {
      if (index[row] < 0) {
        clear(result.slice(row, 1));
      } else {
        move(source, index[row] * width, width, row * width, result);
      }
    }
  }

  static void scatter(Tensor source, int[] index, Tensor result) {
    Tiles tiles = Tiles.mine();
    for (int row = 0; row < index.length; row++) {
      if (index[row] >= 0) {
        float[] sum = tiles.row(0, result, index[row]);
        Vectors.add(sum, tiles.row(1, source, row), sum, source.width());
        Tiles.storeRow(sum, index[row], result);
      }
    }
  }

  static void maximum(Tensor source, int[] index, Tensor result) {
    Tiles tiles = Tiles.mine();
    clear(result);
    boolean[] seen = new boolean[result.rows()];
    for (int row = 0; row < index.length; row++) {
      float[] values = tiles.row(0, source, row);
      if (seen[index[row]]) {
        float[] best = tiles.row(1, result, index[row]);
        for (int column = 0; column < source.width(); column++) {
          values[column] = Math.max(values[column], best[column]);
        }
      }
      seen[index[row]] = true;
      Tiles.storeRow(values, index[row], result);
    }
  }

  static void maximumBackward(
      Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result) {
    Tiles tiles = Tiles.mine();
    int width = source.width();
    boolean[] claimed = new boolean[output.size()];
    for (int row = 0; row < index.length; row++) {
      float[] values = tiles.row(0, source, row);
      float[] best = tiles.row(1, output, index[row]);
      float[] share = tiles.row(2, gradient, index[row]);
      for (int column = 0, at = index[row] * width; column < width; column++, at++) {
        boolean wins = !claimed[at] && values[column] == best[column];
        claimed[at] |= wins;
        share[column] = wins ? share[column] : 0f;
      }
      Tiles.storeRow(share, row, result);
    }
  }

  private static void move(Tensor source, int from, int count, int to, Tensor result) {
    FloatBuffer host = source.block().host();
    if (count == 1) {
      result.block().host().put(result.offset() + to, host.get(source.offset() + from));
    } else {
      result.block().host().put(result.offset() + to, host, source.offset() + from, count);
    }
  }
}
