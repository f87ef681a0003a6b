#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/device_memory.h"
#include "gpu/driver.h"

namespace millrace::gpu {

// A device's memory. It asks the driver for one block at a time, and keeps some freed ones for the next
// request of about their size. A block may be handed out while work on it is still queued, because the new
// owner's work goes behind that on the one stream.
//
// MILLRACE_DEVICE_MEMORY_LIMIT, in bytes or with K, M or G, caps what it holds, used and spare together.
class MemoryPool final : public DeviceMemory {
 public:
  // `driver` must outlive the pool. Throws INVALID_ARGUMENT if the limit cannot be read.
  explicit MemoryPool(Driver& driver);
  ~MemoryPool() { ReleaseSpares(); }

  std::byte* Allocate(size_t bytes) override;
  void Free(std::byte* block, size_t bytes) noexcept override;
  void Upload(std::byte* to, const std::byte* host, size_t bytes) override;
  void Download(std::byte* host, const std::byte* from, size_t bytes) override;

  void ReleaseSpares() noexcept;
  size_t used_bytes() const;
  size_t spare_bytes() const;

 private:
  struct Spare {
    std::byte* block;
    // When it was freed, by a count of frees.
    uint64_t time;
  };

  // These need the lock.
  std::byte* AskDriver(size_t capacity);
  void ShrinkSparesTo(size_t bytes) noexcept;

  Driver& driver_;
  const size_t limit_;
  const size_t most_spare_;

  mutable std::mutex mutex_;
  // By capacity, oldest first.
  std::unordered_map<size_t, std::vector<Spare>> spares_;
  size_t used_ = 0;
  size_t spare_ = 0;
  uint64_t frees_ = 0;
};

}  // namespace millrace::gpu
