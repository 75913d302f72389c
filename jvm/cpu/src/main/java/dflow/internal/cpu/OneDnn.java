package dflow.internal.cpu;

import org.bytedeco.dnnl.dnnl_version_t;
import org.bytedeco.dnnl.global.dnnl;

/** The oneDNN library. Inference needs none of it, so it is loaded only when something does. */
final class OneDnn {
  private OneDnn() {}

  /** Loads the library, if that is still to do, and gives its version. */
  static String load() {
    try {
      dnnl_version_t version = dnnl.dnnl_version();
      return version.major() + "." + version.minor() + "." + version.patch();
    } catch (LinkageError error) {
      throw CpuBackend.unloaded(error);
    }
  }
}
