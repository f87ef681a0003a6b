#pragma once

#include <cstddef>

namespace millrace {

// The memory of an accelerator, which the host must not dereference. A device does all its work in the order
// in which it was asked, so none of these needs to wait for earlier kernels unless it says so. Safe from many
// threads, and never destroyed.
class DeviceMemory {
 public:
  // Aligned as a Buffer is, and never null. Throws RESOURCE_EXHAUSTED.
  virtual std::byte* Allocate(size_t bytes) = 0;
  virtual void Free(std::byte* block, size_t bytes) noexcept = 0;

  // The host's memory may be reused as soon as this returns.
  virtual void Upload(std::byte* to, const std::byte* host, size_t bytes) = 0;
  // Returns when the bytes have arrived.
  virtual void Download(std::byte* host, const std::byte* from, size_t bytes) = 0;

 protected:
  ~DeviceMemory() = default;
};

}  // namespace millrace
