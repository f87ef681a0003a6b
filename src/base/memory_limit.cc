#include "base/memory_limit.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "base/system_numbers.h"

namespace millrace {
namespace {

// A look takes about 10 microseconds, and filling this much takes over a thousand.
constexpr size_t kBytesPerLook = size_t{16} << 20;
// Smaller blocks are bookkeeping, some of it in destructors, and are counted by the large ones that hold
// them.
constexpr size_t kLeastCounted = 256;

constinit std::atomic<size_t> largest_allowed = SIZE_MAX;

size_t MachineLimit() {
  struct sysinfo machine {};
  if (sysinfo(&machine) != 0) return SIZE_MAX;
  size_t memory = machine.totalram * machine.mem_unit;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (const long most = ReadSystemNumbers(path)[0]; most > 0) memory = std::min<size_t>(memory, most);
  }
  return memory + machine.totalswap * machine.mem_unit;
}

// Without the pages of files, which the system can take back.
size_t ResidentBytes() {
  const auto [size, resident, shared] = ReadSystemNumbers("/proc/self/statm");
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

}  // namespace

size_t MemoryLimit() noexcept {
  uint32_t megabytes = 0;
  if (const char* text = std::getenv("MILLRACE_MEMORY_LIMIT_MB"))
    std::from_chars(text, text + std::strlen(text), megabytes);
  if (megabytes > 0) return size_t{megabytes} << 20;
  static const size_t machine = MachineLimit();
  return machine;
}

void LimitEachAllocation(size_t most_bytes) { largest_allowed = most_bytes; }
size_t LargestAllocation() noexcept { return std::min<size_t>(largest_allowed, MemoryLimit()); }

bool FitsInMemory(size_t bytes, size_t granted) noexcept {
  if (bytes < kLeastCounted) return true;
  if (bytes > largest_allowed.load(std::memory_order_relaxed)) return false;
  thread_local size_t unseen = 0;
  if (bytes < kBytesPerLook && (unseen += bytes) < kBytesPerLook) return true;
  unseen = 0;
  const size_t limit = MemoryLimit();
  return bytes <= limit && std::max(ResidentBytes(), granted) <= limit - bytes;
}

}  // namespace millrace
