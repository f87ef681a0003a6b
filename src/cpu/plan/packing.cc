#include "cpu/plan/packing.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <set>
#include <vector>

#include "base/buffer.h"
#include "base/dims.h"

namespace millrace::cpu {
namespace {

// Best fit, which keeps going back to the same few holes and so to memory that is in the cache.
class Heap {
 public:
  int64_t top() const { return top_; }

  int64_t Take(int64_t bytes) {
    const auto hole = by_size_.lower_bound({bytes, 0});
    if (hole != by_size_.end()) {
      const auto [size, offset] = *hole;
      Remove(by_offset_.find(offset));
      if (size > bytes) Insert(offset + bytes, size - bytes);
      return offset;
    }
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == top_) {
      top_ -= Remove(std::prev(by_offset_.end()));
    }
    constexpr int64_t kMostBytes = int64_t{1} << 46;
    if (bytes > kMostBytes - top_) Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
    return std::exchange(top_, top_ + bytes);
  }

  void Free(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) bytes += Remove(after);
    auto before = by_offset_.lower_bound(offset);
    if (before != by_offset_.begin() && (--before, before->first + before->second == offset)) {
      offset = before->first;
      bytes += Remove(before);
    }
    Insert(offset, bytes);
  }

 private:
  void Insert(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  int64_t Remove(std::pmr::map<int64_t, int64_t>::iterator hole) {
    const int64_t bytes = hole->second;
    by_size_.erase({bytes, hole->first});
    by_offset_.erase(hole);
    return bytes;
  }

  // Enough for the holes of a small plan.
  std::byte room_[2048];
  std::pmr::monotonic_buffer_resource memory_{room_, sizeof(room_)};
  std::pmr::map<int64_t, int64_t> by_offset_{&memory_};
  std::pmr::set<std::pair<int64_t, int64_t>> by_size_{&memory_};
  int64_t top_ = 0;
};

}  // namespace

int64_t PackLifetimes(std::span<Lifetime> blocks) {
  // A block starts at an even moment and ends at an odd one, so one call's starts come before its ends.
  std::vector<std::pair<int64_t, Lifetime*>> events;
  events.reserve(2 * blocks.size());
  for (Lifetime& block : blocks) {
    events.emplace_back(int64_t{2} * block.first, &block);
    events.emplace_back(int64_t{2} * block.last + 1, &block);
  }
  std::sort(events.begin(), events.end());
  Heap heap;
  for (const auto& [moment, block] : events) {
    const int64_t bytes = RoundUp(block->bytes, kBufferAlignment);
    if (moment % 2 == 0) {
      block->offset = heap.Take(bytes);
    } else {
      heap.Free(block->offset, bytes);
    }
  }
  return heap.top();
}

}  // namespace millrace::cpu
