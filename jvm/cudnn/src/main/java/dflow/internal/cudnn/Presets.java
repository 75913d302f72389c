package dflow.internal.cudnn;

import dflow.SetupException;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.bytedeco.cuda.global.cublas;
import org.bytedeco.cuda.global.cudart;
import org.bytedeco.cuda.global.cudnn;
import org.bytedeco.cuda.global.nvrtc;
import org.bytedeco.javacpp.Loader;

/** Loads the presets, and with them NVIDIA's libraries, or says which is missing. */
final class Presets {
  static final String GET_DRIVER =
      "Install NVIDIA's driver, release 580 or later; a container also needs --gpus all. Or use"
          + " device='cpu'.";
  private static final String GET_LIBRARIES =
      "Install dflow with its extra, as in pip install \".[cuda]\", or put CUDA 13 and its cuDNN 9"
          + " on LD_LIBRARY_PATH.";

  private static final Pattern MISSING = Pattern.compile("(lib[\\w.+-]+): cannot open shared");

  /** A class that has failed to load never says why again. */
  private static final LinkageError FAILURE = tryLoading();

  private Presets() {}

  static void load() {
    if (FAILURE != null) {
      throw new SetupException("device='cuda' " + explain(FAILURE), FAILURE);
    }
  }

  private static String explain(LinkageError failure) {
    Throwable cause = failure;
    while (cause.getCause() != null) {
      cause = cause.getCause();
    }
    String reason = String.valueOf(cause.getMessage());
    Matcher missing = MISSING.matcher(reason);
    if (missing.find()) {
      return missing.group(1).equals("libcuda.so.1")
          ? "needs NVIDIA's driver, and its libcuda.so.1 was not found. " + GET_DRIVER
          : "needs " + missing.group(1) + ", which was not found. " + GET_LIBRARIES;
    }
    return reason.startsWith("no jni")
        ? "needs Linux on x86-64, and the linux-x86_64 jar of org.bytedeco:cuda on the class path."
        : "could not load NVIDIA's libraries (" + reason + "). " + GET_LIBRARIES;
  }

  private static LinkageError tryLoading() {
    try {
      List.of(cudart.class, cublas.class, nvrtc.class, cudnn.class).forEach(Loader::load);
      return null;
    } catch (LinkageError error) {
      return error;
    }
  }
}
