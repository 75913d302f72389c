package dflow.internal.backend;

/** One cell's parameters, prepared for {@link Kernels#recur}. */
public interface CellWeights extends Prepared {
  /** The cell that these weights belong to. */
  Cell cell();
}
