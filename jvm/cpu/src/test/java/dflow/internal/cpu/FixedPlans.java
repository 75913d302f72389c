package dflow.internal.cpu;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.NativeLibraries;
import dflow.internal.backend.Precision;
import dflow.internal.engine.Device;

/** The same choices whatever the sizes, so that Python's tests take every path with small cases. */
public final class FixedPlans extends Plans {
  private final boolean fuses;
  private final int shards;
  private final int parts;

  private FixedPlans(boolean fuses, int shards, int parts) {
    this.fuses = fuses;
    this.shards = shards;
    this.parts = parts;
  }

  /** A CPU device that makes these choices. It takes bfloat16 on any CPU. */
  public static Device open(int threads, String precision, boolean fuses, int shards, int parts) {
    NativeLibraries.prepare();
    Plans plans = new FixedPlans(fuses, shards, parts);
    return new Device(new CpuBackend(threads, Precision.named(precision), plans));
  }

  @Override
  protected boolean fuses(Cell cell) {
    return fuses;
  }

  @Override
  protected int shards(Load load, int threads) {
    return Math.min(shards, load.rows());
  }

  @Override
  protected boolean sideBySide(Cell cell, int tokens, boolean threadsHalve) {
    return parts > 1;
  }

  @Override
  protected int parts(long worthwhile, int threads) {
    return parts;
  }
}
