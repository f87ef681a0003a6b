#pragma once

#include <cstdint>
#include <span>

namespace mock {

// What builtins.inc calls mock_host, in each compiled library.
struct KernelHost {
  unsigned thread;
  unsigned block;
  unsigned threads;
  unsigned blocks;
  void (*barrier)();
  uint64_t (*shuffle)(uint64_t value, unsigned lane);
};

// The 4 KB that every version of CUDA allows.
inline constexpr size_t kMostArguments = 512;

// Runs the blocks one after another. The threads of a kernel that has barriers or shuffles are fibers.
void RunGrid(void* kernel, KernelHost& host, bool has_barriers, unsigned blocks, unsigned threads,
             std::span<const uint64_t> arguments);

}  // namespace mock
