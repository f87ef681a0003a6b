#include "base/huge_pages.h"

#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <memory>
#include <mutex>

#include "base/buffer.h"
#include "base/dims.h"

namespace millrace {
namespace {

// Faulting in this much on small pages costs a quarter of what a huge page does. A model with no larger
// tensor is too small to fill one.
constexpr size_t kLeastShared = 64 << 10;
constexpr size_t kRegionPages = 64;
constexpr size_t kRegionBytes = kRegionPages * kHugePage;

// Address space that is handed out from front to back, and never twice. A page goes back to the system with
// the last block on it, and the region with its last page.
struct Region {
  void* mapping = nullptr;
  std::byte* start = nullptr;
  size_t used = 0;
  size_t blocks = 0;
  std::array<int, kRegionPages> blocks_on_page{};
};

thread_local int open_scopes = 0;
std::mutex mutex;
Region* filling = nullptr;

Region* MapRegion() {
  auto region = std::make_unique<Region>();
  region->mapping =
      mmap(nullptr, kRegionBytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region->mapping == MAP_FAILED) return nullptr;
  region->start = static_cast<std::byte*>(region->mapping) +
                  (-std::bit_cast<uintptr_t>(region->mapping) & (kHugePage - 1));
  madvise(region->start, kRegionBytes, MADV_HUGEPAGE);
  return region.release();
}

void CountBlock(Region& region, size_t offset, size_t bytes, int change) {
  region.blocks += change;
  for (size_t page = offset / kHugePage; page * kHugePage < offset + bytes; ++page) {
    if ((region.blocks_on_page[page] += change) == 0)
      madvise(region.start + page * kHugePage, kHugePage, MADV_DONTNEED);
  }
}

}  // namespace

SharingHugePages::SharingHugePages() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  ++open_scopes;
}

SharingHugePages::~SharingHugePages() { --open_scopes; }

std::byte* SharingHugePages::Allocate(size_t bytes, void*& context) {
  // A very large block wastes little on pages of its own, and would leave much of a region unused.
  if (bytes < kLeastShared || bytes > kRegionBytes / 4 || open_scopes == 0) return nullptr;
  const std::lock_guard lock(mutex);
  if (filling == nullptr || filling->used + bytes > kRegionBytes) filling = MapRegion();
  if (filling == nullptr) return nullptr;
  const size_t offset = filling->used;
  filling->used += RoundUp(static_cast<int64_t>(bytes), kBufferAlignment);
  CountBlock(*filling, offset, bytes, +1);
  context = filling;
  return filling->start + offset;
}

void SharingHugePages::Free(void* data, size_t bytes, void* context) {
  auto* region = static_cast<Region*>(context);
  const std::lock_guard lock(mutex);
  CountBlock(*region, static_cast<std::byte*>(data) - region->start, bytes, -1);
  if (region->blocks > 0) return;
  if (region == filling) filling = nullptr;
  munmap(region->mapping, kRegionBytes + kHugePage);
  delete region;
}

}  // namespace millrace
