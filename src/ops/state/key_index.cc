#include "ops/state/key_index.h"

#include <cstring>

#include "base/hash.h"

namespace millrace::ops {

constexpr int64_t kFirstCapacity = 8;

Tensor WithRows(const Tensor& tensor, int64_t rows) {
  const Tensor grown(tensor.dtype(), Dims{rows} + tensor.dims().from(1));
  grown.CopyFrom(0, tensor, 0, tensor.size());
  return grown;
}

KeyIndex::KeyIndex(DType dtype, int64_t width)
    : width_(width), keys_(dtype, {kFirstCapacity, width}), slots_(2 * kFirstCapacity) {
  if (dtype != DType::kI32 && dtype != DType::kI64 && dtype != DType::kString) {
    Fail(Code::kUnimplemented, "a table's keys must be int32, int64 or string, got {}", dtype);
  }
}

uint32_t KeyIndex::Hash(const Tensor& keys, int64_t row) const {
  uint64_t hash = 0;
  for (int64_t i = row * width_; i < (row + 1) * width_; ++i) {
    hash = HashMix(hash, keys.dtype() == DType::kString ? StringHash()(keys.data<TString>()[i])
                         : keys.dtype() == DType::kI64  ? keys.data<int64_t>()[i]
                                                        : keys.data<int32_t>()[i]);
  }
  // Twice, or keys that differ only in their highest bits would share their lowest.
  return static_cast<uint32_t>(HashMix(hash, 0));
}

bool KeyIndex::SameKey(const Tensor& a, int64_t a_row, const Tensor& b, int64_t b_row) const {
  if (a.dtype() == DType::kString) {
    const TString* first = a.data<TString>() + a_row * width_;
    return std::equal(first, first + width_, b.data<TString>() + b_row * width_);
  }
  const size_t bytes = width_ * ElementSize(a.dtype());
  return std::memcmp(a.bytes() + a_row * bytes, b.bytes() + b_row * bytes, bytes) == 0;
}

size_t KeyIndex::Probe(const Tensor& keys, int64_t row, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot slot = slots_[at];
    if (slot.number == kAbsent || (slot.hash == hash && SameKey(keys, row, keys_, slot.number))) return at;
  }
}

int64_t KeyIndex::Find(const Tensor& keys, int64_t row) const {
  return slots_[Probe(keys, row, Hash(keys, row))].number;
}

int64_t KeyIndex::Add(const Tensor& keys, int64_t row) {
  if (size_ == keys_.dims()[0]) Grow();
  const uint32_t hash = Hash(keys, row);
  Slot& slot = slots_[Probe(keys, row, hash)];
  if (slot.number == kAbsent) {
    keys_.CopyFrom(size_ * width_, keys, row * width_, width_);
    slot = {hash, static_cast<int32_t>(size_++)};
  }
  return slot.number;
}

int64_t KeyIndex::Remove(const Tensor& keys, int64_t row) {
  size_t hole = Probe(keys, row, Hash(keys, row));
  const int32_t number = slots_[hole].number;
  if (number == kAbsent) return kAbsent;
  const int64_t last = --size_;
  slots_[Probe(keys_, last, Hash(keys_, last))].number = number;
  keys_.CopyFrom(number * width_, keys_, last * width_, width_);
  // Later slots of the run move back where they may, so that no probe stops short at the hole.
  const size_t mask = slots_.size() - 1;
  for (size_t at = (hole + 1) & mask; slots_[at].number != kAbsent; at = (at + 1) & mask) {
    if (((at - slots_[at].hash) & mask) < ((at - hole) & mask)) continue;
    slots_[hole] = slots_[at];
    hole = at;
  }
  slots_[hole] = {};
  return number;
}

void KeyIndex::Grow() {
  if (size_ > INT32_MAX) Fail(Code::kResourceExhausted, "a table holds at most {} keys", size_);
  std::vector<Slot> slots(2 * slots_.size());
  keys_ = WithRows(keys_, 2 * size_);
  const size_t mask = slots.size() - 1;
  for (const Slot slot : slots_) {
    if (slot.number == kAbsent) continue;
    size_t at = slot.hash & mask;
    while (slots[at].number != kAbsent) at = (at + 1) & mask;
    slots[at] = slot;
  }
  slots_ = std::move(slots);
}

}  // namespace millrace::ops
