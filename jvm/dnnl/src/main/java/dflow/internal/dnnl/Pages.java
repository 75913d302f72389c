package dflow.internal.dnnl;

import com.sun.jna.Function;
import com.sun.jna.Platform;
import dflow.internal.backend.Block;

/** Advice to Linux about memory pages. Nothing depends on its being taken. */
final class Pages {
  private static final long HUGE_FROM_BYTES = 4 << 20;
  private static final int MADV_HUGEPAGE = 14;
  private static final Function ADVISE = find("madvise");
  private static final Function TRIM = find("malloc_trim");

  private Pages() {}

  private static Function find(String name) {
    return Platform.isLinux() ? Functions.find(name) : null;
  }

  /** Asks for huge pages for a large block, since every step strides through all the weights. */
  static void preferHuge(Block block) {
    long bytes = (long) block.size() * Float.BYTES;
    if (ADVISE != null && bytes >= HUGE_FROM_BYTES) {
      ADVISE.invokeInt(new Object[] {block.address(), bytes, MADV_HUGEPAGE});
    }
  }

  /** Gives the system the pages that are free in the middle of the C heap. */
  static void returnFree() {
    if (TRIM != null) {
      TRIM.invokeInt(new Object[] {0L});
    }
  }
}
