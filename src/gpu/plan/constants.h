#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/device_memory.h"
#include "base/tensor.h"

namespace millrace::gpu {

// A device's copies of literals, each for as long as some plan uses it. Safe from many threads.
class Constants {
 public:
  explicit Constants(DeviceMemory& memory) : memory_(memory) {}

  // The literal's bytes, though perhaps in the dtype and shape of another view of them.
  std::shared_ptr<const Tensor> Share(const Tensor& literal);

 private:
  DeviceMemory& memory_;
  std::mutex mutex_;
  // By address and size on the host.
  std::map<std::pair<const std::byte*, size_t>, std::weak_ptr<const Tensor>> copies_;
  size_t size_after_purge_ = 0;
};

}  // namespace millrace::gpu
