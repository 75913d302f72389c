package dflow.internal.dnnl;

import dflow.internal.backend.Tensor;

/** Layer normalisation without its scale and shift, on host memory. */
final class Normalization {
  private Normalization() {}

  static void forward(Tensor source, float epsilon, Tensor result) {
    Tiles tiles = Tiles.mine();
    for (int row = 0; row < source.rows(); row++) {
      float[] values = tiles.row(0, source, row);
      normalize(values, source.width(), epsilon);
      Tiles.storeRow(values, row, result);
    }
  }

  static void backward(Tensor source, float epsilon, Tensor gradient, Tensor result) {
    Tiles tiles = Tiles.mine();
    int width = source.width();
    for (int row = 0; row < source.rows(); row++) {
      float[] normal = tiles.row(0, source, row);
      float scale = normalize(normal, width, epsilon);
      float[] slope = tiles.row(1, gradient, row);
      float mean = (float) (Elementwise.sum(slope, width) / width);
      float along = (float) (dot(slope, normal, width) / width);
      for (int column = 0; column < width; column++) {
        slope[column] = (slope[column] - mean - normal[column] * along) * scale;
      }
      Tiles.storeRow(slope, row, result);
    }
  }

  /** Normalises in place, and returns one over the deviation. */
  private static float normalize(float[] values, int width, float epsilon) {
    float mean = (float) (Elementwise.sum(values, width) / width);
    for (int column = 0; column < width; column++) {
      values[column] -= mean;
    }
    float scale = (float) (1 / Math.sqrt(dot(values, values, width) / width + epsilon));
    for (int column = 0; column < width; column++) {
      values[column] *= scale;
    }
    return scale;
  }

  private static double dot(float[] left, float[] right, int count) {
    double sum = 0;
    for (int index = 0; index < count; index++) {
      sum += (double) left[index] * right[index];
    }
    return sum;
  }
}
