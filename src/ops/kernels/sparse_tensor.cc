#include "ops/kernels/sparse_tensor.h"

#include <numeric>

#include "ops/kernels/elements.h"

namespace millrace::ops {

SparseTensor::SparseTensor(Tensor indices, Tensor values, const Tensor& shape)
    : indices_(std::move(indices)), values_(std::move(values)) {
  Require(indices_.rank() == 2 && values_.rank() == 1 && shape.rank() == 1 &&
              indices_.dims()[0] == values_.size() && indices_.dims()[1] == shape.size(),
          "a sparse tensor needs indices [n,rank], values [n] and a shape [rank], got {}, {} and {}",
          indices_.dims(), values_.dims(), shape.dims());
  Require(shape.size() <= kMaxRank, "rank {} is above the limit of {}", shape.size(), kMaxRank);
  indices_ = indices_.ConvertedTo(DType::kI64);
  first_index_ = indices_.data<int64_t>();
  dims_ = shape.ToInts();
  for (const int64_t dim : dims_) Require(dim >= 0, "the dense shape {} has a negative size", dims_);
}

void SparseTensor::RequireInBounds() const {
  for (int64_t entry = 0; entry < size(); ++entry) {
    const Index at = index(entry);
    for (int axis = 0; axis < rank(); ++axis) {
      if (at[axis] < 0 || at[axis] >= dims_[axis]) {
        Fail(Code::kInvalidArgument, "indices[{}] = {} is out of bounds for shape {}", entry, Dims(at),
             dims_);
      }
    }
  }
}

void SparseTensor::RequireOrdered() const {
  for (int64_t entry = 1; entry < size(); ++entry) {
    if (Precedes(index(entry - 1), index(entry))) continue;
    Fail(Code::kInvalidArgument, "indices[{}] = {} is {}", entry, Dims(index(entry)),
         Precedes(index(entry), index(entry - 1)) ? "out of order; SparseReorder sorts indices" : "repeated");
  }
}

std::vector<int64_t> SparseTensor::OrderBy(const Dims& axes) const {
  std::vector<int64_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  const auto precedes = [&](int64_t a, int64_t b) {
    for (const int64_t axis : axes) {
      if (index(a)[axis] != index(b)[axis]) return index(a)[axis] < index(b)[axis];
    }
    return a < b;
  };
  if (!std::is_sorted(order.begin(), order.end(), precedes)) std::sort(order.begin(), order.end(), precedes);
  return order;
}

std::vector<int64_t> SparseTensor::Groups(std::span<const int64_t> order, const Dims& axes) const {
  std::vector<int64_t> starts;
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    const auto differs = [&](int64_t axis) { return index(order[i - 1])[axis] != index(order[i])[axis]; };
    if (i == 0 || std::any_of(axes.begin(), axes.end(), differs)) starts.push_back(i);
  }
  starts.push_back(std::ssize(order));
  return starts;
}

SparseTensor SparseTensor::Take(std::span<const int64_t> entries) const {
  return {TakeRows(indices_, entries), TakeRows(values_, entries), IntVector(dims_)};
}

SparseTensor SparseTensor::Ordered() const {
  const std::vector<int64_t> order = OrderBy(AxisRange(0, rank()));
  return std::is_sorted(order.begin(), order.end()) ? *this : Take(order);
}

std::vector<Tensor> SparseTensor::Parts() const { return {indices_, values_, IntVector(dims_)}; }

bool Precedes(SparseTensor::Index a, SparseTensor::Index b) {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
}

SparseTensor LeftAligned(std::span<const int64_t> splits, Tensor values) {
  const Tensor indices(DType::kI64, {splits.back(), 2});
  int64_t* next = indices.data<int64_t>();
  Dims dims = {std::ssize(splits) - 1, 0};
  for (int64_t row = 0; row < dims[0]; ++row) {
    const int64_t length = splits[row + 1] - splits[row];
    dims[1] = std::max(dims[1], length);
    for (int64_t column = 0; column < length; ++column) {
      *next++ = row;
      *next++ = column;
    }
  }
  return {indices, std::move(values), IntVector(dims)};
}

void SetSparseShapes(const ShapeContext& op, int64_t rank, int indices, int values, int shape) {
  op.Output(indices).shape = Dims{kUnknownDim, rank};
  op.Output(values).shape = Dims{kUnknownDim};
  op.Output(shape).shape = Dims{rank};
}

void SameRankShapes(ShapeContext& op) { SetSparseShapes(op, InferredDim(op, 0, 1)); }

}  // namespace millrace::ops
