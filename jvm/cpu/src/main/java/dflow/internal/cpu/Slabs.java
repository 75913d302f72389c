package dflow.internal.cpu;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Prepared;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.onednn.Layout;
import java.util.ArrayList;
import java.util.List;

/**
 * A matrix in oneDNN's blocked layout, cut by its outputs so that threads can each take a slab. It
 * is made when it is first needed.
 */
final class Slabs implements Prepared {
  /** Slabs start at multiples of this many outputs, which is the width of oneDNN's blocks. */
  private static final int GRAIN = 64;

  /** The fewest weights that are worth a thread of their own. */
  private static final int SMALLEST = 1 << 16;

  /** Some outputs' weights, and the reorder that fills them from the matrix. */
  record Slab(int first, int outputs, Reorder reorder, Tensor tensor) {
    void fill(Primitives primitives, Tensor matrix, boolean backward) {
      primitives.spare.reset();
      Tensor weights =
          backward
              ? Saturation.columns(matrix, first, outputs, primitives.spare)
              : Saturation.columns(
                  matrix.slice(first, outputs), 0, matrix.width(), primitives.spare);
      primitives.run(reorder, weights, tensor);
    }
  }

  private final DnnlBackend backend;
  private final Tensor matrix;
  private final boolean backward;
  private final Arena arena;
  private volatile List<Slab> slabs;

  Slabs(DnnlBackend backend, Tensor matrix, boolean backward) {
    this.backend = backend;
    this.matrix = matrix;
    this.backward = backward;
    arena = new Arena(backend);
  }

  List<Slab> get(DnnlProducts products) {
    return slabs == null ? make(products) : slabs;
  }

  private synchronized List<Slab> make(DnnlProducts products) {
    if (slabs == null) {
      int inputs = backward ? matrix.rows() : matrix.width();
      int outputs = matrix.size() / inputs;
      long grains = (outputs + GRAIN - 1) / GRAIN;
      long count =
          Math.max(1, Math.min(Math.min(backend.threads(), grains), matrix.size() / SMALLEST));
      List<Slab> made = new ArrayList<>();
      for (int number = 0; number < count; number++) {
        int first = (int) (grains * number / count) * GRAIN;
        int size = (int) Math.min(outputs, grains * (number + 1) / count * GRAIN) - first;
        Layout plain = Layout.strided(inputs, size, backward ? outputs : 1, backward ? 1 : inputs);
        Reorder reorder = new Reorder(plain, products.blockedLayout(inputs, size));
        made.add(new Slab(first, size, reorder, arena.allocate(reorder.to().size(), 1)));
      }
      fill(products, made);
      slabs = made;
    }
    return slabs;
  }

  private void fill(DnnlProducts products, List<Slab> all) {
    products.forEach(
        all.size(), (primitives, number) -> all.get(number).fill(primitives, matrix, backward));
  }

  @Override
  public void refresh(Kernels kernels) {
    if (slabs != null) {
      fill(((DnnlKernels) kernels).library, slabs);
    }
  }

  @Override
  public void close() {
    arena.close();
  }
}
