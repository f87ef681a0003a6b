#pragma once

#include <array>
#include <mutex>

#include "gpu/cuda/context.h"

namespace millrace::gpu::cuda {

// Copies between the host and a device, through a little pinned memory. From there the device reads on its
// own, so an upload waits for nothing and the caller's memory is free at once, even if the host has pinned
// it. Safe from many threads, and never destroyed.
class Staging {
 public:
  explicit Staging(const Context& context);

  void Upload(std::byte* to, const std::byte* host, size_t bytes);
  void Download(std::byte* host, const std::byte* from, size_t bytes);

 private:
  // Uploads fill one half while the device empties the other.
  struct Half {
    std::byte* start;
    // Passes when the device has read all of it.
    CUevent emptied;
  };

  // Needs the lock.
  std::byte* TakeRoom(size_t bytes);

  const Context& context_;
  std::mutex uploading_;
  std::array<Half, 2> halves_ = {};
  size_t used_ = 0;
  std::mutex downloading_;
  std::byte* landing_ = nullptr;
};

}  // namespace millrace::gpu::cuda
