#pragma once

#include "cpu/kernels/block_copy.h"
#include "cpu/linear/addressing.h"
#include "cpu/plan/frame.h"

namespace millrace::cpu {

// A product with a dense output, of which each replica of a plan computes some columns for all.
class SharedProduct {
 public:
  SharedProduct(MatMul product, DType dtype, int64_t rows, int64_t columns)
      : product_(std::move(product)), elements_(dtype), rows_(rows), columns_(columns) {}

  // Of a replica's log, for each product of this size.
  static int64_t LogBytes(int64_t output_bytes);

  ScratchSizes scratch_sizes() const { return product_.scratch_sizes(); }
  void Run(const Operands& operands, Frame& frame) const;

 private:
  MatMul product_;
  Elements elements_;
  int64_t rows_;
  int64_t columns_;
  BlockCopy copy_ = BlockCopyFor(elements_.size());
};

}  // namespace millrace::cpu
