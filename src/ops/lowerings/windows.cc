#include "ops/lowerings/windows.h"

namespace millrace::ops {
namespace {

int64_t Span(const WindowDim& w) { return CheckedSum(CheckedProduct(w.size - 1, w.window_dilation), 1); }

// The padding before (side 0) or after (side 1) each axis, channels last.
Dims ExplicitPadding(const NodeView& op, int rank, int side) {
  const Dims amounts = op.attr_or("explicit_paddings", Dims()).Ints();
  if (op.attr("padding").String() != "EXPLICIT") {
    Require(amounts.empty(), "explicit_paddings must be empty unless padding is EXPLICIT");
    return Dims(rank);
  }
  Require(std::ssize(amounts) == 2 * rank, "explicit_paddings must have {} numbers, got {}", 2 * rank,
          amounts);
  Dims padding;
  for (int axis = 0; axis < rank; ++axis) padding.push_back(amounts[2 * axis + side]);
  padding = Layout(op).ToChannelsLast(padding, rank, "explicit_paddings");
  Require(
      *std::min_element(padding.begin(), padding.end()) >= 0 && padding.front() == 0 && padding.back() == 0,
      "explicit_paddings must not be negative, and must be 0 for batch and channels, got {}", amounts);
  return padding;
}

}  // namespace

Layout::Layout(const NodeView& op) {
  const std::string format = op.attr_or("data_format", "NHWC").String();
  if (format == "NCHW_VECT_C") Fail(Code::kUnimplemented, "the data format NCHW_VECT_C is not supported");
  channels_first_ = format.starts_with("NC") || format == "CHANNELS_FIRST";
}

Dims Layout::ToChannelsLast(const Dims& numbers, int rank, std::string_view name) const {
  Require(std::ssize(numbers) == rank, "{} must have {} numbers, got {}", name, rank, numbers);
  return channels_first_ ? Dims{numbers[0]} + numbers.from(2) + Dims{numbers[1]} : numbers;
}

Value Layout::PerChannel(Value vector, Value x, std::string_view name) const {
  const int axis = ChannelAxis(x.rank());
  Require(MergeDims(vector.partial_dims(), {x.partial_dim(axis)}).has_value(),
          "{} must be a vector with an element for each channel of shape {}, got shape {}", name,
          x.partial_dims(), vector.partial_dims());
  return Reshape(vector, vector.partial_dims() + Dims(x.rank() - 1 - axis, 1));
}

Window SlidingWindow(const NodeView& op, const Dims& dims, const Dims& sizes, const Dims& strides,
                     const Dims& dilations) {
  const Layout layout(op);
  const int rank = static_cast<int>(dims.size());
  const Dims steps = layout.ToChannelsLast(strides, rank, "strides");
  const Dims rates = dilations.empty() ? Dims(rank, 1) : layout.ToChannelsLast(dilations, rank, "dilations");
  const Dims low = ExplicitPadding(op, rank, 0);
  const Dims high = ExplicitPadding(op, rank, 1);
  Window window;
  for (int axis = 0; axis < rank; ++axis) {
    Require(steps[axis] > 0 && rates[axis] > 0, "strides and dilations must be positive, got {} and {}",
            steps, rates);
    WindowDim& w =
        window.emplace_back(WindowDim{sizes[axis], steps[axis], low[axis], high[axis], 1, rates[axis]});
    const int64_t extent = dims[axis];
    if (extent == kUnknownDim || w.size == kUnknownDim) continue;
    Require(w.size > 0, "a window's sizes must be positive, got {}", sizes);
    if (op.attr("padding").String() == "SAME") {
      const int64_t last_start = (CeilDiv(extent, w.stride) - 1) * w.stride;
      const int64_t total = std::max<int64_t>(last_start - extent + Span(w), 0);
      w.pad_low = total / 2;
      w.pad_high = total - w.pad_low;
    }
    // As in TensorFlow, a window that overhangs by less than two strides gives an empty result.
    Require((CheckedSum(extent, CheckedSum(w.pad_low, w.pad_high)) - Span(w)) / w.stride >= -1,
            "a window that spans {} does not fit an axis of size {}", Span(w), extent);
  }
  return window;
}

Window SpatialPart(const Window& window) {
  if (window.front() != WindowDim() || window.back() != WindowDim()) {
    Fail(Code::kUnimplemented, "the window's sizes, strides and dilations must be 1 for batch and channels");
  }
  return {window.begin() + 1, window.end() - 1};
}

Dims PooledDims(const Window& window, const Dims& dims) {
  Dims pooled;
  for (const WindowDim& w : window) pooled.push_back(w.OutputSize(dims[pooled.size()]));
  return pooled;
}

Window Transposed(const Window& window, const Dims& dims) {
  Window transposed;
  for (const WindowDim& w : window) {
    const int64_t extent = dims[transposed.size()];
    const int64_t places = w.OutputSize(extent);
    const int64_t spread = places <= 0 ? 0 : (places - 1) * w.stride + 1;
    transposed.push_back({.size = w.size,
                          .pad_low = Span(w) - 1 - w.pad_low,
                          .pad_high = extent + w.pad_low - spread,
                          .base_dilation = w.stride,
                          .window_dilation = w.window_dilation});
  }
  return transposed;
}

Value Patches(Value x, const Window& spatial, Operand fill) {
  const int axes = static_cast<int>(spatial.size());
  Dims low(x.rank()), high(x.rank()), places, taps;
  for (int i = 0; i < axes; ++i) {
    low[i + 1] = spatial[i].pad_low;
    high[i + 1] = spatial[i].pad_high;
    places.push_back(spatial[i].OutputSize(x.dim(i + 1)));
    taps.push_back(spatial[i].size);
  }
  const Value padded = Pad(x, fill, low, high);
  Builder& builder = x.builder();
  Value position = builder.Zeros(DType::kI64, {});
  for (int i = 0; i < axes; ++i) {
    position = position * padded.dim(i + 1) +
               builder.Iota(DType::kI64, places + taps, i) * spatial[i].stride +
               builder.Iota(DType::kI64, places + taps, axes + i) * spatial[i].window_dilation;
  }
  return Gather(Collapse(padded, 1, axes + 1), Collapse(position, axes, 2 * axes), 1);
}

Dims KnownImageSize(const OpContext& op, InputName input) {
  op.Input(input, 1);
  Dims size = op.KnownShape(input);
  Require(size.size() == 2 && !Contains(size, 0), "{} must be a positive height and width, got {}",
          op.NameOf(input), size);
  return size;
}

void RequireGradientDims(Value gradient, const Dims& result) {
  Require(MergeDims(gradient.partial_dims(), result).has_value(),
          "the gradient must have the shape of the result, {}, got {}", result, gradient.partial_dims());
}

}  // namespace millrace::ops
