#pragma once

#include <cstddef>

namespace millrace {

// Fresh memory costs one fault for each page, which for small pages takes several times as long as filling
// them.
inline constexpr size_t kHugePage = size_t{2} << 20;

// While one of these lives, the buffers that its thread allocates lie side by side on huge pages. That is for
// weights, which are many, mostly smaller than a huge page, and long-lived: one block keeps its whole page.
class SharingHugePages {
 public:
  SharingHugePages();
  ~SharingHugePages();
  SharingHugePages(const SharingHugePages&) = delete;
  SharingHugePages& operator=(const SharingHugePages&) = delete;

  // For Buffer. Allocate gives null where the block is better off elsewhere; Free is a Buffer::Cleanup.
  static std::byte* Allocate(size_t bytes, void*& context);
  static void Free(void* data, size_t bytes, void* context);
};

}  // namespace millrace
