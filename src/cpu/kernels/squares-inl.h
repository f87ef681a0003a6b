// Transposes in registers. Included once for each target that has vectors, after <hwy/highway.h>.

#if defined(MILLRACE_CPU_KERNELS_SQUARES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_CPU_KERNELS_SQUARES_INL_H
#undef MILLRACE_CPU_KERNELS_SQUARES_INL_H
#else
#define MILLRACE_CPU_KERNELS_SQUARES_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR

// The elements in 16 bytes.
template <typename T>
inline constexpr int kSquareSide = 16 / sizeof(T);

// Transposes each square that a block of 16 bytes makes across the lines, by log2(side) rounds of
// interleaving.
template <class D, int kSide>
HWY_INLINE void TransposeSquares(D d, hn::Vec<D> (&lines)[kSide]) {
#pragma GCC unroll 4
  for (int width = 1; width < kSide; width *= 2) {
    hn::Vec<D> mixed[kSide];
#pragma GCC unroll 8
    for (int k = 0; k < kSide / 2; ++k) {
      mixed[2 * k] = hn::InterleaveLower(d, lines[k], lines[k + kSide / 2]);
      mixed[2 * k + 1] = hn::InterleaveUpper(d, lines[k], lines[k + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int k = 0; k < kSide; ++k) lines[k] = mixed[k];
  }
}

#endif

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
