#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "cpu/linear/matmul.h"
#include "cpu/linear/product_kernels.h"

// Finding elements in strided arrays whose type is known only by its size.

namespace millrace::cpu {

// Adds a count of elements to a pointer; null stays null.
class Elements {
 public:
  explicit Elements(DType dtype) : size_(static_cast<int64_t>(ElementSize(dtype))) {}

  int64_t size() const { return size_; }
  // Rounded up so that what follows in scratch memory is aligned.
  int64_t AlignedBytes(int64_t count) const {
    return RoundUp(CheckedProduct(count, size_), kBufferAlignment);
  }

  const void* At(const void* base, int64_t index) const {
    return base == nullptr ? nullptr : static_cast<const std::byte*>(base) + index * size_;
  }
  void* At(void* base, int64_t index) const { return static_cast<std::byte*>(base) + index * size_; }

  // The whole epilogue but its callback, for the part of the output that starts at `offset` in `column`.
  Destination DestinationAt(const Operands& operands, int64_t offset, int64_t column) const {
    const Epilogue& epilogue = operands.epilogue;
    return {.out = At(operands.out, offset),
            .bias = At(epilogue.bias, column),
            .addend = At(epilogue.residual, offset),
            .has_min = epilogue.min != -HUGE_VAL,
            .has_max = epilogue.max != HUGE_VAL,
            .min = epilogue.min,
            .max = epilogue.max,
            .last_bias = At(epilogue.last_bias, column)};
  }

  Destination Shifted(Destination to, int64_t columns) const {
    to.out = At(to.out, columns);
    to.bias = At(to.bias, columns);
    to.last_bias = At(to.last_bias, columns);
    to.addend = At(to.addend, columns);
    return to;
  }

  // Tells the epilogue's callback, if there is one, of a finished block.
  void Announce(const Operands& operands, int64_t first, int64_t rows, int64_t columns, int64_t row_stride,
                int worker) const {
    if (operands.epilogue.on_block == nullptr) return;
    (*operands.epilogue.on_block)({At(operands.out, first), first, rows, columns, row_stride, worker});
  }

 private:
  int64_t size_;
};

// [first, first + count).
struct Range {
  int64_t first;
  int64_t count;
  int64_t end() const { return first + count; }
};

// Piece `index` of `pieces` nearly equal ones of [0, total), cut at multiples of `unit`.
inline Range Piece(int64_t total, int64_t unit, int64_t pieces, int64_t index) {
  if (pieces == 1) return {0, total};
  const int64_t units = CeilDiv(total, unit);
  const int64_t first = units * index / pieces * unit;
  return {first, std::min(total, units * (index + 1) / pieces * unit) - first};
}

// The number of indices.
int64_t Count(const ProductAxes& axes);

// The same walk through memory with as few axes as can be, but at least one.
ProductAxes Merged(const ProductAxes& axes);

// The same, for only one of the arrays.
ProductAxes MergedFor(int64_t ProductAxis::*array, const ProductAxes& axes);

// The offsets of a flat index in each array, with the `size` that remains of the innermost axis from there.
inline ProductAxis Locate(const ProductAxes& axes, int64_t index) {
  ProductAxis at = {0, 0, 0, 0};
  for (size_t i = axes.size(); i-- > 0;) {
    const ProductAxis& axis = axes[i];
    const int64_t outer = i == 0 ? 0 : index / axis.size;
    const int64_t position = index - outer * axis.size;
    if (i + 1 == axes.size()) at.size = axis.size - position;
    at.left += position * axis.left;
    at.right += position * axis.right;
    at.out += position * axis.out;
    index = outer;
  }
  return at;
}

// Calls body(done, run) on each part of `range` that lies along the innermost axis. `run` holds its size and
// offsets, and `done` counts the indices before it.
template <typename Body>
void ForEachRun(const ProductAxes& axes, Range range, const Body& body) {
  for (int64_t done = 0; done < range.count;) {
    ProductAxis run = Locate(axes, range.first + done);
    run.size = std::min(run.size, range.count - done);
    body(done, run);
    done += run.size;
  }
}

}  // namespace millrace::cpu
