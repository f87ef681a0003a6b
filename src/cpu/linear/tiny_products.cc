#include "cpu/linear/tiny_products.h"

#include "cpu/linear/tasks.h"

namespace millrace::cpu {
namespace {

// Of the rows and the depth. Past it, a job's hundred cycles are small beside the arithmetic.
constexpr int64_t kMostSide = 16;
// Their operands and results stay in L1 while the rows are done a few at a time.
constexpr int64_t kMatricesAtOnce = 64;

}  // namespace

TinyProducts::TinyProducts(const MatMulShape& shape, const ProductKernels& kernels)
    : kernels_(&kernels),
      elements_(shape.dtype),
      batch_(shape.batch[0]),
      rows_(shape.rows[0]),
      depth_(shape.depth[0]),
      columns_(shape.columns) {}

std::optional<TinyProducts> TinyProducts::For(const MatMulShape& shape, const ProductKernels& kernels) {
  if (kernels.multiply_narrow == nullptr || shape.batch.size() != 1 || shape.rows.size() != 1 ||
      shape.depth.size() != 1 || shape.bias_per_batch ||
      (shape.right_column_stride != 1 && shape.columns != 1)) {
    return std::nullopt;
  }
  const ProductAxis& batch = shape.batch[0];
  const ProductAxis& rows = shape.rows[0];
  const bool is_dense =
      batch.out == rows.size * shape.columns && (rows.size == 1 || rows.out == shape.columns);
  const bool is_tiny =
      rows.size <= kMostSide && shape.depth[0].size <= kMostSide && shape.columns < kernels.lanes;
  return batch.size > 1 && is_dense && is_tiny ? std::optional(TinyProducts(shape, kernels)) : std::nullopt;
}

void TinyProducts::Run(const Operands& operands, const Workers& workers) const {
  int64_t left_rows[kMostSide];
  int64_t out_rows[kMostSide];
  for (int64_t i = 0; i < rows_.size; ++i) {
    left_rows[i] = i * rows_.left;
    out_rows[i] = i * columns_;
  }
  const int64_t pieces = CeilDiv(batch_.size, kMatricesAtOnce);
  const int64_t tasks =
      TaskCount(static_cast<double>(batch_.size * rows_.size * (depth_.size + 4)), workers.count());
  ForItems(workers, pieces, tasks, [&](int64_t piece, int worker) {
    const Range some = Piece(batch_.size, 1, pieces, piece);
    kernels_->multiply_narrow({.rows = rows_.size,
                               .columns = columns_,
                               .left = elements_.At(operands.left, some.first * batch_.left),
                               .left_rows = left_rows,
                               .segment_length = depth_.size,
                               .left_step = depth_.left,
                               .right = elements_.At(operands.right, some.first * batch_.right),
                               .right_step = depth_.right,
                               .to = elements_.DestinationAt(operands, some.first * batch_.out, 0),
                               .out_rows = out_rows},
                              {batch_.left, batch_.right, batch_.out}, some.count);
    elements_.Announce(operands, some.first * batch_.out, some.count * rows_.size, columns_, columns_,
                       worker);
  });
}

}  // namespace millrace::cpu
