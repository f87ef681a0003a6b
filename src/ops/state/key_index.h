#pragma once

#include <cstdint>
#include <vector>

#include "base/tensor.h"

namespace millrace::ops {

// Numbers distinct keys from 0 without gaps. A key is `width` integers or strings in a row of some tensor,
// whose dtype the caller has checked.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  KeyIndex(DType dtype, int64_t width);

  int64_t size() const { return size_; }
  // [size, width], by number. It shares the index's storage.
  Tensor keys() const { return keys_.Rows(0, size_); }

  int64_t Find(const Tensor& keys, int64_t row) const;
  // The key's number, which is size() - 1 if it is new.
  int64_t Add(const Tensor& keys, int64_t row);
  // Returns the key's number, or kAbsent. The last key takes that number over.
  int64_t Remove(const Tensor& keys, int64_t row);

  bool SameKey(const Tensor& a, int64_t a_row, const Tensor& b, int64_t b_row) const;

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t number = kAbsent;
  };

  uint32_t Hash(const Tensor& keys, int64_t row) const;
  // The slot that holds the key, or else the free one where it would go.
  size_t Probe(const Tensor& keys, int64_t row, uint32_t hash) const;
  void Grow();

  int64_t width_;
  int64_t size_ = 0;
  Tensor keys_;
  // Linear probing over a power of two, at most half full.
  std::vector<Slot> slots_;
};

// The same rows at the top of a tensor that has `rows` of them.
Tensor WithRows(const Tensor& tensor, int64_t rows);

}  // namespace millrace::ops
