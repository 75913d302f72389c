// cuBLAS's matrix product, column-major as there.
#include <cublas_api.h>

#include "device.h"

#define BLAS(...) CALL(CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE, __VA_ARGS__)

namespace {

struct Matrix {
  float *values;
  int rows, columns, stride;
  bool transposed;

  float &operator()(size_t row, size_t column) const {
    return transposed ? values[column + row * stride] : values[row + column * stride];
  }

  float *end() const { return &(*this)(rows - 1, columns - 1) + 1; }

  void check() const {
    REQUIRE(rows > 0 && columns > 0 && stride >= (transposed ? columns : rows));
    REQUIRE(on_device(values, (end() - values) * sizeof(float)));
  }
};

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
  BLAS({ *handle = (cublasHandle_t)create("cublas"); });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  BLAS({ destroy(handle, "cublas"); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  BLAS({ stream_of(handle, "cublas") = stream; });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t) {
  BLAS({
    REQUIRE(Atype == CUDA_R_32F && Btype == CUDA_R_32F && Ctype == CUDA_R_32F);
    int bits = compute == CUBLAS_COMPUTE_32F_FAST_TF32   ? 10
               : compute == CUBLAS_COMPUTE_32F_FAST_16BF ? 7
                                                         : 23;
    REQUIRE(bits < 23 || compute == CUBLAS_COMPUTE_32F);
    Matrix a{(float *)A, m, k, lda, transa == CUBLAS_OP_T};
    Matrix b{(float *)B, k, n, ldb, transb == CUBLAS_OP_T};
    Matrix c{(float *)C, m, n, ldc, false};
    float scale = *(const float *)alpha, keep = *(const float *)beta;
    controls.launches++;
    enqueue(stream_of(handle, "cublas"), [=] {
      for (const Matrix &each : {a, b, c}) each.check();
      for (const Matrix &each : {a, b}) REQUIRE(each.end() <= c.values || c.end() <= each.values);
      for (int column = 0; column < n; column++) {
        for (int row = 0; row < m; row++) {
          double sum = 0;
          for (int at = 0; at < k; at++) {
            sum += double(rounded(a(row, at), bits)) * rounded(b(at, column), bits);
          }
          c(row, column) = scale * sum + (keep == 0 ? 0 : keep * c(row, column));
        }
      }
    });
  });
}
