#pragma once

#include "cpu/kernels/fft_passes.h"

// What comes before and after the passes of a transform. Arrays in parts are [points, batch].

namespace millrace::cpu {

template <typename T>
struct FftRowKernels {
  // From and to `batch` rows of `points` complex numbers. Those are dense if `columns` is 1, and otherwise
  // neighbouring columns of an array of that many.
  void (*read)(Split<T> z, const T* rows, int64_t points, int64_t batch, int64_t columns);
  void (*write)(T* rows, Split<T> z, int64_t points, int64_t batch, int64_t columns, T scale);
  // Turns the transform of a real signal's even and odd samples into the signal's own, or back, apart from
  // point 0. roots[k] is exp(-pi i k / points).
  void (*twist)(Split<T> z, Split<const T> roots, int64_t points, int64_t batch, bool inverts);
};

// For float and double.
template <typename T>
const FftRowKernels<T>& FftRowKernelsFor();

}  // namespace millrace::cpu
