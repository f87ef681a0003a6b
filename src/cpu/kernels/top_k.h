#pragma once

#include "base/dtype.h"
#include "base/workers.h"
#include "cpu/vector/steps.h"

namespace millrace::cpu {

// The int32 indices of the k largest elements of each dense row, largest first. NaN is the largest, and equal
// elements keep their order.
class TopK {
 public:
  TopK(DType dtype, int64_t rows, int64_t length, int64_t k);

  int64_t ScratchBytes(int workers) const { return scratch_bytes_ * std::min<int64_t>(workers, rows_); }
  void Run(std::byte* out, const std::byte* in, std::byte* scratch, const Workers& workers) const;

 private:
  void (*select_)(int32_t* out, const std::byte* row, int64_t length, int64_t k, std::byte* scratch,
                  StepFunction maxima, const Workers& workers);
  StepFunction maxima_;
  int64_t rows_;
  int64_t length_;
  int64_t k_;
  int64_t row_bytes_;
  int64_t scratch_bytes_;
};

}  // namespace millrace::cpu
