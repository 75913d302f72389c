package dflow.internal.backend;

/** A matrix of weights, prepared for {@link Kernels#project}. */
public interface Matrix extends Prepared {
  /** The weights, with one row for each output. */
  Tensor tensor();
}
