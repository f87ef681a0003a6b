#pragma once

#include <cstdint>

#include "cpu/linear/product_kernels.h"

// The transforms of Winograd's F(m x m, 3 x 3) in float32, with vectors along the channels. A tile of m x m
// outputs comes from a patch of (m + 2) x (m + 2) inputs, and is computed at as many points.

namespace millrace::cpu {

inline constexpr int kMostWinogradPoints = 36;

struct WinogradKernels {
  // `count` is a multiple of the vector's lanes. Tap t is at `taps + t * count`.
  void (*transform_weights)(const float* taps, int64_t count, float* points, int64_t point_stride);
  // `patch` has a pointer for each pixel. The points are padded to whole vectors.
  void (*transform_input)(const float* const* patch, int64_t channels, float* points, int64_t point_stride);
  // Stores the first `pixels` outputs of each of the first `rows` rows; `offsets` has all m x m. Stops at the
  // first vector that holds a result that is not finite, and returns how many channels it stored.
  int64_t (*transform_output)(const float* points, int64_t point_stride, int64_t channels,
                              const Destination& to, const int64_t* offsets, int64_t rows, int64_t pixels);
};

// For m of 2 or 4, on the current target.
const WinogradKernels& WinogradKernelsFor(int64_t tile);

}  // namespace millrace::cpu
