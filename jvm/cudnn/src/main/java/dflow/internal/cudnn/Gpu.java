package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaDriverGetVersion;
import static org.bytedeco.cuda.global.cudart.cudaErrorNoDevice;
import static org.bytedeco.cuda.global.cudart.cudaGetDevice;
import static org.bytedeco.cuda.global.cudart.cudaGetDeviceCount;
import static org.bytedeco.cuda.global.cudart.cudaGetDeviceProperties;
import static org.bytedeco.cuda.global.cudart.cudaRuntimeGetVersion;
import static org.bytedeco.cuda.global.cudart.cudaSetDevice;
import static org.bytedeco.cuda.global.cudart.cudaSuccess;
import static org.bytedeco.cuda.global.cudnn.CUDNN_STATUS_SUCCESS;
import static org.bytedeco.cuda.global.cudnn.cudnnAdvVersionCheck;
import static org.bytedeco.cuda.global.cudnn.cudnnGetCudartVersion;
import static org.bytedeco.cuda.global.cudnn.cudnnGetVersion;

import dflow.SetupException;
import dflow.internal.backend.Precision;
import java.util.function.Supplier;
import org.bytedeco.cuda.cudart.cudaDeviceProp;

/**
 * The first visible GPU.
 *
 * @param capability its compute capability, as 90 for 9.0
 */
record Gpu(int capability, String description) {
  private static final int NUMBER = 0;
  private static final int CUDA_MAJOR = 13;
  private static final int TURING = 75;
  private static final int AMPERE = 80;

  /** Checks that the driver, the libraries and the GPU go together, and with the precision. */
  static Gpu find(Precision precision) {
    checkDriver();
    checkCudnn();
    int[] runtime = new int[1];
    Status.cuda(cudaRuntimeGetVersion(runtime), "cudaRuntimeGetVersion");
    try (cudaDeviceProp properties = new cudaDeviceProp()) {
      Status.cuda(cudaGetDeviceProperties(properties, NUMBER), "cudaGetDeviceProperties");
      int capability = 10 * properties.major() + properties.minor();
      String card =
          "%s (compute capability %s.%s, %s MB)"
              .formatted(
                  properties.name().getString(),
                  properties.major(),
                  properties.minor(),
                  properties.totalGlobalMem() >> 20);
      require(
          capability >= TURING,
          "needs compute capability 7.5 or later, and found " + card + ". Use device='cpu'.");
      require(
          capability >= AMPERE || precision == Precision.FLOAT32,
          "needs compute capability 8.0 or later for tf32 and bfloat16, and found "
              + card
              + ". Use float32.");
      long cudnn = cudnnGetVersion();
      return new Gpu(
          capability,
          "cuDNN %s.%s.%s, CUDA %s, %s"
              .formatted(cudnn / 10000, cudnn / 100 % 100, cudnn % 100, dotted(runtime[0]), card));
    }
  }

  /** Points this thread at the GPU. Returns the one that it was using, for {@link #leave}. */
  static int enter() {
    int[] before = new int[1];
    Status.cuda(cudaGetDevice(before), "cudaGetDevice");
    // Even when it is current already, this binds its context to a thread that is new.
    Status.cuda(cudaSetDevice(NUMBER), "cudaSetDevice");
    return before[0];
  }

  /** Another library in the process, such as PyTorch, may have chosen another GPU. */
  static void leave(int before) {
    if (before != NUMBER) {
      Status.cuda(cudaSetDevice(before), "cudaSetDevice");
    }
  }

  /** Does work between {@link #enter} and {@link #leave}. */
  static <T> T visit(Supplier<T> work) {
    int before = enter();
    try {
      return work.get();
    } finally {
      leave(before);
    }
  }

  private static void checkDriver() {
    int[] answer = new int[1];
    Status.cuda(cudaDriverGetVersion(answer), "cudaDriverGetVersion");
    require(
        answer[0] > 0,
        "needs NVIDIA's driver, and the libcuda.so.1 that was found is not a working one. "
            + Presets.GET_DRIVER);
    require(
        answer[0] / 1000 >= CUDA_MAJOR,
        "needs a driver for CUDA 13, and this one is for CUDA %s. %s"
            .formatted(dotted(answer[0]), Presets.GET_DRIVER));
    int status = cudaGetDeviceCount(answer);
    require(
        status != cudaErrorNoDevice,
        "needs a GPU, and the driver sees none. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use"
            + " device='cpu'.");
    require(
        status == cudaSuccess,
        "could not start CUDA: %s. Check that nvidia-smi works; a new driver needs a restart."
            .formatted(Status.describe(status)));
  }

  private static void checkCudnn() {
    long built = cudnnGetCudartVersion();
    require(
        built / 1000 == CUDA_MAJOR,
        ("needs cuDNN for CUDA 13, and found one for CUDA %s. Run pip uninstall nvidia-cudnn-cu12,"
                + " then pip install --force-reinstall nvidia-cudnn-cu13: they share one folder.")
            .formatted(dotted(built)));
    require(
        cudnnAdvVersionCheck() == CUDNN_STATUS_SUCCESS,
        "found parts of cuDNN from different releases. Take any other cuDNN off LD_LIBRARY_PATH,"
            + " and run pip install --force-reinstall nvidia-cudnn-cu13.");
  }

  private static String dotted(long cudaVersion) {
    return cudaVersion / 1000 + "." + cudaVersion % 1000 / 10;
  }

  private static void require(boolean holds, String otherwise) {
    if (!holds) {
      throw new SetupException("device='cuda' " + otherwise, null);
    }
  }
}
