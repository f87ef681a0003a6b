#include "cpu/plan/memory.h"

#include <algorithm>

#include "cpu/plan/packing.h"

namespace millrace::cpu {

Memory::Memory() {
  // Enough for a small plan, where growing would be a good part of the work.
  records_.reserve(24);
  placements_.reserve(8);
  for (const BufferId fixed : {kAbsolute, kArena, kCurrentBlock})
    records_.push_back({.is_external = true, .root = fixed});
}

BufferId Memory::Allocate(int64_t bytes) {
  const auto buffer = static_cast<BufferId>(records_.size());
  records_.push_back({.bytes = bytes, .root = buffer, .region = region_});
  return buffer;
}

BufferId Memory::External(int64_t bytes) {
  const BufferId buffer = Allocate(bytes);
  records_[buffer].is_external = true;
  return buffer;
}

BufferId Memory::WindowOn(BufferId buffer) {
  const BufferId window = External(0);
  records_[window].root = buffer;
  return window;
}

BufferId Memory::Root(BufferId buffer) {
  while (records_[buffer].root != buffer) {
    buffer = records_[buffer].root = records_[records_[buffer].root].root;
  }
  return buffer;
}

void Memory::Touch(BufferId buffer) {
  Record& record = records_[Root(buffer)];
  record.first = std::min(record.first, now_);
  record.last = now_;
  if (region_ != 0) touches_.push_back(buffer);
}

void Memory::AllowOverwrite(BufferId out, BufferId in) {
  records_[out].overwrite_time = now_;
  records_[out].may_overwrite.push_back(in);
}

void Memory::AllowSkippingCopy(BufferId out, BufferId in) {
  AllowOverwrite(out, in);
  records_[out].starts_as_copy = true;
}

Memory::Region Memory::Enter() { return {std::exchange(region_, region_count_++), now_, touches_.size()}; }

void Memory::Repeat(const Region& region) {
  for (size_t i = region.first_touch; i < touches_.size(); ++i) {
    Record& record = records_[Root(touches_[i])];
    if (record.first < region.start) record.last = std::max(record.last, now_ - 1);
  }
}

bool Memory::IsWhole(const View& view) const {
  const Address address = view.address();
  const Record& record = records_[address.buffer];
  return record.root == address.buffer && address.offset == 0 && record.bytes > 0 &&
         record.bytes == view.byte_size() && view.layout.is_dense();
}

bool Memory::IsMovable(BufferId buffer) const {
  const Record& record = records_[buffer];
  return record.root == buffer && !record.is_external && !record.is_reserved && record.region == region_;
}

bool Memory::IsMovable(const View& view) const { return IsWhole(view) && IsMovable(view.base.buffer); }

void Memory::Place(BufferId buffer, Address at) {
  Record& inner = records_[buffer];
  Record& outer = records_[at.buffer];
  inner.root = at.buffer;
  outer.first = std::min(outer.first, inner.first);
  outer.last = std::max(outer.last, inner.last);
  placements_.push_back({buffer, at});
}

std::span<const BufferId> Memory::Overwritable(BufferId buffer) const {
  const Record& record = records_[buffer];
  if (record.first != record.overwrite_time) return {};
  return record.may_overwrite;
}

bool Memory::Claim(BufferId target, BufferId value, BufferId occupant) {
  const int needed_until = records_[occupant].last;
  // A check that fails must not leave a value in a variable that was never assigned to it.
  const int fallible_until = occupant != target ? last_failure_ : -1;
  const auto fits = [&](BufferId buffer) {
    const Record& record = records_[buffer];
    const std::span<const BufferId> under = Overwritable(buffer);
    if (record.first <= fallible_until && !record.starts_as_copy) return false;
    return needed_until < record.first ||
           (needed_until == record.first && std::count(under.begin(), under.end(), occupant) > 0);
  };
  if (!fits(value)) return false;
  while (true) {
    const int born = records_[value].first;
    const std::span<const BufferId> under = Overwritable(value);
    Place(value, {target});
    const auto next = std::find_if(under.begin(), under.end(), [&](BufferId buffer) {
      return IsMovable(buffer) && records_[buffer].last == born && fits(buffer);
    });
    if (next == under.end()) return true;
    value = *next;
  }
}

void Memory::OverwriteInPlace() {
  for (BufferId out = 0; out < std::ssize(records_); ++out) {
    Record& record = records_[out];
    if (record.root != out) continue;
    for (const BufferId in : Overwritable(out)) {
      const BufferId root = Root(in);
      const Record& under = records_[root];
      if (under.is_external || under.bytes != record.bytes || under.last != record.first) continue;
      // Even if nothing reads this output, another output of the call must not come here too.
      record.last = std::max(record.last, record.first + 1);
      Place(out, {root});
      break;
    }
  }
}

MemoryLayout Memory::Finish() {
  OverwriteInPlace();
  SmallVector<Lifetime, 16> lifetimes;
  SmallVector<BufferId, 16> owners;
  for (BufferId buffer = 0; buffer < std::ssize(records_); ++buffer) {
    const Record& record = records_[buffer];
    if (record.root != buffer || record.is_external || record.last < 0) continue;
    lifetimes.push_back({record.bytes, record.first, record.last});
    owners.push_back(buffer);
  }
  const int64_t arena_bytes = PackLifetimes(lifetimes);
  for (size_t i = 0; i < owners.size(); ++i)
    placements_.push_back({owners[i], {kArena, lifetimes[i].offset}});
  // A buffer is placed before the one that it lies in.
  std::reverse(placements_.begin(), placements_.end());
  return {records_.size(), arena_bytes, std::move(placements_)};
}

}  // namespace millrace::cpu
