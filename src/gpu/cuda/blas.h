#pragma once

#include <mutex>

#include "gpu/cuda/context.h"

struct cublasContext;

namespace millrace::gpu::cuda {

// Row-major matrices, [batch, rows, depth] times [batch, depth, columns].
struct ProductShape {
  DType dtype;
  int64_t batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  // Whether the operand's last two axes lie the other way round.
  bool left_is_swapped = false;
  bool right_is_swapped = false;
};

// cuBLAS, in full precision and with the same bits on every run. Safe from many threads, and never destroyed.
class Blas {
 public:
  // Throws if the library is missing or does not start.
  explicit Blas(const Context& context);

  static bool Takes(const ProductShape& shape);
  void Multiply(const ProductShape& shape, const std::byte* left, const std::byte* right, std::byte* result);

 private:
  const Context& context_;
  // The handle's stream is state.
  std::mutex mutex_;
  cublasContext* handle_ = nullptr;
  // All calls can share it, since they run in order.
  CUdeviceptr workspace_ = 0;
};

}  // namespace millrace::gpu::cuda
