package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cublas.CUBLAS_COMPUTE_32F;
import static org.bytedeco.cuda.global.cublas.CUBLAS_COMPUTE_32F_FAST_16BF;
import static org.bytedeco.cuda.global.cublas.CUBLAS_COMPUTE_32F_FAST_TF32;
import static org.bytedeco.cuda.global.cublas.CUBLAS_GEMM_DEFAULT;
import static org.bytedeco.cuda.global.cublas.CUBLAS_OP_N;
import static org.bytedeco.cuda.global.cublas.CUBLAS_OP_T;
import static org.bytedeco.cuda.global.cublas.cublasCreate_v2;
import static org.bytedeco.cuda.global.cublas.cublasDestroy_v2;
import static org.bytedeco.cuda.global.cublas.cublasGemmEx;
import static org.bytedeco.cuda.global.cublas.cublasSetStream_v2;
import static org.bytedeco.cuda.global.cudart.CUDA_R_32F;

import dflow.internal.backend.Block;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Tensor;
import org.bytedeco.cuda.cublas.cublasContext;
import org.bytedeco.javacpp.Pointer;

/** Matrix products, on cuBLAS. */
final class Blas {
  private final cublasContext handle = new cublasContext();
  private final int computeType;
  private final Pointer zero;
  private final Pointer one;

  Blas(Stream stream, Precision precision, Handles owner) {
    computeType =
        switch (precision) {
          case FLOAT32 -> CUBLAS_COMPUTE_32F;
          case TF32 -> CUBLAS_COMPUTE_32F_FAST_TF32;
          case BFLOAT16 -> CUBLAS_COMPUTE_32F_FAST_16BF;
          case INT8 -> throw new IllegalArgumentException("The provider refuses int8.");
        };
    Block scalars = NativeMemory.allocate(2);
    owner.own(scalars.release());
    scalars.host().put(0, 0f).put(1, 1f);
    zero = Stream.at(scalars.address());
    one = Stream.at(scalars.address() + Float.BYTES);
    Status.cublas(cublasCreate_v2(handle), "cublasCreate");
    owner.own(() -> Status.cublas(cublasDestroy_v2(handle), "cublasDestroy"));
    Status.cublas(cublasSetStream_v2(handle, stream.handle), "cublasSetStream");
  }

  /** cuBLAS is column-major, and so sees each tensor transposed: it computes rightᵀ · leftᵀ. */
  void multiply(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      boolean adds,
      Tensor result) {
    Status.cublas(
        cublasGemmEx(
            handle,
            transposeRight ? CUBLAS_OP_T : CUBLAS_OP_N,
            transposeLeft ? CUBLAS_OP_T : CUBLAS_OP_N,
            result.width(),
            result.rows(),
            transposeLeft ? left.rows() : left.width(),
            one,
            Stream.at(right),
            CUDA_R_32F,
            right.width(),
            Stream.at(left),
            CUDA_R_32F,
            left.width(),
            adds ? one : zero,
            Stream.at(result),
            CUDA_R_32F,
            result.width(),
            computeType,
            CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
  }
}
