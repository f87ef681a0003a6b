#include "cpu/kernels/strided_copy.h"

#include <algorithm>
#include <bit>

#include "cpu/plan/frame.h"

namespace millrace::cpu {
namespace {

// A piece and its copy fit in L1 together.
constexpr int64_t kPieceBytes = 16 << 10;
// A transpose keeps a source line open for each column. Strides of a power of two put those lines in few of
// the cache's sets, so more than this evict each other from L2.
constexpr int64_t kTransposeColumns = 32;

}  // namespace

StridedCopy::StridedCopy(const Layout& to, const Layout& from, int64_t element_size)
    : element_size_(element_size) {
  SmallVector<Axis, 4> axes;
  for (size_t i = 0; i < to.dims.size(); ++i) {
    const Axis axis = {to.dims[i], from.strides[i], to.strides[i]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().from == axis.size * axis.from && axes.back().to == axis.size * axis.to) {
      axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  // A short run moves as one larger element.
  if (const Axis run = axes.empty() ? Axis() : axes.back(); run.from == 1 && run.to == 1) {
    const auto whole_runs = [&](const Axis& axis) {
      return axis.from % run.size == 0 && axis.to % run.size == 0;
    };
    const auto bytes = static_cast<uint64_t>(run.size * element_size);
    const bool has_copy = bytes <= 24 && std::has_single_bit(bytes % 3 == 0 ? bytes / 3 : bytes);
    if (has_copy && std::all_of(axes.begin(), axes.end() - 1, whole_runs)) {
      axes.pop_back();
      for (Axis& axis : axes) axis = {axis.size, axis.from / run.size, axis.to / run.size};
      element_size_ *= run.size;
    }
  }
  copy_ = BlockCopyFor(element_size_);
  ChooseBlock(std::move(axes));
}

void StridedCopy::ChooseBlock(SmallVector<Axis, 4> axes) {
  if (!axes.empty()) {
    columns_ = axes.back();
    axes.pop_back();
  }
  bool transposes = false;
  if (!axes.empty()) {
    const Axis* rows =
        std::find_if(axes.begin(), axes.end(), [](const Axis& axis) { return axis.from == 1; });
    transposes = std::abs(columns_.from) > 1 && rows != axes.end();
    if (!transposes) rows = &axes.back();
    // A block must be large enough to pay for finding it.
    if (rows->size * columns_.size * element_size_ < 256) {
      rows = std::max_element(axes.begin(), axes.end(),
                              [](const Axis& a, const Axis& b) { return a.size < b.size; });
      // Those pieces share their cache lines, so one core should take them in turn.
      for (const Axis* axis = rows + 1; axis != axes.end(); ++axis) within_rows_ *= axis->size;
    }
    rows_ = *rows;
    axes.erase(rows);
  }
  outer_ = std::move(axes);
  const int64_t elements = kPieceBytes / element_size_;
  piece_columns_ =
      std::min(columns_.size, transposes ? std::max(kTransposeColumns, elements / rows_.size) : elements);
  piece_rows_ = std::min(rows_.size, elements / piece_columns_);
  pieces_ = CeilDiv(rows_.size, piece_rows_) * CeilDiv(columns_.size, piece_columns_);
  for (const Axis& axis : outer_) pieces_ *= axis.size;
  stages_ = transposes && rows_.from == 1 && columns_.from * element_size_ % 1024 == 0;
}

// A transpose comes back to each source line several times. Lines that are a large power of two apart would
// have evicted each other from L1 by then, so those are first copied side by side.
void StridedCopy::CopyPiece(std::byte* to, const std::byte* from, const Block& block) const {
  if (!stages_) return copy_(to, from, block);
  alignas(64) std::byte staged[kPieceBytes];
  copy_(staged, from, {block.columns, block.rows, block.from_column, 1, block.rows});
  copy_(to, staged, {block.rows, block.columns, 1, block.rows, block.to_row, block.to_column});
}

void StridedCopy::Run(std::byte* to, const std::byte* from, const Workers& workers) const {
  const Block whole = {rows_.size, columns_.size, rows_.from, columns_.from, rows_.to, columns_.to};
  if (pieces_ == 1) return copy_(to, from, whole);
  const int64_t across = CeilDiv(columns_.size, piece_columns_);
  const int64_t down = CeilDiv(rows_.size, piece_rows_);
  const int64_t cycles = 32 + piece_rows_ * piece_columns_ * element_size_ / (columns_.from == 1 ? 16 : 8);
  ForPieces(workers, pieces_, cycles, [&](int64_t first, int64_t last, int) {
    for (int64_t piece = first; piece < last; ++piece) {
      const int64_t column = piece % across * piece_columns_;
      const int64_t row = piece / across / within_rows_ % down * piece_rows_;
      int64_t source = row * rows_.from + column * columns_.from;
      int64_t target = row * rows_.to + column * columns_.to;
      int64_t rest = piece / across / within_rows_ / down * within_rows_ + piece / across % within_rows_;
      for (size_t i = outer_.size(); i-- > 0; rest /= outer_[i].size) {
        source += rest % outer_[i].size * outer_[i].from;
        target += rest % outer_[i].size * outer_[i].to;
      }
      Block block = whole;
      block.rows = std::min(piece_rows_, rows_.size - row);
      block.columns = std::min(piece_columns_, columns_.size - column);
      CopyPiece(to + target * element_size_, from + source * element_size_, block);
    }
  });
}

RangeReader::RangeReader(const Layout& layout, int64_t element_size)
    : axes_(layout.Merged()), element_size_(element_size), copy_(BlockCopyFor(element_size)) {
  while (axes_.size() < 2) axes_.insert(axes_.begin(), {1, 1});
  for (const StridedAxis& axis : axes_) end_ += (axis.size - 1) * std::max<int64_t>(axis.stride, 0);
}

int64_t RangeReader::OffsetOfRow(int64_t row) const {
  int64_t offset = 0;
  for (size_t i = axes_.size() - 2; i > 0; row /= axes_[i--].size)
    offset += row % axes_[i].size * axes_[i].stride;
  return offset + row * axes_[0].stride;
}

const std::byte* RangeReader::Find(const std::byte* from, int64_t first, int64_t count,
                                   int64_t touched) const {
  const StridedAxis& columns = axes_.back();
  if (columns.stride != 1 || count > columns.size) return nullptr;
  const int64_t column = first % columns.size;
  if (column + count > columns.size) return nullptr;
  const int64_t offset = OffsetOfRow(first / columns.size) + column;
  return offset + touched <= end_ ? from + offset * element_size_ : nullptr;
}

void RangeReader::Read(std::byte* to, const std::byte* from, int64_t first, int64_t count) const {
  const StridedAxis& columns = axes_.back();
  const StridedAxis& rows = axes_[axes_.size() - 2];
  int64_t row = first / columns.size;
  int64_t column = first % columns.size;
  while (count > 0) {
    Block block = {1, std::min(count, columns.size - column), rows.stride, columns.stride, columns.size};
    if (block.columns == columns.size)
      block.rows = std::min(count / columns.size, rows.size - row % rows.size);
    copy_(to, from + (OffsetOfRow(row) + column * columns.stride) * element_size_, block);
    to += block.rows * block.columns * element_size_;
    count -= block.rows * block.columns;
    row += block.rows;
    column = 0;
  }
}

}  // namespace millrace::cpu
