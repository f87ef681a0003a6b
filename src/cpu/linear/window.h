#pragma once

#include <algorithm>
#include <cstdint>

#include "base/dims.h"

namespace millrace::cpu {

// How a window slides along one axis. The input is dilated first, and then padded.
struct WindowAxis {
  int64_t input = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;  // Negative padding crops.
  int64_t pad_high = 0;
  int64_t window_dilation = 1;
  int64_t input_dilation = 1;

  // From the first tap to the last.
  int64_t span() const { return window == 0 ? 0 : (window - 1) * window_dilation + 1; }
  int64_t output() const {
    const int64_t padded = (input == 0 ? 0 : (input - 1) * input_dilation + 1) + pad_low + pad_high;
    return padded < span() ? 0 : (padded - span()) / stride + 1;
  }
  // The input index under a tap of the window at an output position; -1 in padding or between elements.
  int64_t Source(int64_t position, int64_t tap) const {
    int64_t index = position * stride + tap * window_dilation - pad_low;
    if (input_dilation > 1) index = index % input_dilation == 0 ? index / input_dilation : -1;
    return index >= 0 && index < input ? index : -1;
  }
};
using WindowAxes = SmallVector<WindowAxis, 4>;

}  // namespace millrace::cpu
