#pragma once

// What convolution, pooling and their kin share: data formats, and windows that slide over images.

#include "ops/op_context.h"

namespace millrace::ops {

// A node's attr "data_format", if it has one. The IR keeps channels last.
class Layout {
 public:
  explicit Layout(const NodeView& op);

  int ChannelAxis(int rank) const { return channels_first_ ? 1 : rank - 1; }
  Value ToChannelsLast(Value x) const { return channels_first_ ? MoveAxis(x, 1, -1) : x; }
  Value FromChannelsLast(Value x) const { return channels_first_ ? MoveAxis(x, -1, 1) : x; }
  // One number for each of `rank` axes, such as strides. `name` is for the message if there are not that
  // many.
  Dims ToChannelsLast(const Dims& numbers, int rank, std::string_view name) const;
  // A vector with an element for each channel of x, which is in this layout, in a shape that broadcasts to x.
  Value PerChannel(Value vector, Value x, std::string_view name) const;

 private:
  bool channels_first_ = false;
};

// A window with an entry for every axis of `dims`, padded as the node's attrs "padding" and
// "explicit_paddings" say. All is channels last, but `strides` and `dilations` are in the node's layout; the
// latter may be empty.
Window SlidingWindow(const NodeView& op, const Dims& dims, const Dims& sizes, const Dims& strides,
                     const Dims& dilations = {});

// Without the batch and channel axes. Throws UNIMPLEMENTED if it slides along those.
Window SpatialPart(const Window& window);

// The shape that a window leaves of `dims`.
Dims PooledDims(const Window& window, const Dims& dims);

// The window that, sliding over the outputs of `window`, gives each element of `dims` the outputs that it
// took part in, last tap first.
Window Transposed(const Window& window, const Dims& dims);

// [batch, places..., taps, channels]: what a spatial window sees of x at each place, with `fill` for padding.
Value Patches(Value x, const Window& spatial, Operand fill);

// An input that holds a positive height and width. In shape inference they may be kUnknownDim.
Dims KnownImageSize(const OpContext& op, InputName input);

// Requires that a gradient has the shape of the result that it belongs to.
void RequireGradientDims(Value gradient, const Dims& result);

}  // namespace millrace::ops
