#include "cpu/kernels/window_reduction.h"

namespace millrace::cpu {

void JoinWindows(const WindowAxes& axes, const Joiner& join, int64_t element_size, const std::byte* in,
                 std::byte* out) {
  Dims outputs;
  for (const WindowAxis& axis : axes) outputs.push_back(axis.output());
  WindowRows taps;
  for (int64_t i = 0, count = ElementCount(outputs); i < count; ++i, out += element_size) {
    // With no axis left out, each row is one element.
    FindWindowRows(axes, i, taps);
    for (const WindowRow& tap : taps) join(out, out, in + tap.source * element_size, 1);
  }
}

}  // namespace millrace::cpu
