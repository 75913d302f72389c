package dflow.internal.cpu;

import dflow.internal.backend.Tensor;
import org.bytedeco.dnnl.global.dnnl;
import org.bytedeco.javacpp.FloatPointer;

/** Large weight gradients on oneDNN. Each of a workspace's threads takes some of their rows. */
final class Sgemm {
  /** The rows that a product is weighed as having, when its threads are counted. */
  private static final int ROWS = 32;

  private Sgemm() {}

  /** {@code leftᵀ · right} in float32. */
  static void run(Threads threads, Tensor left, Tensor right, Tensor result) {
    OneDnn.load();
    int parts = Math.min(result.rows(), threads.productParts(ROWS, result.size()));
    threads.forEach(
        parts,
        part -> {
          int first = (int) ((long) result.rows() * part / parts);
          int rows = (int) (result.rows() * (part + 1L) / parts) - first;
          OpenMp.with(1, () -> multiply(left, first, right, result.slice(first, rows)));
        });
  }

  private static void multiply(Tensor left, int firstColumn, Tensor right, Tensor result) {
    Handles.check(
        dnnl.dnnl_sgemm(
            (byte) 'T',
            (byte) 'N',
            result.rows(),
            result.width(),
            left.rows(),
            1f,
            new At(left.address() + (long) firstColumn * Float.BYTES),
            left.width(),
            new At(right.address()),
            right.width(),
            0f,
            new At(result.address()),
            result.width()),
        "a matrix product");
  }

  /** A pointer that owns nothing. */
  private static final class At extends FloatPointer {
    At(long target) {
      address = target;
    }
  }
}
