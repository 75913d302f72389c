package dflow.internal.cpu;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;

/**
 * Keeps finite factors finite in bfloat16. oneDNN rounds the largest float32 values up to infinity,
 * and a product would make NaN of that.
 */
final class Saturation {
  /** bfloat16's largest finite value, which is within 0.4% of float32's. */
  private static final float LARGEST = 0x1.FEp127f;

  private Saturation() {}

  /**
   * Some columns of a matrix, ready to be rounded: a view, unless some must be lowered in a copy.
   * Either way, the result starts at the first of them and has the matrix's stride.
   */
  static Tensor columns(Tensor matrix, int first, int count, Arena spare) {
    Commands.require(0 <= first && 0 <= count && count <= matrix.width() - first, "rounding");
    Tensor view = DnnlProducts.from(matrix, first);
    if (!Native.overflowsBfloat16(view.address(), matrix.rows(), count, matrix.width())) {
      return view;
    }
    Tensor copy = spare.like(view);
    FloatBuffer source = view.block().host();
    FloatBuffer result = copy.block().host();
    for (int start = 0; start < view.size(); start += matrix.width()) {
      for (int at = start; at < start + count; at++) {
        result.put(copy.offset() + at, saturated(source.get(view.offset() + at)));
      }
    }
    return copy;
  }

  private static float saturated(float value) {
    return Float.isFinite(value) ? Math.max(-LARGEST, Math.min(value, LARGEST)) : value;
  }
}
