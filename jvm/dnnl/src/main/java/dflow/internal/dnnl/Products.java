package dflow.internal.dnnl;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Tensor;
import org.bytedeco.dnnl.global.dnnl;
import org.bytedeco.javacpp.FloatPointer;

/**
 * One lane's matrix products. oneDNN's matmul primitive is the faster, but is made for one shape,
 * which costs a millisecond. Its sgemm takes any shape at once, and has the better single-row loop.
 */
final class Products implements AutoCloseable {
  // Below this many multiplications, or weights to read, a second core costs more than it saves.
  private static final int SHARED_PRODUCTS = 1 << 20;
  private static final int SHARED_WEIGHTS = 1 << 17;

  /** Rows go in blocks of few sizes: up to this many as they come, and more in multiples of it. */
  private static final int FEW_ROWS = 32;

  private static final int MOST_ROWS = 512;

  /** sgemm runs at half speed down columns whose stride is a multiple of this. */
  private static final int CLASHING_STRIDE = 256;

  private final Primitives primitives;
  private final OpenMp threads;
  private final int type;
  private final Arena narrowed;

  Products(Primitives primitives, OpenMp threads, Precision precision, Arena spare) {
    this.primitives = primitives;
    this.threads = threads;
    type = precision == Precision.BFLOAT16 ? dnnl.dnnl_bf16 : dnnl.dnnl_f32;
    narrowed = spare;
  }

  /** The product of any two tensors. */
  void multiply(
      Tensor left, boolean transposeLeft, Tensor right, boolean transposeRight, Tensor result) {
    boolean shared = threads.helps((long) left.size() * result.width() >= SHARED_PRODUCTS);
    threads.share(shared);
    boolean inBlocks = type != dnnl.dnnl_f32 || left.width() % CLASHING_STRIDE == 0;
    // Each block reads and writes the whole result, so a large one needs deep blocks.
    int depth = result.size() <= 1 << 18 ? 128 : 256;
    if (!transposeLeft || transposeRight || !inBlocks || left.rows() < depth) {
      sgemm(left, transposeLeft, right, transposeRight, false, result);
      return;
    }
    int odd = left.rows() % depth;
    if (odd == 0) {
      Rows.clear(result);
    } else {
      sgemm(left.slice(0, odd), true, right.slice(0, odd), false, false, result);
    }
    Recipe recipe = new OuterProducts(depth, result.rows(), result.width(), type, shared);
    for (int start = odd; start < left.rows(); start += depth) {
      narrowed.reset();
      primitives.run(
          recipe, narrow(left.slice(start, depth)), narrow(right.slice(start, depth)), result);
    }
  }

  /** The product with a prepared matrix, or backward with its transpose. */
  void project(
      Tensor source,
      DnnlMatrix matrix,
      boolean backward,
      Tensor bias,
      boolean adds,
      Tensor result) {
    int size = matrix.tensor().size();
    if (source.rows() == 1 && type == dnnl.dnnl_f32) {
      threads.share(size >= SHARED_WEIGHTS);
      sgemm(source, false, matrix.tensor(), !backward, adds, result);
      if (bias != null) {
        Elementwise.combine(Arithmetic.ADD, result, bias, result);
      }
      return;
    }
    DnnlMatrix.Packed weights = matrix.packed(this, backward);
    Layout layout = weights.reorder().to();
    for (int start = 0, rows; start < source.rows(); start += rows) {
      rows = Math.min(source.rows() - start, MOST_ROWS);
      rows = rows <= FEW_ROWS ? rows : rows - rows % FEW_ROWS;
      boolean shared =
          threads.helps(size >= SHARED_WEIGHTS || (long) rows * size >= SHARED_PRODUCTS);
      threads.share(shared);
      narrowed.reset();
      primitives.run(
          new Matmul(
              rows, source.width(), result.width(), type, layout, bias != null, adds, shared),
          narrow(source.slice(start, rows)),
          weights.tensor(),
          bias,
          result.slice(start, rows));
    }
  }

  private void sgemm(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      boolean adds,
      Tensor result) {
    long start = primitives.clock();
    Handles.check(
        dnnl.dnnl_sgemm(
            (byte) (transposeLeft ? 'T' : 'N'),
            (byte) (transposeRight ? 'T' : 'N'),
            result.rows(),
            result.width(),
            transposeLeft ? left.rows() : left.width(),
            1f,
            new At(left),
            left.width(),
            new At(right),
            right.width(),
            adds ? 1f : 0f,
            new At(result),
            result.width()),
        "a matrix product");
    primitives.report("matmul", "sgemm", transposeRight ? "ba" : "ab", start);
  }

  /** A factor in the type that products take. */
  private Tensor narrow(Tensor source) {
    if (type == dnnl.dnnl_f32) {
      return source;
    }
    Tensor result = narrowed.allocate((source.size() + 1) / 2, 1);
    primitives.run(new Narrow(source.size()), source, result);
    return result;
  }

  /** The reorder to one blocked layout, which then serves any number of rows. */
  Reorder packing(Tensor matrix, boolean backward) {
    int inputs = backward ? matrix.rows() : matrix.width();
    int outputs = matrix.size() / inputs;
    try (Descriptors make = new Descriptors()) {
      Layout plain =
          new Layout(make.tagged(backward ? dnnl.dnnl_ab : dnnl.dnnl_ba, inputs, outputs));
      // On AVX2 this one measures up to a tenth faster than oneDNN's own choice.
      if (Cpu.hasOnlyAvx2() && outputs >= 32) {
        return new Reorder(plain, new Layout(make.tagged(dnnl.dnnl_BA16a32b, inputs, outputs)));
      }
      threads.share(false);
      Matmul typical = new Matmul(FEW_ROWS, inputs, outputs, type, null, false, false, false);
      return new Reorder(plain, primitives.layout(typical, Matmul.WEIGHTS));
    }
  }

  void pack(Tensor matrix, DnnlMatrix.Packed copy) {
    threads.share(matrix.size() >= SHARED_WEIGHTS);
    primitives.run(copy.reorder(), matrix, copy.tensor());
  }

  @Override
  public void close() {
    narrowed.close();
  }

  /** A pointer to a tensor, which owns nothing. */
  private static final class At extends FloatPointer {
    At(Tensor tensor) {
      address = tensor.address();
    }
  }
}
