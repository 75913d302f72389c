package dflow.internal.cpu;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.bytedeco.dnnl.dnnl_version_t;
import org.bytedeco.dnnl.global.dnnl;
import org.bytedeco.javacpp.Loader;

/** The oneDNN library. Inference needs none of it, so it is loaded only when something does. */
final class OneDnn {
  private static final long STACK_BYTES = 8 << 20;

  private static String version;

  private OneDnn() {}

  /**
   * Loads the library, if that is still to do, and gives its version. That takes a thread of its
   * own, since a small stack would overflow, and one interrupt would make every later try fail.
   */
  static synchronized String load() {
    if (version == null) {
      try {
        version =
            CompletableFuture.supplyAsync(
                    OneDnn::unpack,
                    task -> new Thread(null, task, "dflow-load", STACK_BYTES).start())
                .join();
      } catch (CompletionException failure) {
        throw CpuBackend.unloaded(failure.getCause());
      }
    }
    return version;
  }

  private static String unpack() {
    try {
      Files.createDirectories(Loader.getCacheDir().toPath()); // It may have been cleaned away.
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    dnnl_version_t found = dnnl.dnnl_version();
    return found.major() + "." + found.minor() + "." + found.patch();
  }
}
