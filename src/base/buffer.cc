#include "base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>

#include "base/device_memory.h"
#include "base/error.h"
#include "base/huge_pages.h"
#include "base/memory_limit.h"

// Null unless the process runs under AddressSanitizer.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void* address, size_t bytes);

namespace millrace {
namespace {

constexpr size_t kMostBytes = size_t{1} << 46;
// glibc's default threshold for mapping and for trimming.
constexpr size_t kLargeBytes = size_t{128} << 10;

std::byte* AlignUp(std::byte* address, size_t alignment) {
  return address + (-std::bit_cast<uintptr_t>(address) & (alignment - 1));
}

// The bytes of all large blocks. A plan takes all its outputs before it touches any.
constinit std::atomic<size_t> granted = 0;

void* AllocateOrThrow(size_t bytes, size_t extra) {
  // The least tensor takes about this much with what refers to it, and a loop may keep billions of them.
  constexpr size_t kLeastCost = 256;
  if (!FitsInMemory(std::max(bytes, kLeastCost), granted.load(std::memory_order_relaxed))) {
    Fail(Code::kResourceExhausted, "cannot allocate {} bytes: the process may use {} MB of memory", bytes,
         MemoryLimit() >> 20);
  }
  void* memory = bytes < kMostBytes ? std::malloc(bytes + extra) : nullptr;
  if (memory == nullptr) Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
  return memory;
}

// malloc gives large blocks back to the system, and so too a few smaller ones that are freed together. Each
// run would fault its results in afresh, which can take longer than computing them. This keeps the last few
// for the next request of about that size.
class SpareBlocks {
 public:
  static bool Suits(size_t bytes) {
    return bytes >= kLargeBytes / 8 && bytes <= kMostKept && __asan_poison_memory_region == nullptr;
  }
  // Sizes that vary from run to run then still find a block. Pages that are never touched cost nothing.
  static size_t Capacity(size_t bytes) { return Suits(bytes) ? std::bit_ceil(bytes) : bytes; }

  void* Take(size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    for (size_t i = lock ? count_ : 0; i-- > 0;) {
      if (spares_[i].bytes == bytes) return Remove(i);
    }
    return nullptr;
  }

  void Keep(void* memory, size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return std::free(memory);
    while (count_ == spares_.size() || kept_ + bytes > kMostKept) std::free(Remove(0));
    spares_[count_++] = {memory, bytes};
    kept_ += bytes;
  }

 private:
  static constexpr size_t kMostKept = size_t{64} << 20;

  struct Spare {
    void* memory;
    size_t bytes;
  };

  void* Remove(size_t index) {
    const Spare spare = spares_[index];
    std::copy(spares_.begin() + index + 1, spares_.begin() + count_--, spares_.begin() + index);
    kept_ -= spare.bytes;
    return spare.memory;
  }

  // Never waited for, so that a fork in another thread's turn cannot hang the child.
  std::mutex mutex_;
  std::array<Spare, 48> spares_ = {};
  size_t count_ = 0;
  size_t kept_ = 0;
};

constinit SpareBlocks spare_blocks;

}  // namespace

Buffer Buffer::Allocate(size_t bytes, Cleanup cleanup) {
  void* context = nullptr;
  if (std::byte* shared = cleanup == nullptr ? SharingHugePages::Allocate(bytes, context) : nullptr) {
    Buffer buffer = Adopt(shared, bytes, SharingHugePages::Free, context);
    buffer.block_->adopted = false;
    return buffer;
  }
  // One malloc holds the header and the data; aligning by hand is several times quicker than aligned_alloc.
  // A large block starts on a huge page.
  const size_t capacity = SpareBlocks::Capacity(bytes);
  const size_t alignment = capacity >= kHugePage ? kHugePage : kBufferAlignment;
  void* const spare = SpareBlocks::Suits(bytes) ? spare_blocks.Take(capacity) : nullptr;
  auto* memory = static_cast<std::byte*>(
      spare != nullptr ? spare : AllocateOrThrow(capacity, sizeof(Block) + alignment));
  std::byte* data = AlignUp(memory + sizeof(Block), alignment);
  if (alignment == kHugePage && spare == nullptr) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  if (bytes >= kLargeBytes) granted.fetch_add(bytes, std::memory_order_relaxed);
  if (__asan_poison_memory_region != nullptr)
    __asan_poison_memory_region(data + bytes, memory + sizeof(Block) + alignment - data);
  Buffer buffer;
  buffer.block_ = new (memory) Block{1, false, false, data, bytes, cleanup, nullptr};
  return buffer;
}

Buffer Buffer::Adopt(void* data, size_t bytes, Cleanup cleanup, void* context) {
  Buffer buffer;
  buffer.block_ = new (AllocateOrThrow(sizeof(Block), 0))
      Block{1, true, false, static_cast<std::byte*>(data), bytes, cleanup, context};
  return buffer;
}

Buffer Buffer::AllocateIn(DeviceMemory& memory, size_t bytes) {
  if (bytes >= kMostBytes) Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
  Buffer buffer = Adopt(nullptr, bytes, nullptr, &memory);
  Block& block = *buffer.block_;
  block.data = memory.Allocate(bytes);
  block.cleanup = [](void* data, size_t size, void* owner) {
    static_cast<DeviceMemory*>(owner)->Free(static_cast<std::byte*>(data), size);
  };
  block.adopted = false;
  block.on_device = true;
  return buffer;
}

void Buffer::Release() noexcept {
  if (!is_unique() && block_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (block_->cleanup != nullptr) block_->cleanup(block_->data, block_->size, block_->context);
  const bool holds_data = !block_->adopted && !block_->on_device && block_->cleanup != SharingHugePages::Free;
  if (holds_data && block_->size >= kLargeBytes) granted.fetch_sub(block_->size, std::memory_order_relaxed);
  if (holds_data && SpareBlocks::Suits(block_->size))
    return spare_blocks.Keep(block_, SpareBlocks::Capacity(block_->size));
  std::free(block_);
}

}  // namespace millrace
