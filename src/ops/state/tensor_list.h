#pragma once

#include <vector>

#include "base/tensor.h"

namespace millrace::ops {

// The value in a TensorList's variant scalar. Lists are values: one is changed only by its sole owner.
struct TensorList : Object {
  static constexpr std::string_view kKind = "tensor list";

  DType dtype = DType::kInvalid;
  PartialShape element_shape;
  // -1 for no limit.
  int64_t max_size = -1;
  // An item that was never set is no tensor at all, and reads as zeros.
  std::vector<Tensor> items;

  // These throw INVALID_ARGUMENT on a wrong index, dtype or shape. `hint` is what the reader knows of an
  // item's shape, which matters only for those that were never set.
  Tensor Get(int64_t index, const PartialShape& hint) const;
  Tensor Stack(const Dims& indices, const PartialShape& hint) const;
  // Joins the items along their first axis. Returns that, and the int64 length of each.
  std::vector<Tensor> Concat(const PartialShape& hint) const;
  void Set(int64_t index, Tensor item);
  void Resize(int64_t size);

  void RequireDType(DType wanted) const;
  Dims AllIndices() const { return AxisRange(0, std::ssize(items)); }
};

// An element_shape input: the scalar -1 for an unknown rank, or else a vector that may hold -1.
PartialShape ElementShapeOf(const Tensor& encoded);
// What both say of an item's shape; INVALID_ARGUMENT if they disagree.
PartialShape MergeItemShapes(const PartialShape& a, const PartialShape& b);
// Cuts along the first axis.
std::vector<Tensor> SplitRows(const Tensor& tensor, const Dims& lengths);

}  // namespace millrace::ops
