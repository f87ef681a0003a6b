#include "ops/state/tensor_list.h"

#include <algorithm>

namespace millrace::ops {
namespace {

// An item takes about 100 bytes even when it is not set.
constexpr int64_t kMostItems = int64_t{1} << 26;

void RequireIndex(const TensorList& list, int64_t index) {
  Require(index >= 0 && index < std::ssize(list.items), "index {} is not in a list of {} items", index,
          list.items.size());
}

const Dims& Definite(const PartialShape& shape) {
  Require(shape && IsFullyKnown(*shape), "no item is set, and the element shape {} is not fully known",
          shape);
  return *shape;
}

}  // namespace

PartialShape ElementShapeOf(const Tensor& encoded) {
  if (encoded.rank() == 0) {
    Require(encoded.IntAt(0) == kUnknownDim, "a scalar element shape must be -1, got {}", encoded.IntAt(0));
    return std::nullopt;
  }
  Dims dims = encoded.ToInts();
  Require(encoded.rank() == 1 &&
              std::all_of(dims.begin(), dims.end(), [](int64_t d) { return d >= kUnknownDim; }),
          "{} is not an element shape", dims);
  return dims;
}

PartialShape MergeItemShapes(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return a ? a : b;
  PartialShape merged = MergeDims(*a, *b);
  Require(merged.has_value(), "the item shapes {} and {} do not agree", a, b);
  return merged;
}

std::vector<Tensor> SplitRows(const Tensor& tensor, const Dims& lengths) {
  std::vector<Tensor> parts;
  int64_t first = 0;
  for (const int64_t length : lengths) {
    parts.push_back(tensor.Rows(first, CheckedSum(first, length)));
    first += length;
  }
  Require(first == tensor.dim(0), "the lengths add up to {}, but the tensor has shape {}", first,
          tensor.dims());
  return parts;
}

void TensorList::RequireDType(DType wanted) const {
  Require(dtype == wanted, "the list holds {}, not {}", dtype, wanted);
}

Tensor TensorList::Get(int64_t index, const PartialShape& hint) const {
  RequireIndex(*this, index);
  if (items[index]) return items[index];
  PartialShape shape = MergeItemShapes(element_shape, hint);
  for (auto item = items.begin(); !(shape && IsFullyKnown(*shape)) && item != items.end(); ++item) {
    if (*item) shape = MergeItemShapes(shape, item->dims());
  }
  return Tensor::Zeros(dtype, Definite(shape));
}

Tensor TensorList::Stack(const Dims& indices, const PartialShape& hint) const {
  PartialShape shape = MergeItemShapes(element_shape, hint);
  for (const int64_t index : indices) {
    RequireIndex(*this, index);
    if (items[index]) shape = MergeItemShapes(shape, items[index].dims());
  }
  const Dims dims = Dims{std::ssize(indices)} + Definite(shape);
  if (indices.size() == 1 && items[indices[0]]) return items[indices[0]].Reshaped(dims);
  const bool is_full = std::ranges::all_of(indices, [&](int64_t index) { return bool{items[index]}; });
  Tensor stacked = is_full ? Tensor(dtype, dims) : Tensor::Zeros(dtype, dims);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (const Tensor& item = items[indices[i]]) stacked.CopyFrom(i * item.size(), item, 0, item.size());
  }
  return stacked;
}

std::vector<Tensor> TensorList::Concat(const PartialShape& hint) const {
  const auto rest_of = [](const PartialShape& shape) -> PartialShape {
    Require(!shape || !shape->empty(), "scalars cannot be concatenated");
    return shape ? PartialShape(shape->from(1)) : std::nullopt;
  };
  PartialShape rest = MergeItemShapes(rest_of(element_shape), rest_of(hint));
  std::vector<Tensor> parts;
  std::vector<int64_t> lengths;
  int64_t total = 0;
  // Finding the shape of an item that was never set takes a search, so that is done once.
  Tensor zeros;
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    if (!items[i] && !zeros) zeros = Get(i, hint);
    const Tensor& part = parts.emplace_back(items[i] ? items[i] : zeros);
    rest = MergeItemShapes(rest, rest_of(part.dims()));
    total = CheckedSum(total, lengths.emplace_back(part.dim(0)));
  }
  const Tensor joined(dtype, Dims{total} + Definite(rest));
  int64_t position = 0;
  for (const Tensor& part : parts) {
    joined.CopyFrom(position, part, 0, part.size());
    position += part.size();
  }
  return {joined, Tensor::Vector(lengths)};
}

void TensorList::Set(int64_t index, Tensor item) {
  RequireIndex(*this, index);
  RequireDType(item.dtype());
  MergeItemShapes(element_shape, item.dims());
  items[index] = std::move(item);
}

void TensorList::Resize(int64_t size) {
  Require(size >= 0, "a list cannot have {} items", size);
  Require(max_size < 0 || size <= max_size, "the list may hold at most {} items", max_size);
  if (size > kMostItems)
    Fail(Code::kResourceExhausted, "a list of {} items is above the limit of {}", size, kMostItems);
  items.resize(size);
}

}  // namespace millrace::ops
