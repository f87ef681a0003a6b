#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace millrace {

// Rounds to nearest and flushes subnormals to zero, as TensorFlow's kernels do, and gives the thread its own
// mode back afterwards. Pool threads live in this mode, so results do not depend on who ran a task.
class ScopedFloatMode {
 public:
  ScopedFloatMode() : saved_(Read()) { Write(kKernelMode); }
  ~ScopedFloatMode() { Write(saved_); }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kKernelMode = 0x9fc0;  // All traps masked, flush to zero, denormals are zero.
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr uint64_t kKernelMode = uint64_t{1} << 24;  // AArch64's FPCR.FZ.
  static uint64_t Read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  uint64_t saved_;
};

}  // namespace millrace
