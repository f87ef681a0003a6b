#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace millrace {

class DeviceMemory;

inline constexpr size_t kBufferAlignment = 64;

// A counted reference to a block of bytes. There is no slack after the block: kernels must not read past it.
class Buffer {
 public:
  using Cleanup = void (*)(void* data, size_t bytes, void* context);

  Buffer() = default;
  // Uninitialised and aligned. `cleanup` runs before the block is freed. Throws RESOURCE_EXHAUSTED.
  static Buffer Allocate(size_t bytes, Cleanup cleanup = nullptr);
  // Someone else's memory; `cleanup` runs on whichever thread drops the last reference.
  static Buffer Adopt(void* data, size_t bytes, Cleanup cleanup, void* context);
  // Its data() is an address on that device.
  static Buffer AllocateIn(DeviceMemory& memory, size_t bytes);

  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr) Release();
  }

  // The same block, which two adoptions of one address are not.
  friend bool operator==(const Buffer&, const Buffer&) = default;
  explicit operator bool() const { return block_ != nullptr; }
  std::byte* data() const { return block_ != nullptr ? block_->data : nullptr; }
  size_t size() const { return block_ != nullptr ? block_->size : 0; }
  bool is_adopted() const { return block_ != nullptr && block_->adopted; }
  // Null for the host's.
  DeviceMemory* memory() const {
    return block_ != nullptr && block_->on_device ? static_cast<DeviceMemory*>(block_->context) : nullptr;
  }
  bool is_unique() const {
    return block_ != nullptr && block_->references.load(std::memory_order_acquire) == 1;
  }

 private:
  struct Block {
    std::atomic<int32_t> references;
    bool adopted;
    bool on_device;
    std::byte* data;
    size_t size;
    Cleanup cleanup;
    void* context;
  };

  void Release() noexcept;

  Block* block_ = nullptr;
};

}  // namespace millrace
