// Convolutions and their gradients.

#include "ops/lowerings/convolution.h"

#include "ops/lowerings/activations.h"
#include "ops/lowerings/padding.h"
#include "ops/lowerings/resize.h"
#include "ops/lowerings/windows.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

bool NameHas(const OpContext& op, std::string_view part) {
  return op.op_name().find(part) != std::string::npos;
}

// That of the images and of the filter.
int RankOf(const OpContext& op) { return NameHas(op, "3D") ? 5 : 4; }

// A forward convolution, channels last. A depthwise one has a group for each channel.
struct Geometry {
  Geometry(const OpContext& op, const Dims& input, const Dims& filter) : input(input), kernel(filter) {
    const int spatial = static_cast<int>(input.size()) - 2;
    const int64_t channels = input.back();
    const int64_t depth = filter[spatial];
    Require(depth != 0, "the filter needs input channels, got shape {}", filter);
    const bool is_depthwise = NameHas(op, "Depthwise");
    if (IsFullyKnown({channels, depth})) {
      // TensorFlow takes groups in three dimensions only under jit_compile, which is how Keras runs them.
      const bool may_group =
          NameHas(op, "Conv3D") ? op.attr_or("_XlaMustCompile", false).Bool() : !is_depthwise;
      Require(may_group ? channels > 0 && channels % depth == 0 : channels == depth,
              "a filter of shape {} does not fit an input of {} channels", filter, channels);
      groups = channels / depth;
    }
    if (is_depthwise) {
      if (depth == kUnknownDim || filter.back() == kUnknownDim) throw UnknownShape();
      groups = depth;
      kernel = filter.sub(0, spatial) + Dims{1, CheckedProduct(depth, filter.back())};
    }
    Require(kernel.back() == kUnknownDim || kernel.back() % groups == 0,
            "the filter's {} output channels do not split into {} groups", kernel.back(), groups);
    const Window whole = SlidingWindow(op, input, Dims{1} + filter.sub(0, spatial) + Dims{1},
                                       op.attr("strides").Ints(), op.attr_or("dilations", Dims()).Ints());
    window = SpatialPart(whole);
    output = PooledDims(whole, input);
    output.back() = kernel.back();
  }

  Dims input, kernel, output;
  Window window;
  int64_t groups = 1;
};

// Takes and gives channels last.
Value Convolved(const OpContext& op, Value x, Value filter) {
  const Geometry geometry(op, x.partial_dims(), filter.partial_dims());
  return Convolve(x, Reshape(filter, geometry.kernel), geometry.window, geometry.groups);
}

Value ChannelsLast(const OpContext& op, Value x) { return Layout(op).ToChannelsLast(x); }

Value ConvolvedInputs(const OpContext& op) {
  return Convolved(op, ChannelsLast(op, op.Input("input", RankOf(op))), op.Input("filter", RankOf(op)));
}

Value Convolution(OpContext& op) { return Layout(op).FromChannelsLast(ConvolvedInputs(op)); }

Value FusedConvolution(OpContext& op) {
  if (!IsFloat(op.output_dtype()) || op.attr_or("filter_format", "HWIO").String() != "HWIO") {
    Fail(Code::kUnimplemented, "a fused convolution takes only floats, and filters in the format HWIO");
  }
  return Layout(op).FromChannelsLast(ApplyFusedOps(op, ConvolvedInputs(op), ChannelsLast));
}

// The spelling with any number of batch and spatial axes.
Value Conv(OpContext& op) {
  const Value input = op.Input("input");
  const Value filter = op.Input("filter");
  const int64_t batch_axes = op.attr("batch_dims").Int();
  Require(filter.rank() >= 3 && filter.rank() <= 5 && batch_axes >= 0 &&
              batch_axes == input.rank() - filter.rank() + 1,
          "a filter of shape {} does not fit an input of shape {} with batch_dims = {}",
          filter.partial_dims(), input.partial_dims(), batch_axes);
  const Layout layout(op);
  const Value x = layout.ToChannelsLast(Collapse(input, 0, static_cast<int>(batch_axes)));
  const Value y = layout.FromChannelsLast(Convolved(op, x, filter));
  return Reshape(y, input.partial_dims().sub(0, batch_axes) + y.partial_dims().from(1));
}

Value FusedPadConv2D(OpContext& op) {
  const Value x = op.Input("input", 4);
  return Convolved(op, MirrorPadded(op, op.has_input("size") ? Resized(op, x) : x), op.Input("filter", 4));
}

// A gradient op gets either the tensor that it is the gradient of, or only its sizes.
Dims SizesOf(const OpContext& op, const char* tensor, const char* sizes) {
  if (op.has_input(tensor)) return op.Input(tensor).partial_dims();
  op.Input(sizes, 1);
  return op.KnownShape(sizes);
}

