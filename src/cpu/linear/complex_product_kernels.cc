#include "cpu/linear/complex_product_kernels.h"

#include <algorithm>
#include <complex>
#include <cstring>

// Each of the four real products of a term has a sum of its own, and those are joined at the end.

namespace millrace::cpu {
namespace {

// Stores sum(column) for some columns of a row.
template <typename Z, typename Sum>
void StoreSums(const ProductBlock& block, int64_t row, int64_t first, int64_t last, const Sum& sum) {
  const Destination to = block.to;
  const int64_t start = block.out_rows[row];
  if (to.bias == nullptr && to.addend == nullptr && to.last_bias == nullptr) {
    for (int64_t column = first; column < last; ++column)
      static_cast<Z*>(to.out)[start + column] = sum(column);
    return;
  }
  for (int64_t column = first; column < last; ++column) {
    Z value = sum(column);
    if (to.bias != nullptr) value += static_cast<const Z*>(to.bias)[column];
    if (to.addend != nullptr) value += static_cast<const Z*>(to.addend)[start + column];
    if (to.last_bias != nullptr) value += static_cast<const Z*>(to.last_bias)[column];
    static_cast<Z*>(to.out)[start + column] = value;
  }
}

// Of two runs of `count` parts. Memory bounds it, so it has vectors of a size that every CPU has.
template <typename T>
std::complex<T> DotOfRuns(const T* a, const T* b, int64_t count) {
  using Vector [[gnu::vector_size(16)]] = T;
  constexpr int kLanes = 16 / sizeof(T);
  const auto add = [&](int64_t at, Vector& direct, Vector& crossed) {
    Vector x, y;
    std::memcpy(&x, a + at, sizeof(x));
    std::memcpy(&y, b + at, sizeof(y));
    direct += x * y;
    if constexpr (kLanes == 2) crossed += x * __builtin_shufflevector(y, y, 1, 0);
    if constexpr (kLanes == 4) crossed += x * __builtin_shufflevector(y, y, 1, 0, 3, 2);
  };
  // Two sets of sums hide the latency of an addition.
  Vector re = {}, im = {}, more_re = {}, more_im = {};
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    add(i, re, im);
    add(i + kLanes, more_re, more_im);
  }
  re += more_re;
  im += more_im;
  std::complex<T> total;
  for (int j = 0; j < kLanes; j += 2) total += std::complex<T>(re[j] - re[j + 1], im[j] + im[j + 1]);
  for (; i < count; i += 2)
    total += std::complex<T>(a[i] * b[i] - a[i + 1] * b[i + 1], a[i] * b[i + 1] + a[i + 1] * b[i]);
  return total;
}

}  // namespace

// The real and the imaginary parts of a left row are two real rows, and a right row is one of twice the
// length.
template <typename T>
void ComplexKernels<T>::Multiply(const ProductBlock& block, const ProductKernels& real) {
  constexpr int64_t kMostColumns = 128;  // Their sums stay in L1.
  T sums[2 * kTileRows][2 * kMostColumns];
  int64_t left_rows[2 * kTileRows];
  int64_t sum_rows[2 * kTileRows];
  SmallVector<int64_t, 32> segments;
  for (int64_t i = 0; i < block.segment_count; ++i) segments.push_back(2 * block.segments[i]);
  ProductBlock parts = {.left = block.left,
                        .left_rows = left_rows,
                        .segments = segments.data(),
                        .segment_count = block.segment_count,
                        .segment_length = block.segment_length,
                        .left_step = 2 * block.left_step,
                        .right_step = 2 * block.right_step,
                        .panel_width = 2 * block.panel_width,
                        .panel_stride = 2 * block.panel_stride,
                        .to = {.out = sums},
                        .out_rows = sum_rows};
  const int64_t step = kMostColumns / block.panel_width * block.panel_width;
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    parts.rows = 2 * std::min(kTileRows, block.rows - row);
    for (int64_t i = 0; i < parts.rows; ++i) {
      left_rows[i] = 2 * block.left_rows[row + i / 2] + i % 2;
      sum_rows[i] = i * 2 * kMostColumns;
    }
    for (int64_t first = 0; first < block.columns; first += step) {
      const int64_t last = std::min(first + step, block.columns);
      parts.columns = RoundUp(2 * (last - first), real.lanes);
      parts.right = static_cast<const T*>(block.right) + first / block.panel_width * parts.panel_stride;
      real.multiply(parts);
      for (int64_t i = 0; i < parts.rows; i += 2) {
        StoreSums<std::complex<T>>(block, row + i / 2, first, last, [&](int64_t column) {
          const int64_t at = 2 * (column - first);
          return std::complex<T>(sums[i][at] - sums[i + 1][at + 1], sums[i][at + 1] + sums[i + 1][at]);
        });
      }
    }
  }
}

template <typename T>
void ComplexKernels<T>::Dot(const ProductBlock& block) {
  const int64_t count = 2 * block.segment_length;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* left = static_cast<const T*>(block.left) + 2 * block.left_rows[row];
    StoreSums<std::complex<T>>(block, row, 0, block.columns, [&](int64_t column) {
      const T* right = static_cast<const T*>(block.right) + 2 * column * block.panel_stride;
      std::complex<T> total;
      for (int64_t i = 0; i < block.segment_count; ++i)
        total += DotOfRuns(left + 2 * block.segments[i], right + i * count, count);
      return total;
    });
  }
}

template <typename T>
void ComplexKernels<T>::Pack(const PanelCopy& copy, const ProductKernels& real) {
  if (copy.column_stride != 1 || copy.panel_width == 1)
    return PackElements<std::complex<T>>(copy, Lanes(real));
  real.pack({copy.from, copy.depth, 2 * copy.depth_stride, 2 * copy.columns, 1, nullptr, copy.to,
             2 * copy.panel_width, 2 * copy.panel_stride});
}

template struct ComplexKernels<float>;
template struct ComplexKernels<double>;

}  // namespace millrace::cpu
