#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/linear/product_kernels.h"
#include "ir/scalar.h"

// Complex products that are too thin to be made of four real ones. Memory bounds them, so they use vectors of
// a size that every CPU has.

namespace millrace::cpu {
namespace {

// Panels are padded to this many numbers, so the inner loops have a fixed length.
constexpr int64_t kWidth = 4;

// The sums of kWidth products, with the four real products of each kept apart until the end.
template <typename T>
class Sums {
 public:
  void AddMultiples(T factor, const T* numbers) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      by_real_[i] += Load(numbers, i) * factor.real();
      by_imaginary_[i] += Load(numbers, i) * factor.imag();
    }
  }

  void AddProducts(const T* factors, const T* numbers) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      by_real_[i] += Load(numbers, i) * Twice<0>(Load(factors, i));
      by_imaginary_[i] += Load(numbers, i) * Twice<1>(Load(factors, i));
    }
  }

  std::array<T, kWidth> Totals() const {
    std::array<T, kWidth> totals;
#pragma GCC unroll 4
    for (int i = 0; i < kWidth; ++i) {
      const Vector a = by_real_[i / kEach], b = by_imaginary_[i / kEach];
      const int at = i % kEach * 2;
      totals[i] = {a[at] - b[at + 1], a[at + 1] + b[at]};
    }
    return totals;
  }

 private:
  using Vector [[gnu::vector_size(16)]] = typename T::value_type;
  static constexpr int kEach = 16 / sizeof(T);
  static constexpr int kVectors = kWidth / kEach;

  static Vector Load(const T* numbers, int index) {
    Vector vector;
    std::memcpy(&vector, numbers + index * kEach, sizeof(vector));
    return vector;
  }

  // One part of each number, in the place of both.
  template <int kPart>
  static Vector Twice(Vector x) {
    if constexpr (kEach == 1) return Vector{x[kPart], x[kPart]};
    if constexpr (kEach == 2) return Vector{x[kPart], x[kPart], x[kPart + 2], x[kPart + 2]};
  }

  Vector by_real_[kVectors] = {};
  Vector by_imaginary_[kVectors] = {};
};

template <typename T>
void Store(T sum, const ProductBlock& block, int64_t row, int64_t column) {
  const int64_t at = block.out_rows[row] + column;
  if (block.to.bias != nullptr) sum += static_cast<const T*>(block.to.bias)[column];
  if (block.to.addend != nullptr) sum += static_cast<const T*>(block.to.addend)[at];
  if (block.to.last_bias != nullptr) sum += static_cast<const T*>(block.to.last_bias)[column];
  static_cast<T*>(block.to.out)[at] = sum;
}

template <typename T>
void MultiplyTile(const ProductBlock& block, int64_t row, int64_t column) {
  const T* left = static_cast<const T*>(block.left) + block.left_rows[row];
  const T* right = static_cast<const T*>(block.right) + column / kWidth * block.panel_stride;
  Sums<T> sums;
  for (int64_t segment = 0; segment < block.segment_count; ++segment) {
    for (int64_t i = 0; i < block.segment_length; ++i, right += block.right_step)
      sums.AddMultiples(left[block.segments[segment] + i * block.left_step], right);
  }
  const std::array<T, kWidth> totals = sums.Totals();
  for (int64_t i = 0; i < std::min(kWidth, block.columns - column); ++i)
    Store(totals[i], block, row, column + i);
}

template <typename T>
void DotTile(const ProductBlock& block, int64_t row, int64_t column) {
  const T* right = static_cast<const T*>(block.right) + column * block.panel_stride;
  Sums<T> sums;
  T total = 0;
  for (int64_t segment = 0; segment < block.segment_count; ++segment, right += block.segment_length) {
    const T* left = static_cast<const T*>(block.left) + block.left_rows[row] + block.segments[segment];
    int64_t i = 0;
    for (; i + kWidth <= block.segment_length; i += kWidth) sums.AddProducts(left + i, right + i);
    for (; i < block.segment_length; ++i) total += ir::ApplyBinary<ir::Opcode::kMultiply>(left[i], right[i]);
  }
  for (const T part : sums.Totals()) total += part;
  Store(total, block, row, column);
}

template <auto kTile, int64_t kColumns>
void ForEachTile(const ProductBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += kColumns) kTile(block, row, column);
  }
}

template <typename T>
constexpr ProductKernels kKernels = {kWidth, 1, ForEachTile<MultiplyTile<T>, kWidth>,
                                     ForEachTile<DotTile<T>, 1>,
                                     [](const PanelCopy& copy) { PackElements<T>(copy, kWidth); }};

}  // namespace

const ProductKernels& ComplexProductKernels(DType dtype) {
  return *Dispatch<Complex64, Complex128>(dtype, []<typename T>() { return &kKernels<T>; });
}

}  // namespace millrace::cpu
