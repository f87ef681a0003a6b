#include "cpu/linear/window.h"

#include <algorithm>
#include <numeric>

namespace millrace::cpu {

WindowAxis::Taps WindowAxis::TapsAtEdge(int64_t start) const {
  const int64_t reach = (input - 1) * input_dilation - start;
  const int64_t end = input == 0 || reach < 0 ? 0 : std::min(window, reach / window_dilation + 1);
  int64_t first = start < 0 ? CeilDiv(-start, window_dilation) : 0;
  if (input_dilation == 1) {
    return {std::max<int64_t>(0, end - first), first, 1, start + first * window_dilation, window_dilation};
  }
  while (first < end && (start + first * window_dilation) % input_dilation != 0) ++first;
  const int64_t step = input_dilation / std::gcd(input_dilation, window_dilation);
  return {first < end ? CeilDiv(end - first, step) : 0, first, step,
          (start + first * window_dilation) / input_dilation, step * window_dilation / input_dilation};
}

void FindWindowRows(std::span<const WindowAxis> axes, int64_t out_row, WindowRows& rows) {
  rows.clear();
  rows.push_back({0, 0});
  int64_t source_stride = 1;
  int64_t tap_stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const WindowAxis& axis = axes[i];
    const int64_t outputs = axis.output();
    const WindowAxis::Taps taps = axis.TapsAt(out_row % outputs);
    const auto inner = std::ssize(rows);
    rows.resize(inner * taps.count);
    // Backwards, so that the rows found so far are overwritten last.
    for (int64_t t = taps.count; t-- > 0;) {
      for (int64_t r = 0; r < inner; ++r) {
        rows[t * inner + r] = {rows[r].source + (taps.first_source + t * taps.source_step) * source_stride,
                               rows[r].tap + (taps.first + t * taps.step) * tap_stride};
      }
    }
    out_row /= outputs;
    source_stride *= axis.input;
    tap_stride *= axis.window;
  }
  for (WindowRow& row : rows) row.source += out_row * source_stride;
}

}  // namespace millrace::cpu
