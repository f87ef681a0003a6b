#pragma once

#include <memory>

#include "base/workers.h"
#include "ir/opcode.h"

namespace millrace::cpu {

// Fourier transforms of dense rows of any length, in time n log n.
class Fft {
 public:
  // `part` is float32 or float64, and `length` that of the signal, not of a real signal's spectrum.
  // For the complex kinds, `columns` of the rows may lie side by side, as in an array [rows / columns,
  // length, columns].
  Fft(ir::FftKind kind, DType part, int64_t rows, int64_t length, int64_t columns = 1);

  int64_t ScratchBytes(int workers) const;
  void Run(std::byte* out, const std::byte* in, std::byte* scratch, const Workers& workers) const;

  class Rows;

 private:
  std::shared_ptr<const Rows> transform_;
  int64_t rows_;
  int64_t length_;
  // Rows that lie evenly: all, or one set of columns.
  int64_t run_;
  // Rows that are transformed together, one in each lane.
  int64_t batch_;
};

}  // namespace millrace::cpu
