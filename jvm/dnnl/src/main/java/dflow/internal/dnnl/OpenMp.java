package dflow.internal.dnnl;

import com.sun.jna.Function;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

/**
 * Caps the threads that oneDNN uses. OpenMP keeps the cap for each calling thread, and shares it
 * with other libraries such as PyTorch, so it is put back after each call.
 */
final class OpenMp {
  private static final Function GET = find("omp_get_max_threads");
  private static final Function SET = find("omp_set_num_threads");

  private final int threads;
  private int before;

  OpenMp(int threads) {
    this.threads = threads;
    before = threads;
  }

  /** The function, or null where oneDNN was built without OpenMP. */
  private static Function find(String name) {
    Pointer address = Loader.addressof(name);
    return address == null
        ? null
        : Function.getFunction(new com.sun.jna.Pointer(address.address()));
  }

  void enter() {
    before = GET == null ? threads : GET.invokeInt(null);
    change(threads);
  }

  void leave() {
    change(before);
  }

  private void change(int count) {
    if (before != threads) {
      SET.invokeVoid(new Object[] {count});
    }
  }
}
