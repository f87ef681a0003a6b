#pragma once

#include <cstdint>
#include <span>

namespace millrace::cpu {

// A block of memory that is needed from one time to another, both included.
struct Lifetime {
  int64_t bytes;
  int first;
  int last;
  int64_t offset = 0;
};

// Sets aligned offsets such that blocks that are needed together do not overlap, and returns the total.
int64_t PackLifetimes(std::span<Lifetime> blocks);

}  // namespace millrace::cpu
