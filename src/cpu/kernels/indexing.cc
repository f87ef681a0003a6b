#include "cpu/kernels/indexing.h"

#include <algorithm>
#include <cstring>

#include "cpu/plan/frame.h"
#include "ir/scalar.h"

namespace millrace::cpu {
namespace {

// kBytes is the size of a row, or 0 for any size.
template <typename Index, int64_t kBytes>
void GatherRows(std::byte* out, const std::byte* table, const std::byte* indices, int64_t count,
                int64_t extent, int64_t row_bytes) {
  const int64_t bytes = kBytes != 0 ? kBytes : row_bytes;
  // A pixel moves with the bytes after it in one go, unless it is the last of its array.
  constexpr bool kSpills = kBytes == 3 || kBytes == 12;
  const uint64_t safe_rows = extent - kSpills;
#pragma GCC unroll 2
  for (int64_t j = 0; j < count; ++j, out += bytes) {
    const int64_t index = reinterpret_cast<const Index*>(indices)[j];
    if constexpr (kBytes == 0) {
      // A call of memcpy waits for its row, so the rows of an embedding would arrive one at a time.
      constexpr int64_t kAhead = 8;
      constexpr int64_t kMostFetched = 512;
      const int64_t later = reinterpret_cast<const Index*>(indices)[std::min(j + kAhead, count - 1)];
      const std::byte* row = table + std::clamp<int64_t>(later, 0, extent - 1) * bytes;
      for (int64_t at = 0; at < std::min(bytes, kMostFetched); at += 64) __builtin_prefetch(row + at);
    }
    if (static_cast<uint64_t>(index) < safe_rows && (!kSpills || j + 1 < count)) [[likely]] {
      std::memcpy(out, table + index * bytes, kSpills ? kBytes / 3 * 4 : bytes);
    } else {
      std::memcpy(out, table + std::clamp<int64_t>(index, 0, extent - 1) * bytes, bytes);
    }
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

template <typename T, ir::Combiner kCombiner>
void JoinElements(std::byte* out, const int64_t* to, const std::byte* updates, const int64_t* from,
                  int64_t count, int64_t row_size) {
  for (int64_t j = 0; j < count; ++j) {
    // A maximum branches, which would keep the processor from fetching several rows at once.
    constexpr int64_t kAhead = 16;
    __builtin_prefetch(reinterpret_cast<T*>(out) + to[std::min(j + kAhead, count - 1)] * row_size);
    T* row = reinterpret_cast<T*>(out) + to[j] * row_size;
    const T* update = reinterpret_cast<const T*>(updates) + from[j] * row_size;
    int64_t i = 0;
    do {
      if constexpr (kCombiner == ir::Combiner::kReplace) {
        row[i] = update[i];
      } else {
        row[i] = ir::ApplyBinary<OpcodeOf(kCombiner)>(row[i], update[i]);
      }
    } while (++i < row_size);
  }
}

// Rows of a few elements, as in a histogram, have too little work for a call or a vector. Null for a rare
// kind.
AddRows ShortRowLoop(ir::Combiner combiner, DType dtype) {
  using enum ir::Combiner;
  if (!DTypeSet{DType::kF32, DType::kF64, DType::kI32, DType::kI64}.Has(dtype)) return nullptr;
  return Dispatch<float, double, int32_t, int64_t>(dtype, [&]<typename T>() -> AddRows {
    switch (combiner) {
      case kAdd: return JoinElements<T, kAdd>;
      case kMaximum: return JoinElements<T, kMaximum>;
      case kMinimum: return JoinElements<T, kMinimum>;
      case kReplace: return JoinElements<T, kReplace>;
      default: return nullptr;
    }
  });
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

void Gather::CopyRows(std::byte* out, const std::byte* table, const std::byte* indices, int64_t first,
                      int64_t last) const {
  int64_t i = first / index_count_;
  for (int64_t j = first % index_count_; first < last; ++i, j = 0) {
    const int64_t count = std::min(last - first, index_count_ - j);
    loop_(out, table + i * extent_ * row_bytes_, indices + j * index_size_, count, extent_, row_bytes_);
    out += count * row_bytes_;
    first += count;
  }
}

void Gather::Run(std::byte* out, const std::byte* table, const std::byte* indices,
                 const Workers& workers) const {
  ForPieces(workers, outer_ * index_count_, RowCycles(row_bytes_), [&](int64_t first, int64_t last, int) {
    CopyRows(out + first * row_bytes_, table, indices, first, last);
  });
}

const std::byte* Gather::Find(const std::byte* table, const std::byte* indices, int64_t first, int64_t bytes,
                              int64_t touched) const {
  const int64_t row = first / row_bytes_;
  if (first % row_bytes_ + bytes > row_bytes_) return nullptr;
  const int64_t index =
      std::clamp<int64_t>(IndexAt(indices, index_size_ == 8, row % index_count_), 0, extent_ - 1);
  const int64_t offset = (row / index_count_ * extent_ + index) * row_bytes_ + first % row_bytes_;
  return offset + touched <= outer_ * extent_ * row_bytes_ ? table + offset : nullptr;
}

void Gather::Read(std::byte* out, const std::byte* table, const std::byte* indices, int64_t first,
                  int64_t bytes) const {
  const int64_t head = std::min(bytes, RoundUp(first, row_bytes_) - first);
  const int64_t tail = (bytes - head) % row_bytes_;
  if (head > 0) std::memcpy(out, Find(table, indices, first, head, head), head);
  CopyRows(out + head, table, indices, (first + head) / row_bytes_, (first + bytes) / row_bytes_);
  if (tail > 0) std::memcpy(out + bytes - tail, Find(table, indices, first + bytes - tail, tail, tail), tail);
}

Scatter::Scatter(ir::Combiner combiner, DType dtype, DType index_type, int64_t extent, int64_t index_count,
                 int64_t row_size)
    : has_wide_indices_(index_type == DType::kI64),
      extent_(extent),
      index_count_(index_count),
      row_size_(row_size),
      row_bytes_(row_size * ElementSize(dtype)) {
  if (combiner != ir::Combiner::kReplace) join_.emplace(combiner, dtype);
  if (row_size < kBlock / 2) add_ = ShortRowLoop(combiner, dtype);
  if (add_ == nullptr && combiner == ir::Combiner::kAdd) add_ = AddRowsForTarget(dtype);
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
