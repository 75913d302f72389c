package dflow.internal.dnnl;

import com.sun.jna.Function;
import com.sun.jna.Platform;
import dflow.internal.backend.Block;

/** Asks Linux to back large blocks with huge pages: every step strides through all the weights. */
final class HugePages {
  private static final long SMALLEST_BYTES = 4 << 20;
  private static final int MADV_HUGEPAGE = 14;
  private static final Function ADVISE =
      Platform.isLinux() ? Function.getFunction(Platform.C_LIBRARY_NAME, "madvise") : null;

  private HugePages() {}

  /** The block, which works the same whether or not the kernel agrees. */
  static Block advise(Block block) {
    long bytes = (long) block.size() * Float.BYTES;
    if (ADVISE != null && bytes >= SMALLEST_BYTES) {
      ADVISE.invokeInt(new Object[] {block.address(), bytes, MADV_HUGEPAGE});
    }
    return block;
  }
}
