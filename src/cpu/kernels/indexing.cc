#include "cpu/kernels/indexing.h"

#include <algorithm>
#include <cstring>

#include "cpu/plan/frame.h"

namespace millrace::cpu {
namespace {

// kBytes is the size of a row, or 0 for any size.
template <typename Index, int64_t kBytes>
void GatherRows(std::byte* out, const std::byte* table, const std::byte* indices, int64_t count,
                int64_t extent, int64_t row_bytes) {
  const int64_t bytes = kBytes != 0 ? kBytes : row_bytes;
  for (int64_t j = 0; j < count; ++j) {
    const int64_t index = std::clamp<int64_t>(reinterpret_cast<const Index*>(indices)[j], 0, extent - 1);
    std::memcpy(out + j * bytes, table + index * bytes, bytes);
  }
}

template <typename Index>
auto GatherLoop(int64_t row_bytes) {
  switch (row_bytes) {
    case 1: return GatherRows<Index, 1>;
    case 2: return GatherRows<Index, 2>;
    case 3: return GatherRows<Index, 3>;
    case 4: return GatherRows<Index, 4>;
    case 8: return GatherRows<Index, 8>;
    case 12: return GatherRows<Index, 12>;
    case 16: return GatherRows<Index, 16>;
    case 24: return GatherRows<Index, 24>;
    case 32: return GatherRows<Index, 32>;
    case 64: return GatherRows<Index, 64>;
    default: return GatherRows<Index, 0>;
  }
}

int64_t RowCycles(int64_t row_bytes) { return 3 + row_bytes / 16; }

int64_t IndexAt(const std::byte* indices, bool are_wide, int64_t j) {
  return are_wide ? reinterpret_cast<const int64_t*>(indices)[j]
                  : reinterpret_cast<const int32_t*>(indices)[j];
}

}  // namespace

Gather::Gather(DType index_type, int64_t outer, int64_t extent, int64_t index_count, int64_t row_bytes)
    : loop_(index_type == DType::kI64 ? GatherLoop<int64_t>(row_bytes) : GatherLoop<int32_t>(row_bytes)),
      index_size_(ElementSize(index_type)),
      outer_(outer),
      extent_(extent),
      index_count_(index_count),
      row_bytes_(row_bytes) {}

void Gather::Run(std::byte* out, const std::byte* table, const std::byte* indices,
                 const Workers& workers) const {
  ForPieces(workers, outer_ * index_count_, RowCycles(row_bytes_), [&](int64_t first, int64_t last, int) {
    int64_t i = first / index_count_;
    for (int64_t j = first % index_count_; first < last; ++i, j = 0) {
      const int64_t count = std::min(last - first, index_count_ - j);
      loop_(out + first * row_bytes_, table + i * extent_ * row_bytes_, indices + j * index_size_, count,
            extent_, row_bytes_);
      first += count;
    }
  });
}

Scatter::Scatter(ir::Combiner combiner, DType dtype, DType index_type, int64_t extent, int64_t index_count,
                 int64_t row_size)
    : has_wide_indices_(index_type == DType::kI64),
      extent_(extent),
      index_count_(index_count),
      row_size_(row_size),
      row_bytes_(row_size * ElementSize(dtype)) {
  if (combiner != ir::Combiner::kReplace) join_.emplace(combiner, dtype);
  if (combiner == ir::Combiner::kAdd) add_ = AddRowsForTarget(dtype);
}

void Scatter::Apply(std::byte* out, const int64_t* to, const std::byte* updates, const int64_t* from,
                    int64_t count) const {
  if (add_ != nullptr) return add_(out, to, updates, from, count, row_size_);
  for (int64_t j = 0; j < count; ++j) {
    std::byte* row = out + to[j] * row_bytes_;
    if (join_) {
      (*join_)(row, row, updates + from[j] * row_bytes_, row_size_);
    } else {
      std::memcpy(row, updates + from[j] * row_bytes_, row_bytes_);
    }
  }
}

void Scatter::Run(std::byte* out, const std::byte* updates, const std::byte* indices, const std::byte* picks,
                  const Workers& workers) const {
  // Each worker reads every index and takes those in its own range, which keeps each row's updates in order.
  // That pays only where a row costs much more than its index.
  constexpr int64_t kLeastSharedRow = 128;
  const bool shares =
      row_bytes_ >= kLeastSharedRow && index_count_ * RowCycles(row_bytes_) >= 2 * kTaskCycles;
  const int64_t share = CeilDiv(extent_, shares ? workers.count() : 1);
  workers.ForRanges(extent_, share, [&](int64_t first, int64_t last) {
    constexpr int64_t kBatch = 256;
    int64_t to[kBatch];
    int64_t from[kBatch];
    for (int64_t start = 0; start < index_count_; start += kBatch) {
      int64_t count = 0;
      for (int64_t j = start, end = std::min(start + kBatch, index_count_); j < end; ++j) {
        const int64_t index = IndexAt(indices, has_wide_indices_, j);
        to[count] = index;
        from[count] = j;
        count += static_cast<uint64_t>(index) - first < static_cast<uint64_t>(last - first) ? 1 : 0;
      }
      for (int64_t j = 0; picks != nullptr && j < count; ++j)
        from[j] = std::clamp<int64_t>(IndexAt(picks, has_wide_picks_, from[j]), 0, last_pick_);
      Apply(out, to, updates, from, count);
    }
  });
}

}  // namespace millrace::cpu
