#pragma once

#include <optional>

#include "base/dims.h"

namespace millrace::cpu {

struct StridedAxis {
  int64_t size;
  int64_t stride;

  friend bool operator==(const StridedAxis&, const StridedAxis&) = default;
};
using StridedAxes = SmallVector<StridedAxis, 4>;

// Where the elements of an array lie in memory, counted in elements. Strides may be zero or negative, so
// broadcasts, transposes, slices and reversals move nothing.
struct Layout {
  Dims dims;
  Dims strides;
  int64_t offset = 0;

  static Layout Dense(const Dims& dims) { return {dims, DenseStrides(dims)}; }

  int64_t size() const {
    uint64_t product = 1;  // It may wrap on its way to a zero.
    for (const int64_t dim : dims) product *= dim;
    return static_cast<int64_t>(product);
  }
  // The same walk through memory by the fewest axes; none for a single element.
  StridedAxes Merged() const;
  // Row-major and without gaps, from any offset.
  bool is_dense() const;
  // One element in every position.
  bool is_splat() const;

  Layout Broadcast(const Dims& to, const Dims& axes) const;
  Layout Transposed(const Dims& order) const { return {Pick(dims, order), Pick(strides, order), offset}; }
  Layout Reversed(const Dims& axes) const;
  Layout Sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  // None where strides cannot say it.
  std::optional<Layout> Reshaped(const Dims& to) const;
};

}  // namespace millrace::cpu
