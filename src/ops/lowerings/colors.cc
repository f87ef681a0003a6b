// Ops on the colours of images.

#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// The three channels of the first input, each with a last axis of size 1.
struct Triple {
  explicit Triple(const OpContext& op, int least_rank) {
    const Value x = Widen(op.Input("images"));
    Require(x.rank() >= least_rank && MergeDims({x.partial_dim(-1)}, {3}),
            "images must have rank {} or more and 3 channels, got shape {}", least_rank, x.partial_dims());
    for (int i = 0; i < 3; ++i) channels[i] = SliceAxis(x, -1, i, 1);
  }

  Value channels[3];
};

// A colour as its hue in [0, 1), its largest channel, and how far the smallest lies below that.
struct Hexcone {
  explicit Hexcone(const Triple& rgb) {
    const auto& [red, green, blue] = rgb.channels;
    value = Maximum(Maximum(red, green), blue);
    chroma = value - Minimum(Minimum(red, green), blue);
    const Value sixth = 1 / chroma * (1.0 / 6);
    const Value turn =
        Select(Equal(red, value), sixth * (green - blue),
               Select(Equal(green, value), sixth * (blue - red) + 2.0 / 6, sixth * (red - green) + 4.0 / 6));
    hue = Select(chroma > 0, Select(turn < 0, turn + 1, turn), 0);
  }

  Value Saturation() const { return Select(value > 0, chroma / value, 0); }

  Value hue, value, chroma;
};

Value Joined(const OpContext& op, const Values& channels) {
  return Cast(Concat(channels, -1), op.output_dtype());
}

// Each channel is `value` where the pure hue has all of it, and `chroma` less where it has none.
Value ToRgb(const OpContext& op, Value hue, Value value, Value chroma) {
  const Value sector = hue * 6;
  Values channels = {Abs(sector - 3) - 1, 2 - Abs(sector - 2), 2 - Abs(sector - 4)};
  for (Value& channel : channels) channel = value - chroma * (1 - Clamp(channel, 0, 1));
  return Joined(op, channels);
}

Value RgbToHsv(OpContext& op) {
  const Hexcone colour(Triple(op, 1));
  return Joined(op, {colour.hue, colour.Saturation(), colour.value});
}

Value HsvToRgb(OpContext& op) {
  const Triple hsv(op, 1);
  const auto& [hue, saturation, value] = hsv.channels;
  return ToRgb(op, hue, value, saturation * value);
}

Value AdjustHue(OpContext& op) {
  const Hexcone colour(Triple(op, 3));
  const Value hue = colour.hue + op.Input("delta", 0);
  return ToRgb(op, hue - Floor(hue), colour.value, colour.chroma);
}

Value AdjustSaturation(OpContext& op) {
  const Hexcone colour(Triple(op, 3));
  const Value saturation = Clamp(colour.Saturation() * op.Input("scale", 0), 0, 1);
  return ToRgb(op, colour.hue, colour.value, saturation * colour.value);
}

Value AdjustContrast(OpContext& op) {
  const Value x = Cast(op.Input("images"), DType::kF32);
  Require(x.rank() >= 3, "images must have rank 3 or more, got shape {}", x.partial_dims());
  if (!IsFullyKnown(x.partial_dims())) return Cast(x, op.output_dtype());
  const Value mean = ReduceSum(x, {-3, -2}, kKeepDims) / (x.dim(-3) * x.dim(-2));
  Value y = (x - mean) * op.Input("contrast_factor", 0) + mean;
  if (op.has_input("min_value")) y = Clamp(y, op.Input("min_value", 0), op.Input("max_value", 0));
  return Cast(y, op.output_dtype());
}

const Registration kOps([](Registry& r) {
  r.Lower("RGBToHSV", RgbToHsv);
  r.Lower("HSVToRGB", HsvToRgb);
  r.Lower("AdjustHue", AdjustHue);
  r.Lower("AdjustSaturation", AdjustSaturation);
  r.Lower({"AdjustContrast", "AdjustContrastv2"}, AdjustContrast);
});

}  // namespace
}  // namespace millrace::ops
