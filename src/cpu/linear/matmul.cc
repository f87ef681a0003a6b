#include "cpu/linear/matmul.h"

#include <vector>

#include "cpu/linear/packing.h"
#include "cpu/linear/product_schedule.h"
#include "cpu/linear/tasks.h"
#include "cpu/linear/tiny_products.h"
#include "cpu/target.h"

namespace millrace::cpu {
namespace {

// Batches that share one right operand are more rows of one product.
MatMulShape WithFewestAxes(MatMulShape shape) {
  ProductAxes batch;
  ProductAxes shared;
  for (const ProductAxis& axis : shape.batch)
    (axis.right == 0 && !shape.bias_per_batch ? shared : batch).push_back(axis);
  shape.batch = Merged(batch);
  shape.rows = Merged(shared + shape.rows);
  return shape;
}

bool CanDot(const ProductKernels& kernels, const ProductAxis& segment) {
  return kernels.dot != nullptr && segment.left == 1 && segment.size >= kernels.lanes;
}

// Compares the time that a row takes, in 14ths of a cycle. The dot kernel pays for summing across each
// vector, which takes 3 shuffles for 8 lanes and 5 for 16.
bool DotIsQuicker(const ProductKernels& kernels, int64_t columns, const ProductAxes& left_depth) {
  const ProductAxis& segment = left_depth.back();
  if (!CanDot(kernels, segment) || columns >= kernels.lanes) return false;
  const int64_t depth = Count(left_depth);
  const int64_t vectors = depth / segment.size * CeilDiv(segment.size + 1, kernels.lanes);
  return columns * (7 * vectors + (kernels.lanes > 8 ? 70 : 40)) < 7 * depth;
}

// Columns that fill half a vector or less do better with shorter vectors: those may be full, or fit in a
// segment, and on Zen 4 they take half the time.
const ProductKernels& BestKernels(const MatMulShape& shape) {
  const ProductKernels& whole = ProductKernelsFor(shape.dtype);
  const ProductKernels* half = HalfWidthProductKernels(shape.dtype);
  if (half == nullptr || shape.columns > half->lanes) return whole;
  return DotIsQuicker(whole, shape.columns, MergedFor(&ProductAxis::left, shape.depth)) ? whole : *half;
}

}  // namespace

class MatMul::Plan {
 public:
  Plan(const MatMulShape& shape, const ConstantWeights& weights, const Workers& workers);

  ScratchSizes scratch_sizes() const {
    const ScratchSizes own = {partial_bytes_ + packed_bytes_, right_bytes_ + left_bytes_};
    return swapped_ ? own.Or(swapped_->scratch_sizes()) : own;
  }
  void Run(const Operands& operands, const Workers& workers) const;

  bool CanRunColumns() const {
    return packed_ && batch_ == 1 && schedule_.slices == 1 && schedule_.row_blocks == 1;
  }
  void RunColumns(const Operands& operands, Range columns) const {
    RunJob(operands, {0, 0, {0, rows_}, columns, 0});
  }
  int64_t column_unit() const { return schedule_.column_unit; }

 private:
  // A block of the output, summed over one slice of the depth.
  struct Job {
    int64_t matrix;
    int64_t slice;
    Range rows;
    Range columns;
    int worker;
  };

  void ChooseKernel(bool constant_right);
  bool LeftIsFar(const Workers& workers) const;
  void PlanSwapped(const Workers& workers);
  void RunSwapped(const Operands& operands, const Workers& workers) const;
  void ReserveScratch();
  Job JobAt(int64_t item, int worker) const;
  void RunJob(const Operands& operands, const Job& job) const;
  void PointAtRight(const Operands& operands, const Job& job, Range depths, Range columns,
                    ProductBlock& block) const;
  void CopyLeft(const Operands& operands, const Job& job, const DepthBlock& depth, int64_t* rows,
                ProductBlock& block) const;
  void AddSlices(const Operands& operands) const;
  void Announce(const Operands& operands, const Job& job) const;

  Destination DestinationAt(const Operands& operands, int64_t matrix, int64_t column) const {
    return elements_.DestinationAt(operands, Locate(shape_.batch, matrix).out + column,
                                   column + (shape_.bias_per_batch ? matrix * shape_.columns : 0));
  }
  bool ReadsRightInPlace(int64_t columns) const {
    return right_in_place_ && (uses_dot_ || uses_narrow_ || columns % kernels_.lanes == 0);
  }
  int64_t PaddedColumns() const { return RoundUp(shape_.columns, kernels_.lanes); }

