#pragma once

#include <cstdint>

namespace millrace::cpu {

// Complex numbers with their real and imaginary parts in separate arrays.
template <typename T>
struct Split {
  T* re;
  T* im;
};

// A larger prime factor costs more here, in the square of its size, than Bluestein's method does.
inline constexpr int kLargestRadix = 61;

// One pass of Stockham's self-sorting transform, from [radix, groups, inner] to [groups, radix, inner]. The
// inner axis holds the batch and the digits that are done, and is the one that is vectorised.
template <typename T>
struct FftPass {
  int radix;  // 4, or a prime.
  int64_t groups;
  int64_t inner;
  // exp(-2 pi i j / (radix * groups)) is at j * root_stride.
  Split<const T> roots;
  int64_t root_stride;
  // The part to do: these groups, and this much of the inner axis from where the arrays are pointed.
  int64_t first_group;
  int64_t last_group;
  int64_t width;
};

template <typename T>
using FftPassFunction = void (*)(const FftPass<T>& pass, Split<T> from, Split<T> to);

// Multiplies row j of an array [count, batch] by factors[j].
template <typename T>
using FftScaleFunction = void (*)(Split<T> z, Split<const T> factors, int64_t count, int64_t batch);

// For float and double.
template <typename T>
FftPassFunction<T> FftPassFor();
template <typename T>
FftScaleFunction<T> FftScaleFor();

}  // namespace millrace::cpu
