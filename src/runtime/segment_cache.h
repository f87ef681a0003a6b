#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/miss_history.h"
#include "runtime/segment.h"

namespace millrace::runtime {

// The segments that start at one step, one for each set of shapes and values seen there. The least recently
// used go first. Where shapes hardly ever come back, a new segment is on trial: it stays only if it is needed
// again. Safe from many threads.
class SegmentCache {
 public:
  std::shared_ptr<const Segment> Find(const Frame& frame);
  // The segment that was used last, if it is a whole program and good for these arguments.
  std::shared_ptr<const Segment> FindWholeProgram(std::span<const Tensor* const> arguments);
  // `frame` is the one that the segment was traced on.
  void Insert(std::shared_ptr<const Segment> segment, const Frame& frame);
  void Forget(const Frame& frame);

  // Whether the first step turned out not to be traceable.
  bool starts_on_host() const { return starts_on_host_.load(std::memory_order_relaxed); }
  void set_starts_on_host() { starts_on_host_.store(true, std::memory_order_relaxed); }

  // Held while tracing, so that concurrent first runs compile once.
  std::mutex tracing;
  // The earliest step that a trace from here had to stop at. Later traces stop there at once. Needs
  // `tracing`.
  int stop = INT32_MAX;
  // Needs `tracing`.
  MissHistory history;

 private:
  struct Entry {
    std::shared_ptr<const Segment> segment;
    uint64_t hash;
    size_t bytes;
    bool is_on_trial = false;
  };
  using Position = std::list<Entry>::iterator;

  Position Search(const Frame& frame);
  void Erase(Position position);
  bool NeedsTrial(uint64_t hash);

  std::atomic<bool> starts_on_host_ = false;
  std::mutex mutex_;
  // Most recently used first.
  std::list<Entry> entries_;
  size_t bytes_ = 0;
  // The misses, less a multiple of the times that an earlier shape came back.
  int strangers_ = 0;
  // The hashes of segments that were on trial, each at the place that its low bits give.
  std::vector<uint64_t> tried_;
  // The distinct lists of slots and kinds that segments here guard, which is rarely more than one.
  std::vector<std::vector<Guard>> layouts_;
  std::unordered_multimap<uint64_t, Position> by_hash_;
};

// Few steps ever start a segment, so the others pay only for a pointer.
class LazySegmentCache {
 public:
  ~LazySegmentCache() { delete cache_.load(); }

  SegmentCache& get() {
    SegmentCache* cache = cache_.load(std::memory_order_acquire);
    if (cache != nullptr) return *cache;
    auto made = std::make_unique<SegmentCache>();
    return cache_.compare_exchange_strong(cache, made.get()) ? *made.release() : *cache;
  }

 private:
  std::atomic<SegmentCache*> cache_ = nullptr;
};

}  // namespace millrace::runtime
