package dflow.internal.backend;

/** A backend's own copies of one cell's parameters, shared by every call. */
public interface CellWeights extends AutoCloseable {
  /** The cell that these weights belong to. */
  Cell cell();

  /** Says that the parameters have changed. No call may be running. */
  void invalidate();

  @Override
  void close();
}
