#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "base/tensor.h"

namespace millrace::runtime {

// An operand is a slot's number, or ~i for a program's i-th constant.
using Operands = SmallVector<int, 4>;
constexpr bool IsSlot(int operand) { return operand >= 0; }

// The values of one execution of a program. A slot on an untaken branch is dead: it holds no tensor.
struct Frame {
  explicit Frame(size_t slots) : tensors(slots), is_weight(slots) {}

  void Set(int slot, Tensor tensor, bool weight = false) {
    tensors[slot] = std::move(tensor);
    is_weight[slot] = static_cast<uint8_t>(weight);
  }
  void Release(int slot) { Set(slot, Tensor()); }

  std::vector<Tensor> tensors;
  // Whether the tensor is the very same in every run, so that a segment may fold and pack it.
  std::vector<uint8_t> is_weight;
};

// Constants of other dtypes are sizes, indices and flags, which gain nothing from being packed.
inline bool LooksLikeWeight(const Tensor& constant) {
  return IsFloat(constant.dtype()) && constant.rank() > 0;
}

// Room for some tensors, on the stack for the single one that is usual.
class TensorScratch {
 public:
  explicit TensorScratch(size_t count) : several_(count > 1 ? count : 0), count_(count) {}
  std::span<Tensor> get() { return {count_ > 1 ? several_.data() : &only_, count_}; }

 private:
  Tensor only_;
  std::vector<Tensor> several_;
  size_t count_;
};

// A finished execution leaves its frame empty, so the next need not clear thousands of slots.
class FramePool {
 public:
  ~FramePool() { delete spare_.load(); }

  std::unique_ptr<Frame> Take(size_t slots) {
    if (Frame* spare = spare_.exchange(nullptr, std::memory_order_acquire))
      return std::unique_ptr<Frame>(spare);
    const std::lock_guard lock(mutex_);
    if (more_.empty()) return std::make_unique<Frame>(slots);
    std::unique_ptr<Frame> frame = std::move(more_.back());
    more_.pop_back();
    return frame;
  }

  void Return(std::unique_ptr<Frame> frame) {
    frame.reset(spare_.exchange(frame.release(), std::memory_order_acq_rel));
    if (!frame) return;
    const std::lock_guard lock(mutex_);
    more_.push_back(std::move(frame));
  }

 private:
  std::atomic<Frame*> spare_ = nullptr;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> more_;
};

}  // namespace millrace::runtime
