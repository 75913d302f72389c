package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cublas.CUBLAS_STATUS_ALLOC_FAILED;
import static org.bytedeco.cuda.global.cublas.CUBLAS_STATUS_SUCCESS;
import static org.bytedeco.cuda.global.cublas.cublasGetStatusName;
import static org.bytedeco.cuda.global.cudart.cudaErrorMemoryAllocation;
import static org.bytedeco.cuda.global.cudart.cudaGetErrorName;
import static org.bytedeco.cuda.global.cudart.cudaGetErrorString;
import static org.bytedeco.cuda.global.cudart.cudaGetLastError;
import static org.bytedeco.cuda.global.cudart.cudaSuccess;
import static org.bytedeco.cuda.global.cudnn.CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
import static org.bytedeco.cuda.global.cudnn.CUDNN_STATUS_NOT_SUPPORTED;
import static org.bytedeco.cuda.global.cudnn.CUDNN_STATUS_SUCCESS;
import static org.bytedeco.cuda.global.cudnn.cudnnGetErrorString;
import static org.bytedeco.cuda.global.cudnn.cudnnGetLastErrorString;
import static org.bytedeco.cuda.global.nvrtc.NVRTC_SUCCESS;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetErrorString;

import dflow.DflowException;
import org.bytedeco.javacpp.BytePointer;

/** Turns each library's failing status into an error that names the call. */
final class Status {
  private static final int LONGEST_REASON = 1024;

  /** cuDNN numbers its statuses in thousands, by category. */
  private static final int CATEGORY = 1000;

  /** cuDNN has no way to do what it was asked, and has done nothing. */
  static final class Declined extends DflowException {
    private static final long serialVersionUID = 1L;

    Declined(String message) {
      super(message);
    }
  }

  private Status() {}

  static void cuda(int status, String call) {
    if (status != cudaSuccess) {
      // The runtime keeps the error too, and PyTorch would take it for one of its own.
      cudaGetLastError();
      throw failure(call, describe(status), status == cudaErrorMemoryAllocation);
    }
  }

  static void cublas(int status, String call) {
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw failure(
          call, cublasGetStatusName(status).getString(), status == CUBLAS_STATUS_ALLOC_FAILED);
    }
  }

  static void cudnn(int status, String call) {
    if (status != CUDNN_STATUS_SUCCESS) {
      try (BytePointer reason = new BytePointer(LONGEST_REASON).put((byte) 0)) {
        cudnnGetLastErrorString(reason, LONGEST_REASON);
        DflowException failure =
            failure(
                call,
                (cudnnGetErrorString(status).getString() + " " + reason.limit(0).getString())
                    .strip(),
                status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
        boolean declined = status / CATEGORY == CUDNN_STATUS_NOT_SUPPORTED / CATEGORY;
        throw declined ? new Declined(failure.getMessage()) : failure;
      }
    }
  }

  static void nvrtc(int status, String call) {
    if (status != NVRTC_SUCCESS) {
      throw failure(call, nvrtcGetErrorString(status).getString(), false);
    }
  }

  /** A status of the CUDA runtime, in words. */
  static String describe(int status) {
    return cudaGetErrorName(status).getString() + ", " + cudaGetErrorString(status).getString();
  }

  private static DflowException failure(String call, String reason, boolean outOfMemory) {
    return new DflowException(
        outOfMemory
            ? "Out of memory on the GPU, in "
                + call
                + ". Use a smaller batch, or close scopes that are no longer needed."
            : call + " failed on the GPU: " + reason + ".");
  }
}
