package dflow.internal.ops;

import dflow.ShapeException;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.List;

/** A row-major array on the host, whose values belong to the caller. */
public record Operand(List<Integer> shape, FloatBuffer values) {
  /** Refuses values that do not fill the shape. */
  public Operand {
    if (size(shape) != values.limit()) {
      throw new ShapeException(
          "The shape %s holds %d values, got %d.", shape, size(shape), values.limit());
    }
  }

  /** The number of values in a shape. */
  public static int size(List<Integer> shape) {
    long size = 1;
    for (int extent : shape) {
      if (extent < 0) {
        throw new ShapeException("A shape has no negative extents, got %s.", shape);
      }
      size = Tensor.checkSize(size * extent);
    }
    return (int) size;
  }
}
