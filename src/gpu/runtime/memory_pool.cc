#include "gpu/runtime/memory_pool.h"

#include <algorithm>
#include <bit>
#include <new>

#include "base/error.h"
#include "gpu/runtime/byte_setting.h"

namespace millrace::gpu {
namespace {

constexpr const char* kLimitVariable = "MILLRACE_DEVICE_MEMORY_LIMIT";
constexpr size_t kNoLimit = SIZE_MAX;
// More than any device has, and small enough that no sum of sizes overflows.
constexpr size_t kMostBytes = size_t{1} << 56;

// Eight sizes for each power of two, so that sizes which vary still find a block and at most an eighth is
// wasted. CUDA aligns blocks to 256 bytes anyway, and a tensor of half the card cannot spare an eighth.
size_t Capacity(size_t bytes) {
  const size_t step = std::clamp<size_t>(std::bit_floor(bytes) / 8, 256, size_t{32} << 20);
  return (std::clamp<size_t>(bytes, 1, kMostBytes) + step - 1) / step * step;
}

}  // namespace

// An eighth of the card holds a large model's temporaries, and leaves the rest to other processes.
MemoryPool::MemoryPool(Driver& driver)
    : driver_(driver),
      limit_(ByteSetting(kLimitVariable, kNoLimit)),
      most_spare_(driver.description().memory_bytes / 8) {}

std::byte* MemoryPool::Allocate(size_t bytes) {
  const size_t capacity = Capacity(bytes);
  const std::lock_guard lock(mutex_);
  std::byte* block = nullptr;
  if (const auto found = spares_.find(capacity); found != spares_.end() && !found->second.empty()) {
    block = found->second.back().block;
    found->second.pop_back();
    spare_ -= capacity;
  } else {
    block = AskDriver(capacity);
  }
  if (block == nullptr) {
    const Device::Description& device = driver_.description();
    const bool is_capped = limit_ < device.memory_bytes;
    Fail(Code::kResourceExhausted, "cannot allocate {} bytes on {}:{}: {} are in use, and {} {}", bytes,
         device.type, device.index, used_,
         is_capped ? fmt::format("{} is", kLimitVariable) : "the device has",
         std::min<size_t>(limit_, device.memory_bytes));
  }
  used_ += capacity;
  return block;
}

std::byte* MemoryPool::AskDriver(size_t capacity) {
  if (used_ + capacity > limit_) return nullptr;
  ShrinkSparesTo(limit_ - used_ - capacity);
  std::byte* block = driver_.Allocate(capacity);
  if (block != nullptr || spare_ == 0) return block;
  ShrinkSparesTo(0);
  return driver_.Allocate(capacity);
}

void MemoryPool::Free(std::byte* block, size_t bytes) noexcept {
  const size_t capacity = Capacity(bytes);
  const std::lock_guard lock(mutex_);
  used_ -= capacity;
  if (capacity > most_spare_) return driver_.Free(block);
  ShrinkSparesTo(most_spare_ - capacity);
  try {
    spares_[capacity].push_back({block, ++frees_});
    spare_ += capacity;
  } catch (const std::bad_alloc&) {
    driver_.Free(block);
  }
}

void MemoryPool::ShrinkSparesTo(size_t bytes) noexcept {
  const auto first_freed = [](const auto& size) {
    return size.second.empty() ? UINT64_MAX : size.second.front().time;
  };
  while (spare_ > bytes) {
    // The size that has waited longest goes as a whole, since each of the driver's frees may wait for the
    // device and the first makes the rest quick.
    auto& [capacity, blocks] = *std::min_element(
        spares_.begin(), spares_.end(), [&](auto& a, auto& b) { return first_freed(a) < first_freed(b); });
    for (const Spare& spare : blocks) driver_.Free(spare.block);
    spare_ -= capacity * blocks.size();
    blocks.clear();
  }
}

void MemoryPool::ReleaseSpares() noexcept {
  const std::lock_guard lock(mutex_);
  ShrinkSparesTo(0);
}

size_t MemoryPool::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

size_t MemoryPool::spare_bytes() const {
  const std::lock_guard lock(mutex_);
  return spare_;
}

void MemoryPool::Upload(std::byte* to, const std::byte* host, size_t bytes) {
  if (bytes > 0) driver_.Upload(to, host, bytes);
}

void MemoryPool::Download(std::byte* host, const std::byte* from, size_t bytes) {
  if (bytes > 0) driver_.Download(host, from, bytes);
}

}  // namespace millrace::gpu