// [..., a, groups * b] as [..., b, groups * a], where `first` is the axis of a.
Value SwapWithinGroups(Value x, int first, int64_t groups) {
  const int last = x.rank() - 1;
  Dims order = AxisRange(0, groups == 1 ? last + 1 : last + 2);
  std::swap(order[first], order.back());
  if (groups == 1) return Transpose(x, order);
  const Value split = Reshape(x, x.partial_dims().sub(0, last) + Dims{groups, x.dim(last) / groups});
  return Collapse(Transpose(split, order), last, last + 2);
}

Value InputGradient(OpContext& op) {
  const Layout layout(op);
  const int rank = RankOf(op);
  const Value filter = op.Input("filter", rank);
  const Value dy = layout.ToChannelsLast(op.Input("out_backprop", rank));
  const Dims sizes = SizesOf(op, "input", "input_sizes");
  const Dims dims = rank == 4 && sizes.size() == 2
                        ? Dims{dy.partial_dim(0)} + sizes + Dims{filter.partial_dim(2)}
                        : layout.ToChannelsLast(sizes, rank, "input_sizes");
  const Geometry forward(op, dims, filter.partial_dims());
  RequireGradientDims(dy, forward.output);
  if (!IsFullyKnown(dims + filter.partial_dims())) return layout.FromChannelsLast(op.OnlyShape(dims));
  if (Contains(forward.output, 0)) return layout.FromChannelsLast(op.builder().Zeros(dy.dtype(), dims));
  return layout.FromChannelsLast(
      ConvolutionInputGradient(dy, Reshape(filter, forward.kernel), forward.window, forward.groups, dims));
}

Value FilterGradient(OpContext& op) {
  const Layout layout(op);
  const int rank = RankOf(op);
  const Value x = layout.ToChannelsLast(op.Input("input", rank));
  const Value dy = layout.ToChannelsLast(op.Input("out_backprop", rank));
  const Dims dims = SizesOf(op, "filter", "filter_sizes");
  Require(std::ssize(dims) == rank, "the filter must have rank {}, got shape {}", rank, dims);
  const Geometry forward(op, x.partial_dims(), dims);
  RequireGradientDims(dy, forward.output);
  if (!IsFullyKnown(dims + x.partial_dims() + dy.partial_dims())) return op.OnlyShape(dims);
  if (Contains(forward.output, 0)) return op.builder().Zeros(dy.dtype(), dims);
  return Reshape(ConvolutionKernelGradient(x, dy, forward.window, forward.groups), dims);
}

const Registration kOps([](Registry& r) {
  r.Lower({"Conv2D", "Conv3D", "DepthwiseConv2dNative"}, Convolution);
  r.Lower("Conv", Conv);
  r.Lower({"_FusedConv2D", "_FusedConv3D", "_FusedDepthwiseConv2dNative"}, FusedConvolution);
  r.Lower("FusedPadConv2D", FusedPadConv2D).HostMemory({"paddings"});
  r.Lower("FusedResizeAndPadConv2D", FusedPadConv2D).HostMemory({"size", "paddings"});
  r.Lower({"Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"},
          InputGradient)
      .HostMemory({"input_sizes"});
  r.Lower({"Conv2DBackpropInputV2", "Conv3DBackpropInput"}, InputGradient);
  r.Lower({"Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter"},
          FilterGradient)
      .HostMemory({"filter_sizes"});
  r.Lower({"Conv2DBackpropFilterV2", "Conv3DBackpropFilter"}, FilterGradient);
});

}  // namespace

Value ConvolutionInputGradient(Value dy, Value kernel, const Window& window, int64_t groups,
                               const Dims& dims) {
  const int spatial = static_cast<int>(window.size());
  return Convolve(dy, SwapWithinGroups(Reverse(kernel, AxisRange(0, spatial)), spatial, groups),
                  Transposed(window, dims.sub(1, spatial + 1)), groups);
}

// The input convolved with the output's gradient, with batch and channels in each other's roles.
Value ConvolutionKernelGradient(Value x, Value dy, const Window& window, int64_t groups) {
  Window swapped;
  for (int i = 0; i < std::ssize(window); ++i) {
    const WindowDim& w = window[i];
    const int64_t reach = (dy.dim(i + 1) - 1) * w.stride + (w.size - 1) * w.window_dilation + 1;
    swapped.push_back({.stride = w.window_dilation,
                       .pad_low = w.pad_low,
                       .pad_high = reach - x.dim(i + 1) - w.pad_low,
                       .window_dilation = w.stride});
  }
  return MoveAxis(Convolve(SwapWithinGroups(x, 0, groups), MoveAxis(dy, 0, -2), swapped, groups), 0, -2);
}

}  // namespace millrace::ops
