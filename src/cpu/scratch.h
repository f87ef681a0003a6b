#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace millrace::cpu {

// What a kernel needs of Scratch.
struct ScratchSizes {
  int64_t shared = 0;
  int64_t each = 0;  // For each worker.

  ScratchSizes Or(ScratchSizes other) const {
    return {std::max(shared, other.shared), std::max(each, other.each)};
  }
  ScratchSizes After(int64_t shared_bytes) const { return {shared_bytes + shared, each}; }
  int64_t Bytes(int workers) const { return shared + workers * each; }
};

// Memory that a kernel may use as it likes until it returns. A worker's part is at one place for all the
// kernels of a plan: writing where another core has been can take longer than a convolution's arithmetic.
struct Scratch {
  std::byte* shared = nullptr;
  std::byte* parts = nullptr;
  int64_t part_bytes = 0;

  // The memory and both sizes are multiples of 64.
  static Scratch In(std::byte* memory, ScratchSizes sizes) {
    return {memory, memory + sizes.shared, sizes.each};
  }
  Scratch After(int64_t shared_bytes) const { return {shared + shared_bytes, parts, part_bytes}; }
  std::byte* Of(int worker) const { return parts + worker * part_bytes; }
};

}  // namespace millrace::cpu
