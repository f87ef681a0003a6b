#pragma once

#include <cstdint>
#include <span>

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
  bool IsIdentity() const {
    return window == 1 && stride == 1 && pad_low == 0 && pad_high == 0 && input_dilation == 1;
  }

  // The taps of one window that lie on elements of the input, and not in padding or between them.
  struct Taps {
    int64_t count;
    int64_t first;
    int64_t step;
    int64_t first_source;
    int64_t source_step;
  };
  Taps TapsAt(int64_t position) const {
    const int64_t start = position * stride - pad_low;
    if (input_dilation == 1 && start >= 0 && start + span() <= input)
      return {window, 0, 1, start, window_dilation};
    return TapsAtEdge(start);
  }

 private:
  Taps TapsAtEdge(int64_t start) const;
};
using WindowAxes = SmallVector<WindowAxis, 4>;

// Kernels slide along the last windowed axis. The axes before it pick the rows that a window covers.
struct WindowRow {
  int64_t source;  // Its flat index among the input's rows.
  int64_t tap;     // Its flat index among the window's rows.
};
// Only a window of more rows than this allocates, and then it has the work to hide that.
using WindowRows = SmallVector<WindowRow, 32>;

// Lists the rows under the window for a flat index of the output's rows. `axes` lacks the last one, and the
// index may go on into a leading batch.
void FindWindowRows(std::span<const WindowAxis> axes, int64_t out_row, WindowRows& rows);

}  // namespace millrace::cpu
