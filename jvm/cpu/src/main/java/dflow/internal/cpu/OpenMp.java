package dflow.internal.cpu;

import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

/**
 * Sets how many threads oneDNN uses. OpenMP has a thread count for each calling thread, and shares
 * it with libraries such as PyTorch.
 */
final class OpenMp {
  // Both are null where oneDNN was built without OpenMP.
  private static final Pointer GET = Loader.addressof("omp_get_max_threads");
  private static final Pointer SET = Loader.addressof("omp_set_num_threads");

  private OpenMp() {}

  /** Runs work whose primitives are made for so many threads, and run on them. */
  static void with(int threads, Runnable work) {
    int before = swap(threads);
    try {
      work.run();
    } finally {
      swap(before);
    }
  }

  private static int swap(int threads) {
    return SET == null ? threads : Native.swapSetting(GET.address(), SET.address(), threads);
  }
}
