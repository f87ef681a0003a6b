#include <cublas_v2.h>

#include <algorithm>
#include <complex>

#include "cuda/mock/machine.h"

struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
  bool has_workspace = false;
};

namespace {

// A batch of column-major matrices, as an operation shows them.
template <typename T>
struct Matrices {
  Matrices(const void* data, cublasOperation_t operation, int rows, int columns, int pitch, int64_t stride,
           int count)
      : data(static_cast<T*>(const_cast<void*>(data))),
        is_transposed(operation == CUBLAS_OP_T),
        pitch(pitch),
        stride(stride) {
    if (operation == CUBLAS_OP_C) mock::Undefined("nothing asks for a conjugate");
    is_valid = pitch >= std::max(1, is_transposed ? columns : rows);
    const T* last = &(*this)(count - 1, rows - 1, columns - 1);
    if (!mock::IsOnDevice(data, (last + 1 - this->data) * sizeof(T)))
      mock::Undefined("a matrix leaves its block");
  }

  T& operator()(int64_t matrix, int64_t row, int64_t column) const {
    return data[matrix * stride + (is_transposed ? column + row * pitch : row + column * pitch)];
  }

  T* data;
  bool is_transposed;
  bool is_valid;
  int pitch;
  int64_t stride;
};

template <typename T>
cublasStatus_t Gemm(cublasHandle_t handle, int m, int n, int k, const void* alpha_at, Matrices<T> a,
                    Matrices<T> b, const void* beta_at, Matrices<T> c, int count) {
  if (handle->context != mock::CurrentContext())
    mock::Undefined("a cuBLAS handle was used in another context");
  if (!handle->has_workspace) mock::Undefined("cuBLAS would allocate its own workspace");
  if (!a.is_valid || !b.is_valid || !c.is_valid) return CUBLAS_STATUS_INVALID_VALUE;
  const T alpha = *static_cast<const T*>(alpha_at);
  const T beta = *static_cast<const T*>(beta_at);
  const CUresult status = mock::SubmitKernel(handle->stream, [=] {
    std::vector<T> sums(m);
    for (int64_t column = 0; column < int64_t{count} * n; ++column) {
      const int64_t matrix = column / n;
      const int64_t j = column % n;
      std::fill(sums.begin(), sums.end(), T());
      for (int l = 0; l < k; ++l) {
        for (int i = 0; i < m; ++i) sums[i] += a(matrix, i, l) * b(matrix, l, j);
      }
      for (int i = 0; i < m; ++i)
        c(matrix, i, j) = alpha * sums[i] + (beta == T() ? T() : beta * c(matrix, i, j));
    }
  });
  return status == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

#define DEFINE_GEMM(name, Given, T)                                                                          \
  cublasStatus_t name##StridedBatched(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, \
                                      int m, int n, int k, const Given* alpha, const Given* a, int lda,      \
                                      long long a_stride, const Given* b, int ldb, long long b_stride,       \
                                      const Given* beta, Given* c, int ldc, long long c_stride, int count) { \
    const mock::Call call("gemm");                                                                           \
    return Gemm<T>(handle, m, n, k, alpha, {a, on_a, m, k, lda, a_stride, count},                            \
                   {b, on_b, k, n, ldb, b_stride, count}, beta,                                              \
                   {c, CUBLAS_OP_N, m, n, ldc, c_stride, count}, count);                                     \
  }                                                                                                          \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n,   \
                      int k, const Given* alpha, const Given* a, int lda, const Given* b, int ldb,           \
                      const Given* beta, Given* c, int ldc) {                                                \
    return name##StridedBatched(handle, on_a, on_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0,   \
                                1);                                                                          \
  }

DEFINE_GEMM(cublasSgemm, float, float)
DEFINE_GEMM(cublasDgemm, double, double)
DEFINE_GEMM(cublasCgemm, cuComplex, std::complex<float>)
DEFINE_GEMM(cublasZgemm, cuDoubleComplex, std::complex<double>)

const char* cublasGetStatusName(cublasStatus_t status) { return "a status from the mock"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const mock::Call call(__func__);
  if (mock::CurrentContext() == nullptr) mock::Undefined("cuBLAS would start on the first device");
  *handle = new cublasContext{mock::CurrentContext()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  if (mode != CUBLAS_DEFAULT_MATH) mock::Undefined("this math mode is not plain float32");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t mode) {
  if (mode != CUBLAS_ATOMICS_NOT_ALLOWED) mock::Undefined("atomics give other bits on each run");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  const mock::Call call(__func__);
  handle->has_workspace =
      reinterpret_cast<uintptr_t>(workspace) % 256 == 0 && mock::IsOnDevice(workspace, bytes);
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}
