#include "cpu/linear/packing.h"

#include <sys/mman.h>

#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/huge_pages.h"
#include "cpu/linear/tasks.h"

namespace millrace::cpu {
namespace {

// Knows the packed copies that are in use, and keeps none alive.
class PackedCopies {
 public:
  struct Copy {
    ~Copy() { Instance().Forget(source); }

    const void* source;
    // Holding the source means that its address is not reused and that nobody updates it in place.
    ConstantWeights weights;
    Dims key;
    Buffer packed;
  };

  // Never destroyed, since plans may outlive other statics.
  static PackedCopies& Instance() {
    static auto* copies = new PackedCopies;
    return *copies;
  }

  std::vector<std::shared_ptr<const Copy>> Of(const void* source) {
    std::vector<std::shared_ptr<const Copy>> found;
    const std::lock_guard lock(mutex_);
    found.reserve(copies_.count(source));
    for (auto [entry, end] = copies_.equal_range(source); entry != end; ++entry) {
      if (auto copy = entry->second.lock()) found.push_back(std::move(copy));
    }
    return found;
  }

  void Add(const std::shared_ptr<const Copy>& copy) {
    const std::lock_guard lock(mutex_);
    copies_.emplace(copy->source, copy);
  }

 private:
  void Forget(const void* source) {
    const std::lock_guard lock(mutex_);
    for (auto [entry, end] = copies_.equal_range(source); entry != end;) {
      entry = entry->second.expired() ? copies_.erase(entry) : std::next(entry);
    }
  }

  std::mutex mutex_;
  std::unordered_multimap<const void*, std::weak_ptr<const Copy>> copies_;
};

// Asks for the small pages of a new buffer in runs, which takes a third less time than a fault for each. Huge
// pages are better faulted in by whoever fills them. A refusal does no harm.
void Populate([[maybe_unused]] const Buffer& buffer, [[maybe_unused]] const Workers& workers) {
#ifdef MADV_POPULATE_WRITE
  constexpr int64_t kRun = 64 << 10;
  constexpr int64_t kHugePage = 2 << 20;
  const auto size = static_cast<int64_t>(buffer.size());
  const auto start = reinterpret_cast<intptr_t>(buffer.data());
  const int64_t first = RoundUp(start + size / kHugePage * kHugePage, kRun);
  workers.For((start + size - first) / kRun, [&](int64_t run, int) {
    madvise(buffer.data() + (first - start) + run * kRun, kRun, MADV_POPULATE_WRITE);
  });
#endif
}

bool SameScale(const Tensor& a, const Tensor& b) { return a && b ? Identical(a, b) : !a && !b; }

}  // namespace

void PanelLayout::PackBlock(const void* from, const void* scale, Range depths, Range some_columns, void* to,
                            int64_t panel_stride) const {
  ForEachRun(depth, depths, [&](int64_t done, const ProductAxis& run) {
    kernels->pack({.from = elements.At(from, run.right + some_columns.first * column_stride),
                   .depth = run.size,
                   .depth_stride = depth.back().right,
                   .columns = some_columns.count,
                   .column_stride = column_stride,
                   .column_scale = elements.At(scale, some_columns.first),
                   .to = elements.At(to, done * width),
                   .panel_width = width,
                   .panel_stride = panel_stride});
  });
}

void PanelLayout::PackAll(const void* from, const void* scale, void* to, const Workers& workers) const {
  // Pieces of 256 by 256 are read and written in runs long enough for the prefetchers.
  constexpr int64_t kPieceSide = 256;
  const int64_t total_depth = Count(depth);
  const int64_t depth_pieces = CeilDiv(total_depth, kPieceSide);
  const int64_t column_pieces = CeilDiv(columns, RoundUp(kPieceSide, width));
  const int64_t tasks = TaskCount(static_cast<double>(PackedBytes()) / 4, workers.count());
  ForItems(workers, Count(batch) * column_pieces * depth_pieces, tasks, [&](int64_t item, int) {
    const int64_t matrix = item / depth_pieces / column_pieces;
    const Range some_columns = Piece(columns, width, column_pieces, item / depth_pieces % column_pieces);
    const Range depths = Piece(total_depth, 4, depth_pieces, item % depth_pieces);
    const int64_t offset = matrix * PackedSize() + some_columns.first * total_depth + depths.first * width;
    PackBlock(elements.At(from, Locate(batch, matrix).right),
              elements.At(scale, scale_per_batch ? matrix * columns : 0), depths, some_columns,
              elements.At(to, offset), total_depth * width);
  });
}

Dims PanelLayout::Key() const {
  Dims key = {kernels->lanes, columns, column_stride, width, scale_per_batch, std::ssize(batch)};
  for (const ProductAxis& axis : batch + depth) key.append(Dims{axis.size, axis.right});
  return key;
}

PackedWeights SharePacked(const ConstantWeights& weights, const Dims& key, int64_t bytes,
                          const Workers& workers, FunctionRef<void(const void*, const void*, void*)> pack) {
  const DType dtype = weights.values.dtype();
  const void* source = Elements(dtype).At(weights.values.bytes(), weights.offset);
  PackedCopies& copies = PackedCopies::Instance();
  for (const auto& copy : copies.Of(source)) {
    if (copy->key == key && copy->weights.values.dtype() == dtype &&
        SameScale(copy->weights.column_scale, weights.column_scale)) {
      return {copy, copy->packed.data()};
    }
  }
  const SharingHugePages sharing;
  const std::shared_ptr<const PackedCopies::Copy> copy(
      new PackedCopies::Copy{source, weights, key, Buffer::Allocate(bytes)});
  Populate(copy->packed, workers);
  pack(source, weights.column_scale.bytes(), copy->packed.data());
  copies.Add(copy);
  return {copy, copy->packed.data()};
}

PackedWeights SharePacked(const ConstantWeights& weights, const PanelLayout& layout, const Workers& workers) {
  return SharePacked(
      weights, layout.Key(), layout.PackedBytes(), workers,
      [&](const void* from, const void* scale, void* to) { layout.PackAll(from, scale, to, workers); });
}

}  // namespace millrace::cpu
