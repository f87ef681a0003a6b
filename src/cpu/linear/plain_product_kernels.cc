#include <algorithm>

#include "base/convert.h"
#include "cpu/linear/product_kernels.h"

namespace millrace::cpu {
namespace {

// Panels are padded to this width, so the inner loop has a fixed length.
constexpr int64_t kPanelWidth = 4;

template <typename T>
T Times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    // std::complex would call a library function that tries to rescue infinities.
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <typename T>
void MultiplyTile(const ProductBlock& block, int64_t row, int64_t column) {
  const T* left = static_cast<const T*>(block.left) + block.left_rows[row];
  const T* right = static_cast<const T*>(block.right) + column / kPanelWidth * block.panel_stride;
  T sums[kPanelWidth] = {};
  for (int64_t segment = 0; segment < block.segment_count; ++segment) {
    for (int64_t i = 0; i < block.segment_length; ++i, right += block.right_step) {
      const T value = left[block.segments[segment] + i * block.left_step];
#pragma GCC unroll 4
      for (int64_t c = 0; c < kPanelWidth; ++c) sums[c] += Times(value, right[c]);
    }
  }
  for (int64_t c = column; c < std::min(block.columns, column + kPanelWidth); ++c) {
    const int64_t at = block.out_rows[row] + c;
    T sum = sums[c - column];
    if (block.to.bias != nullptr) sum += static_cast<const T*>(block.to.bias)[c];
    if (block.to.addend != nullptr) sum += static_cast<const T*>(block.to.addend)[at];
    if (block.to.last_bias != nullptr) sum += static_cast<const T*>(block.to.last_bias)[c];
    static_cast<T*>(block.to.out)[at] = sum;
  }
}

template <typename T>
void Multiply(const ProductBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += kPanelWidth)
      MultiplyTile<T>(block, row, column);
  }
}

template <typename T>
constexpr ProductKernels kKernels = {kPanelWidth, 1, Multiply<T>, nullptr,
                                     [](const PanelCopy& copy) { PackElements<T>(copy, kPanelWidth); }};

}  // namespace

const ProductKernels& PlainProductKernels(DType dtype) {
  // Unsigned arithmetic gives the same bits, and may overflow.
  return *Dispatch<uint64_t, Complex64, Complex128>(dtype == DType::kI64 ? DType::kU64 : dtype,
                                                    []<typename T>() { return &kKernels<T>; });
}

}  // namespace millrace::cpu
