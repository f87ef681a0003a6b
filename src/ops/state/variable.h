#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/tensor.h"

namespace millrace::ops {

// A resource variable, or a TF1 ref variable. Readers share its tensor, so a writer changes that tensor in
// place only where it is_unique().
//
// A plan may take a settled variable's value as a constant, for as long as version() stays the same.
class Variable : public Object {
 public:
  static constexpr std::string_view kKind = "variable";

  Variable(std::string name, DType dtype, PartialShape declared_shape)
      : name_(std::move(name)), dtype_(dtype), declared_shape_(std::move(declared_shape)) {}

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const PartialShape& declared_shape() const { return declared_shape_; }

  // Throws FAILED_PRECONDITION before the first assignment.
  Tensor Read() const;
  bool is_initialized() const;
  // No tensor at all makes it uninitialised again.
  void Assign(Tensor value);

  // For changes of several steps. Whoever needs several variables locks them in order of their addresses.
  std::mutex& mutex() const { return mutex_; }
  // These need the lock.
  const Tensor& value_locked() const { return value_; }
  const Tensor& ReadLocked() const;
  void AssignLocked(Tensor value);

  uint64_t version() const { return version_.load(std::memory_order_acquire); }
  bool is_settled() const { return reads_until_settled_.load(std::memory_order_relaxed) <= 0; }
  // Counts a run that took the value as an argument. Enough of those with no write between settle it.
  void NoteRead() { reads_until_settled_.fetch_sub(1, std::memory_order_relaxed); }
  // Says that a plan took the value as a constant. Needs the lock.
  void NoteCapturedLocked() { captured_ = true; }

 private:
  std::string name_;
  DType dtype_;
  PartialShape declared_shape_;
  mutable std::mutex mutex_;
  Tensor value_;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<int64_t> reads_until_settled_ = 0;
  int64_t patience_ = 0;
  bool captured_ = false;
};

using VariablePtr = std::shared_ptr<Variable>;

}  // namespace millrace::ops
