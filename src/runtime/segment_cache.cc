#include "runtime/segment_cache.h"

#include <algorithm>

#include "base/hash.h"

namespace millrace::runtime {
namespace {

// Enough for every sequence length that a text or speech model sees.
constexpr size_t kMostSegments = 512;
constexpr size_t kMostBytes = size_t{64} << 20;
// So many stay whatever their size, or a large model that alternates between batch sizes would keep
// compiling.
constexpr size_t kLeastSegments = 8;
constexpr size_t kMostLayouts = 64;
// Keeping a segment costs a fifth as much as compiling it, in fresh pages and cold memory. So trials start
// where fewer than one shape in so many has come back, and only after a few.
constexpr int kMissesPerReturn = 6;
constexpr int kMostStrangers = 16;

uint64_t HashUnder(const std::vector<Guard>& guards, const Frame& frame) {
  uint64_t hash = 0;
  for (const Guard& guard : guards) hash = HashMix(hash + 1, guard.Hash(frame));
  return hash;
}

bool SameLayout(const std::vector<Guard>& a, const std::vector<Guard>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Guard& x, const Guard& y) { return x.kind == y.kind && x.slot == y.slot; });
}

size_t BytesOf(const Segment& segment) {
  size_t bytes = segment.plan ? segment.plan->footprint() : 0;
  for (const Guard& guard : segment.guards) {
    bytes += sizeof(Guard) + (guard.kind == Guard::Kind::kValue ? guard.value.byte_size() : 0);
  }
  return bytes + segment.exports.size() * sizeof(Segment::Export);
}

// Such a segment can never match again, yet its plan may hold the variable's last value.
bool HasOutlivedAResource(const Segment& segment) {
  return std::any_of(segment.guards.begin(), segment.guards.end(),
                     [](const Guard& guard) { return guard.address != nullptr && guard.object.expired(); });
}

}  // namespace

std::shared_ptr<const Segment> SegmentCache::Find(const Frame& frame) {
  const std::lock_guard lock(mutex_);
  const auto found = Search(frame);
  if (found == entries_.end()) return nullptr;
  if (found->segment->IsStale()) {
    Erase(found);
    return nullptr;
  }
  if (found != entries_.begin() || found->is_on_trial)
    strangers_ = std::max(strangers_ - kMissesPerReturn, 0);
  found->is_on_trial = false;
  if (found != entries_.begin() && entries_.front().is_on_trial) Erase(entries_.begin());
  entries_.splice(entries_.begin(), entries_, found);
  return found->segment;
}

std::shared_ptr<const Segment> SegmentCache::FindWholeProgram(std::span<const Tensor* const> arguments) {
  const std::lock_guard lock(mutex_);
  if (entries_.empty()) return nullptr;
  const std::shared_ptr<const Segment>& last = entries_.front().segment;
  if (!last->is_whole_program || !last->Matches(arguments) || last->IsStale()) return nullptr;
  entries_.front().is_on_trial = false;
  return last;
}

SegmentCache::Position SegmentCache::Search(const Frame& frame) {
  if (entries_.empty() || entries_.front().segment->Matches(frame)) return entries_.begin();
  for (const std::vector<Guard>& layout : layouts_) {
    for (auto [each, end] = by_hash_.equal_range(HashUnder(layout, frame)); each != end; ++each) {
      if (each->second->segment->Matches(frame)) return each->second;
    }
  }
  return entries_.end();
}

void SegmentCache::Insert(std::shared_ptr<const Segment> segment, const Frame& frame) {
  const std::vector<Guard>& guards = segment->guards;
  Entry entry = {segment, HashUnder(guards, frame), BytesOf(*segment)};
  const std::lock_guard lock(mutex_);
  if (std::none_of(layouts_.begin(), layouts_.end(),
                   [&](const auto& layout) { return SameLayout(layout, guards); })) {
    if (layouts_.size() == kMostLayouts) layouts_.erase(layouts_.begin());
    std::vector<Guard>& layout = layouts_.emplace_back();
    for (const Guard& guard : guards) layout.push_back({.kind = guard.kind, .slot = guard.slot});
  }
  // Few places take resources, and the others should not pay for the search on every new shape.
  const bool takes_resources = std::any_of(
      guards.begin(), guards.end(), [](const Guard& guard) { return guard.kind == Guard::Kind::kObject; });
  for (auto each = entries_.begin(); takes_resources && each != entries_.end();) {
    const auto position = each++;
    if (HasOutlivedAResource(*position->segment)) Erase(position);
  }
  if (!entries_.empty() && entries_.front().is_on_trial) Erase(entries_.begin());
  entry.is_on_trial = NeedsTrial(entry.hash);
  entries_.push_front(entry);
  by_hash_.emplace(entry.hash, entries_.begin());
  bytes_ += entry.bytes;
  while (entries_.size() > kMostSegments ||
         (entries_.size() > kLeastSegments && bytes_ > kMostBytes + entry.bytes)) {
    Erase(std::prev(entries_.end()));
  }
}

bool SegmentCache::NeedsTrial(uint64_t hash) {
  strangers_ = std::min(strangers_ + 1, 2 * kMostStrangers);
  if (strangers_ <= kMostStrangers) return false;
  tried_.resize(kMostSegments);
  if (std::exchange(tried_[hash % kMostSegments], hash) != hash) return true;
  strangers_ -= kMissesPerReturn;
  return false;
}

void SegmentCache::Forget(const Frame& frame) {
  const std::lock_guard lock(mutex_);
  if (const auto found = Search(frame); found != entries_.end()) Erase(found);
}

void SegmentCache::Erase(Position position) {
  auto each = by_hash_.equal_range(position->hash).first;
  while (each->second != position) ++each;
  by_hash_.erase(each);
  bytes_ -= position->bytes;
  entries_.erase(position);
}

}  // namespace millrace::runtime
