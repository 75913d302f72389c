package dflow.internal.backend;

import java.util.List;

/** One device, opened for one scope. It is safe to share between threads. */
public interface Backend extends AutoCloseable {
  /** Opens backends for one kind of device. Found by {@link java.util.ServiceLoader}. */
  interface Provider {
    /** The name that users give as {@code device}. */
    String device();

    /** A backend whose calls each use up to {@code threads} threads. */
    Backend open(int threads);
  }

  /** The library, its version and the hardware it found. */
  String describe();

  /** Room for {@code size} floats. */
  Block allocate(int size);

  /** The operations, with private scratch space for one caller at a time. */
  Kernels openKernels();

  /**
   * A cell's weights in whatever layouts this backend likes.
   *
   * @param parameters in the order of {@link Cell#parameters}; they outlive the result
   */
  CellWeights prepare(Cell cell, List<Tensor> parameters);

  @Override
  void close();
}
