#include "ops/kernels/elements.h"

#include <cstring>

namespace millrace::ops {
namespace {

template <size_t kBytes>
void TakeSmallRows(const std::byte* source, std::span<const int64_t> rows, std::byte* into) {
  for (size_t i = 0; i < rows.size(); ++i) std::memcpy(into + i * kBytes, source + rows[i] * kBytes, kBytes);
}

}  // namespace

Tensor StringVector(std::span<const std::string_view> texts) {
  const Tensor vector(DType::kString, {std::ssize(texts)});
  std::copy(texts.begin(), texts.end(), vector.data<TString>());
  return vector;
}

Tensor IntVector(std::span<const int64_t> values, DType dtype) {
  return Tensor::FromInts(dtype, {std::ssize(values)}, values);
}

Tensor TakeRows(const Tensor& source, std::span<const int64_t> rows) {
  const Dims row_dims = source.dims().from(1);
  const Tensor taken(source.dtype(), Dims{std::ssize(rows)} + row_dims);
  const int64_t width = ElementCount(row_dims);
  const size_t bytes = width * ElementSize(source.dtype());
  if (bytes == 4) {
    TakeSmallRows<4>(source.bytes(), rows, taken.bytes());
  } else if (bytes == 8) {
    TakeSmallRows<8>(source.bytes(), rows, taken.bytes());
  } else {
    for (int64_t i = 0; i < std::ssize(rows); ++i) taken.CopyFrom(i * width, source, rows[i] * width, width);
  }
  return taken;
}

void FillWith(const Tensor& tensor, int64_t first, int64_t last, const Tensor& pattern) {
  if (first == last) return;
  tensor.CopyFrom(first, pattern, 0, pattern.size());
  for (int64_t done = pattern.size(); done < last - first; done *= 2) {
    tensor.CopyFrom(first + done, tensor, first, std::min(done, last - first - done));
  }
}

Tensor JoinVectors(std::span<const Tensor> vectors, DType dtype) {
  int64_t size = 0;
  for (const Tensor& vector : vectors) size += vector.size();
  const Tensor joined(dtype, {size});
  int64_t position = 0;
  for (const Tensor& vector : vectors) {
    joined.CopyFrom(position, vector, 0, vector.size());
    position += vector.size();
  }
  return joined;
}

Tensor CheckedRowSplits(const Tensor& splits, int64_t size) {
  Require(splits.rank() == 1 && splits.size() > 0,
          "row splits must be a vector that is not empty, got shape {}", splits.dims());
  const Tensor wide = splits.ConvertedTo(DType::kI64);
  const std::span<const int64_t> values = wide.values<int64_t>();
  if (values.front() != 0 || values.back() != size || !std::is_sorted(values.begin(), values.end())) {
    Fail(Code::kInvalidArgument, "row splits must rise from 0 to {}, the number of values, got {}", size,
         Summarize(wide));
  }
  return wide;
}

int64_t LongestRow(const Dims& splits) {
  int64_t longest = 0;
  for (size_t i = 1; i < splits.size(); ++i) longest = std::max(longest, splits[i] - splits[i - 1]);
  return longest;
}

int64_t FlatPosition(std::span<const int64_t> index, const Dims& dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) position = position * dims[axis] + index[axis];
  return position;
}

int64_t BroadcastPosition(const Dims& index, const Dims& dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    position = position * dims[axis] + (dims[axis] == 1 ? 0 : index[index.size() - dims.size() + axis]);
  }
  return position;
}

int64_t InferredDim(const ShapeContext& op, InputName input, int axis) {
  const PartialShape& shape = op.Input(input).shape;
  return shape && axis < std::ssize(*shape) ? (*shape)[axis] : kUnknownDim;
}

}  // namespace millrace::ops
