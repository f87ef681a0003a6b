#pragma once

#include <optional>

#include "cpu/linear/addressing.h"

namespace millrace::cpu {

// A batch of matrices so small that setting up a job for each would take longer than its arithmetic. The sums
// are those of ProductKernels::multiply, to the bit.
class TinyProducts {
 public:
  // None unless the shape, whose axes are merged, is such a batch with a dense output.
  static std::optional<TinyProducts> For(const MatMulShape& shape, const ProductKernels& kernels);

  void Run(const Operands& operands, const Workers& workers) const;

 private:
  TinyProducts(const MatMulShape& shape, const ProductKernels& kernels);

  const ProductKernels* kernels_;
  Elements elements_;
  ProductAxis batch_;
  ProductAxis rows_;
  ProductAxis depth_;
  int64_t columns_;
};

}  // namespace millrace::cpu
