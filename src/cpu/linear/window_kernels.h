#pragma once

#include <span>

#include "cpu/linear/addressing.h"
#include "cpu/linear/pooling.h"
#include "cpu/linear/window.h"

// The innermost loops of depthwise convolution and pooling. Each does some pixels of one row of the output,
// with its vectors along the channels.

namespace millrace::cpu {

struct WindowLine {
  const void* input;  // Dense rows of `axis.input` pixels.
  std::span<const WindowRow> rows;
  WindowAxis axis;
  int64_t channels;
  Range pixels;

  int64_t Offset(const WindowRow& row, int64_t pixel) const {
    return (row.source * axis.input + pixel) * channels;
  }
};

// A tile of 8 pixels keeps two FMA units busy and leaves registers for a row of 7 weights. One of 7 is nearly
// as good, and is chosen where it wastes less of a row.
inline int64_t PixelsPerTile(int64_t width) { return RoundUp(width, 7) < RoundUp(width, 8) ? 7 : 8; }

// Shares out the rows of an output, in pieces if they are few, and calls body(line, row, worker) on each.
// `cycles` is the cost of a tap on a pixel.
void ForEachLine(const WindowAxes& axes, int64_t batch, const void* input, int64_t channels, double cycles,
                 const Workers& workers, FunctionRef<void(const WindowLine&, int64_t row, int worker)> body);

struct DepthwiseLine : WindowLine {
  // Panels one vector wide, as deep as the window has taps.
  const void* weights;
  int64_t panel_stride;
  Destination to;  // At the row's pixel 0.
  int64_t out_step;
};
using DepthwiseKernel = void (*)(const DepthwiseLine&);

// Whether, if the channels are few, a vector may hold several pixels. Those that meet padding are slow.
inline bool SuitsPixelsInLanes(const WindowAxis& axis) { return axis.stride == 1 && axis.output() >= 32; }

// For float32 or float64, on the current target. The axis has no input dilation.
DepthwiseKernel DepthwiseKernelFor(DType dtype, const WindowAxis& axis, int64_t channels);

// Adds the part of a whole row of the output to `sums`, the gradient of a depthwise kernel.
using DepthwiseGradientKernel = void (*)(const WindowLine& line, const float* out_gradient_row, float* sums);
DepthwiseGradientKernel FindDepthwiseGradientKernel();

// `out` and `source` point at the row's pixel 0. `gradient` is laid out as the input.
struct PoolingKernels {
  void (*reduce)(const WindowLine& line, const void* initial, void* out);
  void (*scatter)(const WindowLine& line, const void* source, void* gradient);  // Null for kAdd.
};

// For float32, on the current target.
PoolingKernels VectorPoolingKernels(PoolKind kind);

}  // namespace millrace::cpu
