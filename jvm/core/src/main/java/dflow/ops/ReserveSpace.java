package dflow.ops;

import dflow.internal.ops.Reserve;

/** What {@link CudnnRnn#forward} keeps for any number of backward passes. Its scope owns it. */
public final class ReserveSpace implements AutoCloseable {
  final Reserve reserve;

  ReserveSpace(Reserve reserve) {
    this.reserve = reserve;
  }

  /** Frees the memory before the scope does. Closing twice is harmless. */
  @Override
  public void close() {
    reserve.close();
  }
}
