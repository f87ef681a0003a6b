#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "base/tensor.h"
#include "runtime/local_devices.h"

namespace millrace::eager {

using runtime::NamedDevice;

// What other tasks hold of a handle: the tensor itself, or copies of it.
class RemoteCopies {
 public:
  virtual ~RemoteCopies() = default;

  // Only where another task holds the tensor itself. Both wait, and throw as Handle::Wait does.
  virtual const Dims& WaitForDims() = 0;
  virtual const Tensor& Fetch() = 0;
};

// A tensor on a device, which an async op may still be computing. It counts its own references, since that
// count is also the C API's.
class Handle {
 public:
  // Pending, with one reference.
  Handle(DType dtype, const NamedDevice& device) : dtype_(dtype), device_(device) {}
  Handle(Tensor tensor, const NamedDevice& device, bool is_borrowed = false)
      : state_(kReady),
        dtype_(tensor.dtype()),
        device_(device),
        is_borrowed_(is_borrowed),
        tensor_(std::move(tensor)) {}
  // On another task, where it stays until someone waits for its elements.
  Handle(DType dtype, const NamedDevice& device, std::unique_ptr<RemoteCopies> copies)
      : state_(kRemote), dtype_(dtype), device_(device), copies_(copies.release()) {}
  ~Handle() { delete copies(); }

  Handle* Retain() {
    references_.fetch_add(1, std::memory_order_relaxed);
    return this;
  }
  void Release() {
    if (references() == 1 || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }
  int references() const { return references_.load(std::memory_order_acquire); }

  DType dtype() const { return dtype_; }
  // That of the op that made it.
  const NamedDevice& device() const { return device_; }
  // The one whose memory holds it, which may be the CPU instead. It waits where it cannot tell yet.
  const NamedDevice& backing_device() const;
  bool is_ready() const { return state_.load(std::memory_order_acquire) == kReady; }

  // Waits for the tensor, or throws the error of the op that should have made it.
  const Tensor& Wait() const { return is_ready() ? tensor_ : WaitUntilSettled(); }
  // The same without bringing the elements from another task.
  const Dims& WaitForDims() const { return is_remote() ? copies()->WaitForDims() : Wait().dims(); }
  // Whether the elements also belong to a variable or a plan, so that no client may write to them.
  bool is_borrowed() const { return is_borrowed_; }

  bool is_remote() const { return state_.load(std::memory_order_relaxed) == kRemote; }
  RemoteCopies* copies() const { return copies_.load(std::memory_order_acquire); }
  // Does nothing if it has some already.
  void SetCopies(std::unique_ptr<RemoteCopies> copies);

  // Exactly one of these ends the pending state.
  void Fulfil(Tensor tensor, bool is_borrowed) {
    tensor_ = std::move(tensor);
    is_borrowed_ = is_borrowed;
    Settle(kReady);
  }
  void Poison(std::shared_ptr<const Error> error) {
    error_ = std::move(error);
    Settle(kFailed);
  }

 private:
  enum State : int { kPending, kReady, kFailed, kRemote };

  // Not inline: the standard library keeps a table of waiters in each shared library, and both must use one.
  const Tensor& WaitUntilSettled() const;
  void Settle(State state);

  std::atomic<int> references_ = 1;
  std::atomic<State> state_ = kPending;
  DType dtype_;
  const NamedDevice& device_;
  bool is_borrowed_ = false;
  Tensor tensor_;
  std::shared_ptr<const Error> error_;
  std::atomic<RemoteCopies*> copies_ = nullptr;
};

// Holds a reference to each of its handles.
class Handles {
 public:
  Handles() = default;
  explicit Handles(std::span<Handle* const> handles) {
    for (Handle* handle : handles) Add(handle);
  }
  Handles(Handles&&) = default;
  Handles& operator=(Handles&& other) noexcept {
    std::swap(handles_, other.handles_);
    return *this;
  }
  ~Handles() { Clear(); }

  void Add(Handle* handle) {
    handles_.push_back(handle);
    handle->Retain();
  }
  void Clear() {
    for (Handle* handle : handles_) handle->Release();
    handles_.clear();
  }

  size_t size() const { return handles_.size(); }
  Handle* operator[](size_t index) const { return handles_[index]; }
  Handle* const* begin() const { return handles_.begin(); }
  Handle* const* end() const { return handles_.end(); }

 private:
  SmallVector<Handle*, 4> handles_;
};

}  // namespace millrace::eager
