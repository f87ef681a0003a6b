#include "gpu/cuda/blas.h"

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <climits>

namespace millrace::gpu::cuda {
namespace {

// What NVIDIA advises for Hopper. Without one, cuBLAS would allocate inside each CUDA graph.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

const SharedLibrary& Cublas() {
  static const auto* const kLibrary = new SharedLibrary(SharedLibrary::OfToolkit("libcublas"));
  return *kLibrary;
}

#define MILLRACE_CUBLAS(function, ...) \
  CheckBlas(MILLRACE_CUDA_FIND(Cublas(), function)(__VA_ARGS__), #function)

void CheckBlas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  Fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Code::kResourceExhausted : Code::kInternal, "{} gave {}", call,
       MILLRACE_CUDA_FIND(Cublas(), cublasGetStatusName)(status));
}

// To cuBLAS, which is column-major, each matrix looks transposed. So it is asked for right times left.
template <typename T, typename Single, typename Batched>
cublasStatus_t Gemm(cublasHandle_t handle, Single single, Batched batched, const ProductShape& shape,
                    const std::byte* left, const std::byte* right, std::byte* result) {
  const T one = {1};
  const T zero = {0};
  const int m = static_cast<int>(shape.columns);
  const int n = static_cast<int>(shape.rows);
  const int k = static_cast<int>(shape.depth);
  const auto* a = reinterpret_cast<const T*>(right);
  const auto* b = reinterpret_cast<const T*>(left);
  auto* c = reinterpret_cast<T*>(result);
  const cublasOperation_t on_a = shape.right_is_swapped ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t on_b = shape.left_is_swapped ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int a_pitch = shape.right_is_swapped ? k : m;
  const int b_pitch = shape.left_is_swapped ? n : k;
  if (shape.batch == 1) return single(handle, on_a, on_b, m, n, k, &one, a, a_pitch, b, b_pitch, &zero, c, m);
  return batched(handle, on_a, on_b, m, n, k, &one, a, a_pitch, shape.depth * m, b, b_pitch, shape.depth * n,
                 &zero, c, m, shape.rows * m, static_cast<int>(shape.batch));
}

}  // namespace

Blas::Blas(const Context& context) : context_(context) {
  const Context::Scope scope(context_);
  MILLRACE_CUBLAS(cublasCreate, &handle_);
  // Unlike cuDNN's, this default never uses TF32.
  MILLRACE_CUBLAS(cublasSetMathMode, handle_, CUBLAS_DEFAULT_MATH);
  MILLRACE_CUBLAS(cublasSetAtomicsMode, handle_, CUBLAS_ATOMICS_NOT_ALLOWED);
  MILLRACE_CUDA(cuMemAlloc, &workspace_, kWorkspaceBytes);
}

bool Blas::Takes(const ProductShape& shape) {
  const auto [least, most] = std::minmax({shape.batch, shape.rows, shape.depth, shape.columns});
  return least > 0 && most <= INT_MAX && (DTypeSet{DType::kF32, DType::kF64} | kComplexes).Has(shape.dtype);
}

void Blas::Multiply(const ProductShape& shape, const std::byte* left, const std::byte* right,
                    std::byte* result) {
  const Context::Scope scope(context_);
  const std::lock_guard lock(mutex_);
  // In this order, since setting the stream forgets the workspace.
  MILLRACE_CUBLAS(cublasSetStream, handle_, context_.target());
  MILLRACE_CUBLAS(cublasSetWorkspace, handle_, std::bit_cast<void*>(workspace_), kWorkspaceBytes);
#define MILLRACE_GEMM(T, function)                                                                       \
  CheckBlas(Gemm<T>(handle_, MILLRACE_CUDA_FIND(Cublas(), function),                                     \
                    MILLRACE_CUDA_FIND(Cublas(), function##StridedBatched), shape, left, right, result), \
            #function)
  switch (shape.dtype) {
    case DType::kF32: return MILLRACE_GEMM(float, cublasSgemm);
    case DType::kF64: return MILLRACE_GEMM(double, cublasDgemm);
    case DType::kC64: return MILLRACE_GEMM(cuComplex, cublasCgemm);
    default: return MILLRACE_GEMM(cuDoubleComplex, cublasZgemm);
  }
}

}  // namespace millrace::gpu::cuda
