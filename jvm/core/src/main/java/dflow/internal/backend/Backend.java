package dflow.internal.backend;

import java.util.List;

/** One device, opened for one scope. It is safe to share between threads. */
public interface Backend extends AutoCloseable {
  /** Opens backends for one kind of device. Found by {@link java.util.ServiceLoader}. */
  interface Provider {
    /** The name that users give as {@code device}. */
    String device();

    /** A backend whose calls each use up to {@code threads} threads. */
    Backend open(int threads, Precision precision);
  }

  /** The library, its version and the hardware it found. */
  String describe();

  /** Whether its precision gives gradients. */
  default boolean trains() {
    return true;
  }

  /** Room for {@code size} floats. */
  Block allocate(int size);

  /** Room for floats that are reached by address alone, and so may be more than a tensor holds. */
  default Block allocateOpaque(long size) {
    return allocate(Tensor.checkSize(size));
  }

  /** The operations, with private scratch space for one caller at a time. */
  Kernels openKernels();

  /** Into how many shards of rows a call is cut, to run side by side: at most one for each row. */
  int shards(Load load);

  /**
   * Prepares a cell's weights. That should cost little until they are used.
   *
   * @param parameters in the order of {@link Cell#parameters}; they outlive the result
   */
  CellWeights prepare(Cell cell, List<Tensor> parameters);

  /** Prepares a matrix, which outlives the result. That should cost little until it is used. */
  Matrix prepare(Tensor weights);

  @Override
  void close();
}
