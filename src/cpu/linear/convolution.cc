#include "cpu/linear/convolution.h"

#include <numeric>

#include "cpu/linear/convolution_method.h"

namespace millrace::cpu {
namespace {

// Every `out_step`-th output along an axis, and every `tap_step`-th tap.
struct AxisPhase {
  WindowAxis axis;
  int64_t first_tap;
  int64_t tap_step;
};

// Outputs this far apart meet the input with the same taps.
int64_t Period(const WindowAxis& axis) {
  return axis.input_dilation / std::gcd(axis.input_dilation, axis.stride);
}

// Leaves out the taps that meet only inserted zeros, and those at either end that meet only padding.
AxisPhase PhaseOf(const WindowAxis& axis, int64_t first_out) {
  const int64_t outputs = CeilDiv(axis.output() - first_out, Period(axis));
  const int64_t tap_step = axis.input_dilation / std::gcd(axis.input_dilation, axis.window_dilation);
  WindowAxis phase = {.input = axis.input,
                      .window = 0,
                      .stride = Period(axis) * axis.stride / axis.input_dilation,
                      .window_dilation = tap_step * axis.window_dilation / axis.input_dilation};
  int64_t first_tap = 0;
  for (int64_t tap = 0; tap < axis.window; ++tap) {
    const int64_t dilated = first_out * axis.stride + tap * axis.window_dilation - axis.pad_low;
    const int64_t source = dilated / axis.input_dilation;
    if (dilated % axis.input_dilation != 0 || source >= axis.input ||
        source + (outputs - 1) * phase.stride < 0)
      continue;
    if (phase.window++ == 0) {
      first_tap = tap;
      phase.pad_low = -source;
    }
  }
  phase.pad_high = (outputs - 1) * phase.stride + phase.span() - phase.input - phase.pad_low;
  return {phase, first_tap, tap_step};
}

Dims KernelStrides(const ConvolutionShape& shape) {
  if (!shape.kernel_strides.empty()) return shape.kernel_strides;
  Dims dims;
  for (const WindowAxis& axis : shape.spatial) dims.push_back(axis.window);
  return DenseStrides(dims + Dims{shape.in_channels / shape.groups, shape.out_channels});
}

ConvolutionMethodPtr BestMethod(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                const Workers& workers) {
  if (auto method = TryDepthwise(phase, weights, workers)) return method;
  if (auto method = TryWinograd(phase, weights, workers)) return method;
  return MakeWindowProduct(phase, weights, workers);
}

}  // namespace

bool ConvolutionShape::IsPointwise() const {
  return groups == 1 && std::all_of(spatial.begin(), spatial.end(),
                                    [](const WindowAxis& axis) { return axis.IsIdentity(); });
}

int64_t ConvolutionPhase::out_pixels() const {
  int64_t count = batch;
  for (const WindowAxis& axis : spatial) count *= axis.output();
  return count;
}

PanelLayout ConvolutionPhase::KernelLayout(int64_t panel_width) const {
  ProductAxes depth;
  for (size_t i = 0; i < spatial.size(); ++i)
    depth.push_back({.size = spatial[i].window, .right = kernel_strides[i]});
  depth.push_back({.size = in_channels / groups, .right = kernel_strides[spatial.size()]});
  return {&ProductKernelsFor(dtype), Elements(dtype), Merged({}), Merged(depth), out_channels,
          kernel_strides.back(),     panel_width};
}

Convolution::Convolution(const ConvolutionShape& shape, const ConstantWeights& weights,
                         const Workers& workers)
    : dtype_(shape.dtype) {
  Invariant(!shape.scales_input || shape.IsPointwise(), "only a pointwise convolution scales its input");
  Dims outputs;
  Dims phase_counts;
  for (const WindowAxis& axis : shape.spatial) {
    outputs.push_back(axis.output());
    phase_counts.push_back(std::min(Period(axis), axis.output()));
  }
  const Dims out_dims = Dims{shape.batch} + outputs + Dims{shape.out_channels};
  if (ElementCount(out_dims) == 0) return;
  const Dims out_strides = DenseStrides(out_dims);
  const Dims kernel_strides = KernelStrides(shape);

  Dims first_outs(outputs.size());
  do {
    ConvolutionPhase phase = {shape, {out_strides[0]}};
    phase.spatial.clear();
    phase.kernel_strides.clear();
    Phase& placed = phases_.emplace_back();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const AxisPhase part = PhaseOf(shape.spatial[i], first_outs[i]);
      placed.kernel_offset += part.first_tap * kernel_strides[i];
      placed.out_offset += first_outs[i] * out_strides[i + 1];
      // One-dimensional convolutions often come as two-dimensional ones of height or width 1.
      if (part.axis.input == 1 && part.axis.window == 1 && part.axis.output() == 1) continue;
      phase.spatial.push_back(part.axis);
      phase.kernel_strides.push_back(part.tap_step * kernel_strides[i]);
      phase.out_strides.push_back(Period(shape.spatial[i]) * out_strides[i + 1]);
    }
    phase.kernel_strides.append(kernel_strides.from(outputs.size()));
    placed.method = BestMethod(
        phase, {weights.values, weights.offset + placed.kernel_offset, weights.column_scale}, workers);
  } while (NextIndex(first_outs, phase_counts));
}

ScratchSizes Convolution::scratch_sizes() const {
  ScratchSizes sizes;
  for (const Phase& phase : phases_) sizes = sizes.Or(phase.method->scratch_sizes());
  return sizes;
}

void Convolution::Run(const Operands& operands, const Workers& workers) const {
  const Elements elements(dtype_);
  for (const Phase& phase : phases_) {
    const auto shift = [&](OutputBlock block) {
      block.first += phase.out_offset;
      (*operands.epilogue.on_block)(block);
    };
    const BlockCallback shifted = shift;
    Operands part = operands;
    part.right = elements.At(operands.right, phase.kernel_offset);
    part.out = elements.At(operands.out, phase.out_offset);
    part.epilogue.residual = elements.At(operands.epilogue.residual, phase.out_offset);
    if (operands.epilogue.on_block != nullptr && phase.out_offset != 0) part.epilogue.on_block = &shifted;
    phase.method->Run(part, workers);
  }
}

FilterGradient::FilterGradient(const ConvolutionShape& shape, const Workers& workers)
    : method_(TryDepthwiseGradient(shape, workers)) {
  if (!method_) method_ = MakeFilterGradientProduct(shape, workers);
}

ScratchSizes FilterGradient::scratch_sizes() const { return method_->scratch_sizes(); }

void FilterGradient::Run(const Operands& operands, const Workers& workers) const {
  method_->Run(operands, workers);
}

}  // namespace millrace::cpu
