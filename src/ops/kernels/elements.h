#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "ops/shape_inference.h"

namespace millrace::ops {

// A tensor of the same shape with convert(text) for each string. T is the element type.
template <typename T, typename Convert>
Tensor MapStrings(const Tensor& strings, const Convert& convert) {
  const Tensor mapped(kDTypeOf<T>, strings.dims());
  T* next = mapped.data<T>();
  for (const TString& text : strings.values<TString>()) *next++ = convert(text.view());
  return mapped;
}

Tensor StringVector(std::span<const std::string_view> texts);
Tensor IntVector(std::span<const int64_t> values, DType dtype = DType::kI64);

// The given rows of a tensor of any dtype. They must exist.
Tensor TakeRows(const Tensor& source, std::span<const int64_t> rows);

// Fills elements [first, last) with copies of `pattern`, whose size must divide their number.
void FillWith(const Tensor& tensor, int64_t first, int64_t last, const Tensor& pattern);

// The vectors one after another.
Tensor JoinVectors(std::span<const Tensor> vectors, DType dtype);

// The rows of a ragged tensor, as int64. Requires that they start at 0, never fall, and end at `size`.
Tensor CheckedRowSplits(const Tensor& splits, int64_t size);
int64_t LongestRow(const Dims& splits);

// Where an index lies among the elements of shape `dims`. Any further coordinates are ignored.
int64_t FlatPosition(std::span<const int64_t> index, const Dims& dims);
// The same for an index into a shape that `dims` is broadcast to.
int64_t BroadcastPosition(const Dims& index, const Dims& dims);

// For a shape rule: the size of an input along an axis, or kUnknownDim.
int64_t InferredDim(const ShapeContext& op, InputName input, int axis);

}  // namespace millrace::ops
