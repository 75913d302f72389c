package dflow.internal.backend;

/** A backend's own copy of some parameters, in whatever layout it likes. Calls share it. */
public interface Prepared extends AutoCloseable {
  /** Catches up with parameters that have changed. No other call may be running. */
  void refresh(Kernels kernels);

  @Override
  void close();
}
