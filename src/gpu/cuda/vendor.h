#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "gpu/cuda/blas.h"
#include "gpu/cuda/dnn.h"

namespace millrace::gpu::cuda {

// Large products and convolutions by cuBLAS and cuDNN. Each library takes a large part of a second to start,
// so it is opened only for the first that it would do. Safe from many threads, and never destroyed.
class Vendor {
 public:
  Vendor(Driver& driver, const Context& context) : driver_(driver), context_(context) {}

  // As Driver::AskVendor.
  std::unique_ptr<VendorCall> Ask(const ir::Instruction& product, bool left_is_swapped,
                                  bool right_is_swapped);

 private:
  std::unique_ptr<VendorCall> Multiply(const ProductShape& shape);
  std::unique_ptr<VendorCall> Convolve(const ir::Instruction& convolution);
  // Null if it is disabled, missing or does not start.
  template <typename Wrapper>
  Wrapper* Open(std::optional<Wrapper*>& opened, std::string_view name);

  Driver& driver_;
  const Context& context_;
  std::mutex opening_;
  std::optional<Blas*> blas_;
  std::optional<Dnn*> dnn_;
};

}  // namespace millrace::gpu::cuda
