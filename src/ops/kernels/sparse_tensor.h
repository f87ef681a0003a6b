#pragma once

#include <span>
#include <vector>

#include "ops/host_context.h"
#include "ops/shape_inference.h"

namespace millrace::ops {

// A list of entries, each an index and a value, whose three parts are known to fit together.
class SparseTensor {
 public:
  using Index = std::span<const int64_t>;

  SparseTensor(Tensor indices, Tensor values, const Tensor& shape);
  // From three inputs in a row.
  SparseTensor(const HostContext& op, int first_input)
      : SparseTensor(op.Input(first_input), op.Input(first_input + 1), op.Input(first_input + 2)) {}

  const Tensor& indices() const { return indices_; }
  const Tensor& values() const { return values_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return values_.size(); }
  Index index(int64_t entry) const { return {first_index_ + entry * dims_.size(), dims_.size()}; }

  void RequireInBounds() const;
  // In row-major order, and none twice.
  void RequireOrdered() const;
  // The entries, stably sorted by their coordinates on `axes`.
  std::vector<int64_t> OrderBy(const Dims& axes) const;
  // Where each run of equal coordinates on `axes` starts in `order`, and then the end.
  std::vector<int64_t> Groups(std::span<const int64_t> order, const Dims& axes) const;
  SparseTensor Take(std::span<const int64_t> entries) const;
  SparseTensor Ordered() const;

  // Indices, values and shape.
  std::vector<Tensor> Parts() const;

 private:
  Tensor indices_;
  Tensor values_;
  Dims dims_;
  const int64_t* first_index_;
};

bool Precedes(SparseTensor::Index a, SparseTensor::Index b);

// The indices and the shape of the matrix whose row r has splits[r + 1] - splits[r] entries at its left.
SparseTensor LeftAligned(std::span<const int64_t> splits, Tensor values);

// Says that three outputs are the indices, values and shape of a sparse tensor. The rank may be unknown.
void SetSparseShapes(const ShapeContext& op, int64_t rank, int indices = 0, int values = 1, int shape = 2);
inline void SparseMatrixShapes(ShapeContext& op) { SetSparseShapes(op, 2); }
// With the rank of the sparse tensor whose indices are the first input.
void SameRankShapes(ShapeContext& op);

}  // namespace millrace::ops
