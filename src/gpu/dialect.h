#pragma once

#include <string_view>

namespace millrace::gpu {

// What kernels take for granted of every device. Eight such blocks fill a multiprocessor.
inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;
inline constexpr size_t kSharedBytes = 48 << 10;

// All that differs between CUDA and SYCL in a kernel's source.
struct Dialect {
  // Starts every compilation, and includes no header. It defines:
  //   KERNEL(threads), WARP_KERNEL(threads)  What precedes a kernel's name; the second may shuffle.
  //   DEVICE                                 What precedes a function.
  //   SHARED(T, name, count)                 An array of the block, aligned to 16 bytes.
  //   BLOCK, THREAD, BARRIER()
  //   SHUFFLE(word, mask)                    The word of thread THREAD ^ mask, in a warp of 32.
  //   UNROLL(count), MATH(name)              A hint for the next loop; an overloaded function of <math.h>.
  //   ATOMIC_MIN, POPCOUNT, LEADING_ZEROS    On 64 unsigned bits.
  //   FromHalf, ToHalf
  std::string_view prelude;
};

const Dialect& CudaDialect();
const Dialect& SyclDialect();

}  // namespace millrace::gpu
