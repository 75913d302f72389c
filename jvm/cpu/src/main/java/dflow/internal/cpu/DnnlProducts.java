package dflow.internal.cpu;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.onednn.Handles;
import dflow.internal.cpu.onednn.Layout;
import dflow.internal.cpu.onednn.Recipe;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ObjIntConsumer;
import org.bytedeco.dnnl.global.dnnl;
import org.bytedeco.javacpp.FloatPointer;

/**
 * One workspace's products on oneDNN: all those in bfloat16, and the large weight gradients in
 * float32. Each primitive runs on one thread, and the workspace's threads each take some of the
 * rows or of the columns.
 */
final class DnnlProducts implements AutoCloseable {
  /**
   * Creating a primitive costs a millisecond, so rows go in blocks of few sizes: up to this many as
   * they come, and more in multiples of it.
   */
  private static final int FEW_ROWS = 32;

  private static final int MOST_ROWS = 512;

  /** The tokens in one block of a weight's gradient. */
  static final int DEPTH = 256;

  private final DnnlBackend backend;
  private final Threads threads;

  /** One for each task that has run beside others. */
  private final List<Primitives> tasks = new ArrayList<>();

  private Kernels.Listener listener;

  DnnlProducts(DnnlBackend backend, Threads threads) {
    this.backend = backend;
    this.threads = threads;
  }

  /** The rest of a tensor, from one of its values on. */
  static Tensor from(Tensor tensor, int start) {
    return new Tensor(tensor.block(), tensor.offset() + start, 1, tensor.size() - start);
  }

  void listen(Kernels.Listener next) {
    listener = next;
  }

  /** Runs numbered tasks, side by side if there are threads for that. */
  void forEach(int count, ObjIntConsumer<Primitives> task) {
    // A listener hears from one thread.
    int parts = listener == null ? Math.min(count, threads.available()) : 1;
    while (tasks.size() < parts) {
      tasks.add(new Primitives(backend, backend.engine()));
    }
    threads.forEach(
        parts,
        part ->
            OpenMp.alone(
                () -> {
                  tasks.get(part).listen(listener);
                  for (int number = part; number < count; number += parts) {
                    task.accept(tasks.get(part), number);
                  }
                }));
  }

  /** The layout of weights that oneDNN likes best. It then serves any number of rows. */
  Layout blockedLayout(int inputs, int outputs) {
    Layout[] chosen = new Layout[1];
    Matmul typical = new Matmul(FEW_ROWS, inputs, outputs, outputs, null, false, false);
    forEach(1, (primitives, number) -> chosen[0] = primitives.layout(typical, Matmul.WEIGHTS));
    return chosen[0];
  }

  /** The product with a prepared matrix. */
  void project(Tensor source, Slabs matrix, Tensor bias, boolean adds, Tensor result) {
    List<Slabs.Slab> slabs = matrix.get(this);
    int cuts =
        Math.max(1, Math.min(threads.available() / slabs.size(), source.rows() / MOST_ROWS * 2));
    int each = (source.rows() + cuts * FEW_ROWS - 1) / (cuts * FEW_ROWS) * FEW_ROWS;
    forEach(
        cuts * slabs.size(),
        (primitives, number) -> {
          Slabs.Slab slab = slabs.get(number % slabs.size());
          int first = number / slabs.size() * each;
          int end = Math.min(source.rows(), first + each);
          for (int start = first, rows; start < end; start += rows) {
            rows = Math.min(end - start, MOST_ROWS);
            rows = rows <= FEW_ROWS ? rows : rows - rows % FEW_ROWS;
            primitives.spare.reset();
            primitives.run(
                new Matmul(
                    rows,
                    source.width(),
                    slab.outputs(),
                    result.width(),
                    slab.reorder().to(),
                    bias != null,
                    adds),
                narrow(primitives, source.slice(start, rows), 0, source.width()),
                slab.tensor(),
                bias == null ? null : from(bias, slab.first()),
                from(result.slice(start, rows), slab.first()));
          }
        });
  }

  /** {@code leftᵀ · right} in float32. */
  void sgemm(Tensor left, Tensor right, Tensor result) {
    forEachPart(
        result,
        (primitives, first, rows) ->
            Handles.check(
                dnnl.dnnl_sgemm(
                    (byte) 'T',
                    (byte) 'N',
                    rows,
                    result.width(),
                    left.rows(),
                    1f,
                    new At(from(left, first)),
                    left.width(),
                    new At(right),
                    right.width(),
                    0f,
                    new At(result.slice(first, rows)),
                    result.width()),
                "a matrix product"));
  }

  /** Adds {@code leftᵀ · right} to the result. The rows of both are a multiple of DEPTH. */
  void addOuterProducts(Tensor left, Tensor right, Tensor result) {
    forEachPart(
        result,
        (primitives, first, rows) -> {
          Recipe recipe = new OuterProducts(DEPTH, rows, result.width());
          for (int start = 0; start < left.rows(); start += DEPTH) {
            primitives.spare.reset();
            primitives.run(
                recipe,
                narrow(primitives, left.slice(start, DEPTH), first, rows),
                narrow(primitives, right.slice(start, DEPTH), 0, right.width()),
                result.slice(first, rows));
          }
        });
  }

  private interface Part {
    void run(Primitives primitives, int firstRow, int rows);
  }

  /** Shares the rows of a weight's gradient among the threads. */
  private void forEachPart(Tensor result, Part task) {
    int parts = Math.min(result.rows(), threads.productParts(FEW_ROWS, result.size()));
    forEach(
        parts,
        (primitives, part) -> {
          int first = (int) ((long) result.rows() * part / parts);
          task.run(primitives, first, (int) (result.rows() * (part + 1L) / parts) - first);
        });
  }

  /** Some columns, as a dense bfloat16 matrix. */
  static Tensor narrow(Primitives primitives, Tensor source, int first, int columns) {
    Tensor result = primitives.spare.allocate(source.rows(), (columns + 1) / 2);
    Tensor finite = Saturation.columns(source, first, columns, primitives.spare);
    primitives.run(new Narrow(source.rows(), columns, source.width()), finite, result);
    return result;
  }

  @Override
  public void close() {
    tasks.forEach(Primitives::close);
  }

  /** A pointer to a tensor, which owns nothing. */
  private static final class At extends FloatPointer {
    At(Tensor tensor) {
      address = tensor.address();
    }
  }
}
