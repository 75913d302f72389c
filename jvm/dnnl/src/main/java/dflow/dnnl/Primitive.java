package dflow.dnnl;

import java.util.Map;

/** A recurrent operation or a reorder, ready to run. Threads that share one take turns. */
public interface Primitive extends AutoCloseable {
  /**
   * Runs to completion. It takes exactly the arguments that it was described with, in those layouts
   * and from its own scope. Memory that it writes cannot also be another argument.
   */
  void execute(Map<Argument, Memory> arguments);

  /** Frees the primitive before the scope does. Closing twice is harmless. */
  @Override
  void close();
}
