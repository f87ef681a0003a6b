#include "base/buffer.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <new>

#include "base/error.h"
#include "base/huge_pages.h"

namespace millrace {
namespace {

constexpr size_t kMostBytes = size_t{1} << 46;

std::byte* AlignUp(std::byte* address, size_t alignment) {
  return address + (-std::bit_cast<uintptr_t>(address) & (alignment - 1));
}

void* AllocateOrThrow(size_t bytes, size_t extra) {
  void* memory = bytes < kMostBytes ? std::malloc(bytes + extra) : nullptr;
  if (memory == nullptr) Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
  return memory;
}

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
  const size_t alignment = bytes >= kHugePage ? kHugePage : kBufferAlignment;
  auto* memory = static_cast<std::byte*>(AllocateOrThrow(bytes, sizeof(Block) + alignment));
  std::byte* data = AlignUp(memory + sizeof(Block), alignment);
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  Buffer buffer;
  buffer.block_ = new (memory) Block{1, false, data, bytes, cleanup, nullptr};
  return buffer;
}

Buffer Buffer::Adopt(void* data, size_t bytes, Cleanup cleanup, void* context) {
  Buffer buffer;
  buffer.block_ = new (AllocateOrThrow(sizeof(Block), 0))
      Block{1, true, static_cast<std::byte*>(data), bytes, cleanup, context};
  return buffer;
}

void Buffer::Release() noexcept {
  if (!is_unique() && block_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (block_->cleanup != nullptr) block_->cleanup(block_->data, block_->size, block_->context);
  std::free(block_);
}

}  // namespace millrace