  MatMulShape shape_;
  const ProductKernels& kernels_;
  Elements elements_;
  ProductAxes left_depth_;
  ProductAxes out_rows_;
  PanelLayout right_;
  int64_t batch_;
  int64_t rows_;
  int64_t depth_;

  bool uses_dot_ = false;
  bool uses_narrow_ = false;
  bool right_in_place_ = false;
  bool copies_left_ = false;
  int64_t next_left_ = 0;
  std::vector<int64_t> segments_;
  ProductSchedule schedule_;
  int64_t jobs_ = 0;
  PackedWeights packed_;
  std::optional<TinyProducts> tiny_;
  Tensor ones_;  // The left operand of the product that adds up the slices.

  // A transposed matrix times a vector is that vector times the matrix, which has the long rows that kernels
  // like.
  std::unique_ptr<const Plan> swapped_;

  // Scratch memory, in order. The last two are for each worker.
  int64_t partial_bytes_ = 0;
  int64_t packed_bytes_ = 0;
  int64_t right_bytes_ = 0;
  int64_t left_bytes_ = 0;
};

MatMul::Plan::Plan(const MatMulShape& shape, const ConstantWeights& weights, const Workers& workers)
    : shape_(WithFewestAxes(shape)),
      kernels_(BestKernels(shape)),
      elements_(shape.dtype),
      left_depth_(MergedFor(&ProductAxis::left, shape.depth)),
      out_rows_(MergedFor(&ProductAxis::out, shape_.rows)),
      right_{&kernels_,
             elements_,
             MergedFor(&ProductAxis::right, shape_.batch),
             MergedFor(&ProductAxis::right, shape.depth),
             shape.columns,
             shape.right_column_stride,
             kernels_.PanelWidth(shape.columns),
             shape.bias_per_batch},
      batch_(Count(shape_.batch)),
      rows_(Count(shape_.rows)),
      depth_(Count(shape.depth)) {
  if (batch_ == 0 || rows_ == 0 || shape.columns == 0) return;
  const bool constant_right = static_cast<bool>(weights.values);
  ForEachRun(left_depth_, {0, depth_},
             [&](int64_t, const ProductAxis& run) { segments_.push_back(run.left); });
  ChooseKernel(constant_right);
  if (constant_right) {
    packed_ = SharePacked(weights, right_, workers);
  } else if (!right_in_place_ && rows_ > kMostBlockRows && batch_ == 1) {
    // Each block of rows would pack it again.
    packed_bytes_ = right_.PackedBytes();
  }
  if (!constant_right) PlanSwapped(workers);
  if (LeftIsFar(workers)) next_left_ = kTileRows * shape_.rows.back().left;
  schedule_ =
      ProductSchedule({batch_, rows_, std::ssize(segments_), left_depth_.back().size, shape.columns,
                       right_.width, kernels_.lanes, elements_.size(), constant_right || packed_bytes_ != 0,
                       copies_left_, right_in_place_ ? right_.depth[0].right : 0},
                      workers.count());
  jobs_ = batch_ * schedule_.slices * schedule_.row_blocks * schedule_.column_blocks;
  if (schedule_.slices > 1)
    ones_ = Tensor::FromInts(shape.dtype, {schedule_.slices}, Dims(schedule_.slices, 1));
  ReserveScratch();
  if (!packed_ && !uses_dot_ && !swapped_) tiny_ = TinyProducts::For(shape_, kernels_);
}

void MatMul::Plan::ChooseKernel(bool constant_right) {
  const ProductAxis& segment = left_depth_.back();
  const bool right_is_matrix = !constant_right && right_.depth.size() == 1;
  const bool left_is_matrix = shape_.rows.size() == 1 && left_depth_.size() == 1;
  const int64_t right_step = right_.depth[0].right;
  Invariant(shape_.rows_per_left_scale == 0 || (left_is_matrix && batch_ == 1),
            "a scaled operand is a matrix");

  // The narrow kernel has small tiles, but it copies no operand, and stores part of a vector quickly.
  constexpr int64_t kFew = 8;
  const bool can_narrow =
      kernels_.multiply_narrow != nullptr && shape_.columns < kernels_.lanes && segments_.size() == 1;
  if (can_narrow && right_is_matrix && right_.column_stride == 1 && rows_ <= kFew && rows_ < shape_.columns &&
      shape_.rows_per_left_scale == 0) {
    uses_narrow_ = right_in_place_ = true;
    return;
  }
  if (CanDot(kernels_, segment)) {
    // A few rows do not repay the transposition of a right operand whose columns are runs.
    const bool right_is_transposed = right_is_matrix && right_step == 1;
    uses_dot_ = DotIsQuicker(kernels_, shape_.columns, left_depth_) ||
                (right_is_transposed && rows_ <= kTileRows && segment.size >= 4 * kernels_.lanes);
    right_in_place_ = uses_dot_ && right_is_transposed;
  }
  if (uses_dot_) {
    right_.width = 1;
  } else {
    // Rows that are far apart fall into few cache sets, which matters only if they are read again.
    constexpr int64_t kNearBytes = 512;
    const auto is_near = [&](int64_t stride) { return std::abs(stride) * elements_.size() <= kNearBytes; };
    right_in_place_ =
        right_is_matrix && right_.column_stride == 1 && (rows_ <= kTileRows || is_near(right_step));
    copies_left_ = left_is_matrix && shape_.rows[0].left == 1 && !is_near(segment.left) &&
                   shape_.columns > 2 * right_.width;
    uses_narrow_ = can_narrow && depth_ <= kFew;
  }
  copies_left_ |= shape_.rows_per_left_scale != 0;
}

// Whether its rows are runs that come from beyond L2. They are too short for the processor to fetch ahead.
bool MatMul::Plan::LeftIsFar(const Workers& workers) const {
  if (copies_left_ || depth_ == 0 || left_depth_.size() != 1 || left_depth_[0].left != 1) return false;
  return batch_ * rows_ > workers.count() * Caches().level2 / elements_.size() / depth_;
}

void MatMul::Plan::PlanSwapped(const Workers& workers) {
  const ProductAxis& rows = shape_.rows[0];
  if (shape_.columns != 1 || shape_.rows.size() != 1 || rows.left != 1 || rows.out != 1 || rows_ < 2 ||
      copies_left_)
    return;
  MatMulShape swapped = {
      .dtype = shape_.dtype, .batch = shape_.batch, .depth = shape_.depth, .columns = rows_};
  for (ProductAxis& axis : swapped.batch) std::swap(axis.left, axis.right);
  for (ProductAxis& axis : swapped.depth) std::swap(axis.left, axis.right);
  swapped_ = std::make_unique<Plan>(swapped, ConstantWeights(), workers);
}

void MatMul::Plan::RunSwapped(const Operands& operands, const Workers& workers) const {
  const auto as_column = [&](const OutputBlock& block) {
    for (int64_t r = 0; r < block.rows; ++r) {
      elements_.Announce(operands, block.first + r * block.row_stride, block.columns, 1, 1, block.worker);
    }
  };
  const BlockCallback on_block = as_column;
  Operands swapped = operands;
  std::swap(swapped.left, swapped.right);
  swapped.epilogue.on_block = &on_block;
  swapped_->Run(swapped, workers);
}

void MatMul::Plan::ReserveScratch() {
  const auto most = [](int64_t total, int64_t unit, int64_t pieces) {
    return CeilDiv(CeilDiv(total, unit), pieces) * unit;
  };
  if (schedule_.slices > 1)
    partial_bytes_ = elements_.AlignedBytes(schedule_.slices * batch_ * rows_ * PaddedColumns());
  if (!packed_ && packed_bytes_ == 0 && !ReadsRightInPlace(shape_.columns)) {
    right_bytes_ = elements_.AlignedBytes(
        schedule_.most_depth * std::min(schedule_.column_step, most(shape_.columns, schedule_.column_unit,
                                                                    schedule_.column_blocks)));
  }
  if (copies_left_) {
    const int64_t rows = most(rows_, kTileRows, schedule_.row_blocks);
    left_bytes_ =
        elements_.AlignedBytes((rows + 2 * kernels_.lanes) * (schedule_.most_depth + 2 * kernels_.lanes));
  }
}

void MatMul::Plan::Run(const Operands& operands, const Workers& workers) const {
  if (tiny_) return tiny_->Run(operands, workers);
  if (swapped_ && operands.epilogue.bias == nullptr && operands.epilogue.last_bias == nullptr)
    return RunSwapped(operands, workers);
  if (packed_bytes_ != 0)
    right_.PackAll(operands.right, nullptr, operands.scratch.shared + partial_bytes_, workers);
  if (jobs_ == 1) return RunJob(operands, {0, 0, {0, rows_}, {0, shape_.columns}, 0});
  ForItems(workers, jobs_, schedule_.tasks,
           [&](int64_t item, int worker) { RunJob(operands, JobAt(item, worker)); });
  if (schedule_.slices > 1) AddSlices(operands);
}

MatMul::Plan::Job MatMul::Plan::JobAt(int64_t item, int worker) const {
  const auto take = [&](int64_t count) {
    const int64_t index = count == 1 ? 0 : item % count;
    if (count != 1) item /= count;
    return index;
  };
  int64_t column_block = schedule_.by_rows ? take(schedule_.column_blocks) : 0;
  const int64_t row_block = take(schedule_.row_blocks);
  if (!schedule_.by_rows) column_block = take(schedule_.column_blocks);
  const int64_t slice = take(schedule_.slices);
  return {item, slice, Piece(rows_, schedule_.row_unit, schedule_.row_blocks, row_block),
          Piece(shape_.columns, schedule_.column_unit, schedule_.column_blocks, column_block), worker};
}

void MatMul::Plan::RunJob(const Operands& operands, const Job& job) const {
  int64_t left_rows[kMostBlockRows];
  int64_t out_rows[kMostBlockRows];
  ForEachRun(shape_.rows, job.rows, [&](int64_t done, const ProductAxis& run) {
    const ProductAxis step = shape_.rows.back();
    for (int64_t i = 0; i < run.size; ++i) {
      left_rows[done + i] = run.left + i * step.left;
      out_rows[done + i] = run.out + i * step.out;
    }
  });
  Destination to = DestinationAt(operands, job.matrix, job.columns.first);
  if (schedule_.slices > 1) {
    const int64_t first_row = (job.slice * batch_ + job.matrix) * rows_ + job.rows.first;
    to = {.out = elements_.At(operands.scratch.shared, job.columns.first)};
    for (int64_t i = 0; i < job.rows.count; ++i) out_rows[i] = (first_row + i) * PaddedColumns();
  }

  const int64_t left_offset = Locate(shape_.batch, job.matrix).left;
  const Range blocks = Piece(std::ssize(schedule_.depth_blocks), 1, schedule_.slices, job.slice);
  for (int64_t index = blocks.first; index < blocks.end(); ++index) {
    const DepthBlock& depth = schedule_.depth_blocks[index];
    ProductBlock block;
    block.rows = job.rows.count;

    block.left_step = left_depth_.back().left;
    block.left = elements_.At(operands.left, left_offset + depth.within.first * block.left_step);
    block.left_rows = left_rows;
    block.segments = segments_.data() + depth.segments.first;
    block.segment_count = depth.segments.count;
    block.segment_length = depth.within.count;
    block.out_rows = out_rows;
    block.next_left = next_left_;
    if (copies_left_) CopyLeft(operands, job, depth, left_rows, block);
    for (int64_t done = 0; done < job.columns.count; done += block.columns) {
      block.columns = std::min(schedule_.column_step, job.columns.count - done);
      // A partial vector cannot be read in place, but only its own panel needs to be copied.
      if (right_in_place_ && block.columns % kernels_.lanes != 0 && block.columns > right_.width)
        block.columns -= block.columns % right_.width;
      block.to = elements_.Shifted(to.ForPart(index == blocks.first, index + 1 == blocks.end()), done);
      PointAtRight(operands, job, depth.depths, {job.columns.first + done, block.columns}, block);
      if (uses_narrow_) {
        kernels_.multiply_narrow(block, {}, 1);
      } else {
        (uses_dot_ ? kernels_.dot : kernels_.multiply)(block);
      }
    }
  }
  if (schedule_.slices == 1) Announce(operands, job);
}

void MatMul::Plan::PointAtRight(const Operands& operands, const Job& job, Range depths, Range columns,
                                ProductBlock& block) const {
  const int64_t width = right_.width;
  block.panel_width = width;
  block.right_step = width;
  block.next_right = 0;
  if (packed_ || packed_bytes_ != 0) {
    const int64_t matrix = job.matrix == 0 ? 0 : job.matrix * right_.PackedSize();
    const int64_t start = columns.first * depth_ + depths.first * width;
    const int64_t next_column = columns.end() == shape_.columns ? 0 : columns.end();
    const int64_t next_depth = columns.end() < job.columns.end() ? depths.first : depths.end();
    block.right =
        elements_.At(packed_ ? packed_.get() : operands.scratch.shared + partial_bytes_, matrix + start);
    block.panel_stride = depth_ * width;
    const int64_t same_job =
        (columns.end() < job.columns.end() ? columns.end() : job.columns.first) * depth_ + next_depth * width;
    block.next_right = (next_depth < depth_ ? same_job : next_column * depth_) - start;
    return;
  }
  const void* matrix = elements_.At(operands.right, Locate(shape_.batch, job.matrix).right);
  if (ReadsRightInPlace(columns.count)) {
    block.right_step = right_.depth[0].right;
    block.right =
        elements_.At(matrix, depths.first * block.right_step + columns.first * right_.column_stride);
    block.panel_stride = width * right_.column_stride;
    return;
  }
  void* panels = operands.scratch.Of(job.worker);
  block.right = panels;
  block.panel_stride = depths.count * width;
  right_.PackBlock(matrix, nullptr, depths, columns, panels, block.panel_stride);
}

// Copies the block's part of the left matrix, either scaling it or keeping it transposed.
void MatMul::Plan::CopyLeft(const Operands& operands, const Job& job, const DepthBlock& depth, int64_t* rows,
                            ProductBlock& block) const {
  void* copy = operands.scratch.Of(job.worker) + right_bytes_;
  const int64_t row_stride = shape_.rows[0].left;
  const int64_t group = shape_.rows_per_left_scale;
  const int64_t lanes = kernels_.lanes;
  // An odd number of vectors spreads scaled rows over all cache sets. Transposed rows go in panels of one
  // vector, so that a tile reads on through memory.
  const int64_t width = group != 0 ? (CeilDiv(depth.depths.count, lanes) | 1) * lanes : lanes;
  const int64_t panel_stride = depth.depths.count * lanes;
  if (group != 0) {
    const ProductAxes groups = {{CeilDiv(rows_, group), group * row_stride, depth_}, {group, row_stride, 0}};
    ForEachRun(groups, job.rows, [&](int64_t done, const ProductAxis& run) {
      kernels_.pack({elements_.At(block.left, run.left), run.size, row_stride, depth.depths.count,
                     block.left_step, elements_.At(operands.left_scale, run.right + depth.depths.first),
                     elements_.At(copy, done * width), width, 0});
    });
  } else {
    kernels_.pack({elements_.At(block.left, job.rows.first), depth.depths.count, block.left_step,
                   job.rows.count, 1, nullptr, copy, width, panel_stride});
  }
  for (int64_t i = 0; i < job.rows.count; ++i)
    rows[i] = group != 0 ? i * width : i / lanes * panel_stride + i % lanes;
  block.left = copy;
  block.left_step = group != 0 ? 1 : width;
}

void MatMul::Plan::AddSlices(const Operands& operands) const {
  const int64_t width = kernels_.PanelWidth(shape_.columns);
  for (int64_t matrix = 0; matrix < batch_; ++matrix) {
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t out_row = Locate(shape_.rows, row).out;
      kernels_.multiply(
          {.rows = 1,
           .columns = shape_.columns,
           .left = ones_.bytes(),
           .left_rows = kNoOffset,
           .segments = kNoOffset,
           .segment_count = 1,
           .segment_length = schedule_.slices,
           .left_step = 1,
           .right = elements_.At(operands.scratch.shared, (matrix * rows_ + row) * PaddedColumns()),
           .right_step = batch_ * rows_ * PaddedColumns(),
           .panel_width = width,
           .panel_stride = width,
           .to = DestinationAt(operands, matrix, 0),
           .out_rows = &out_row});
    }
    Announce(operands, {matrix, 0, {0, rows_}, {0, shape_.columns}, 0});
  }
}

void MatMul::Plan::Announce(const Operands& operands, const Job& job) const {
  if (operands.epilogue.on_block == nullptr) return;
  const int64_t first = Locate(shape_.batch, job.matrix).out + job.columns.first;
  const int64_t row_stride = rows_ == 1 ? shape_.columns : out_rows_.back().out;
  ForEachRun(out_rows_, job.rows, [&](int64_t, const ProductAxis& run) {
    elements_.Announce(operands, first + run.out, run.size, job.columns.count, row_stride, job.worker);
  });
}

MatMul::MatMul(const MatMulShape& shape, const ConstantWeights& weights, const Workers& workers)
    : plan_(std::make_shared<Plan>(shape, weights, workers)) {}

bool MatMul::CanRunColumns() const { return plan_->CanRunColumns(); }

void MatMul::RunColumns(const Operands& operands, int64_t first, int64_t count) const {
  plan_->RunColumns(operands, {first, count});
}

int64_t MatMul::column_unit() const { return plan_->column_unit(); }

ScratchSizes MatMul::scratch_sizes() const { return plan_->scratch_sizes(); }

void MatMul::Run(const Operands& operands, const Workers& workers) const { plan_->Run(operands, workers); }

}  // namespace millrace::cpu
