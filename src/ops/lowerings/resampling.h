#pragma once

// The filters that resize images, one axis at a time. Positions are worked out in float32, step by step as
// TensorFlow does, since a last bit decides which pixel is the nearest.

#include <string_view>

#include "base/tensor.h"

namespace millrace::ops {

// Output i is the sum over t of weights[t, i] * input[sources[t, i]].
struct Taps {
  Tensor sources;  // int32
  Tensor weights;  // float32
};

// How the pixels of an output axis lie over those of an input axis. Both sizes are positive, and fit int32.
struct AxisMapping {
  int64_t input = 1;
  int64_t output = 1;
  bool align_corners = false;
  bool half_pixel_centers = false;
};

Taps NearestTaps(const AxisMapping& mapping);
Taps LinearTaps(const AxisMapping& mapping);
Taps CubicTaps(const AxisMapping& mapping);
Taps AreaTaps(const AxisMapping& mapping);

// Linear taps, gathered into runs of outputs that lie between the same two inputs. Each run has as many slots
// as the longest.
struct Intervals {
  explicit Intervals(const Taps& linear);

  Tensor lower, upper;  // int32[runs]
  Tensor fractions;     // float32[runs, slots]
  Tensor places;        // int64[outputs], among all slots. They are consecutive where the runs are regular.
};

// For output = input * scale + translation, with a kernel such as "lanczos3". Antialiasing widens the kernel
// where the image shrinks.
Taps KernelTaps(const AxisMapping& mapping, float scale, float translation, std::string_view kernel,
                bool antialias);

}  // namespace millrace::ops
