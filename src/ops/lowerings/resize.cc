// Ops that resize images, and their gradients.

#include "ops/lowerings/resize.h"

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/resampling.h"
#include "ops/lowerings/windows.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Up to this many taps, a sum written out fuses into one pass; past it, one gather and a reduction are
// smaller.
constexpr int64_t kMostUnrolledTaps = 8;
// Broadcasting a row costs about as much as computing this many of its elements.
constexpr int64_t kLeastRepeatedRow = 64;
// So few channels fill no vector, and a weight is better stored for each than broadcast in every run.
constexpr int64_t kMostSpreadChannels = 4;
// Past this, float32 cannot tell pixels apart, and the taps alone would take gigabytes.
constexpr int64_t kLargestSize = int64_t{1} << 24;

bool Is(const OpContext& op, std::string_view method) {
  return op.op_name() == "FusedResizeAndPadConv2D" ? method == "ResizeBilinear"
                                                   : op.op_name().starts_with(method);
}

// For the height (axis 1) or the width (axis 2).
Taps TapsOf(const OpContext& op, int axis, int64_t input, int64_t output) {
  const AxisMapping mapping = {input, output,
                               op.attr_or("align_corners", op.attr_or("resize_align_corners", false)).Bool(),
                               op.attr_or("half_pixel_centers", false).Bool()};
  Require(!mapping.align_corners || !mapping.half_pixel_centers,
          "align_corners and half_pixel_centers cannot both be true");
  Require(std::min(input, output) > 0 && std::max(input, output) <= INT32_MAX,
          "an image's sizes must be positive and fit in int32, but {} is to be resized to {}", input, output);
  if (output > kLargestSize) {
    Fail(Code::kResourceExhausted, "cannot resize an axis to {} pixels; the limit is {}", output,
         kLargestSize);
  }
  if (Is(op, "ResizeNearestNeighbor")) return NearestTaps(mapping);
  if (Is(op, "ResizeBilinear")) return LinearTaps(mapping);
  if (Is(op, "ResizeBicubic")) return CubicTaps(mapping);
  if (Is(op, "ResizeArea")) return AreaTaps(mapping);
  const auto along_axis = [&](const char* name) {
    const Value pair = op.Input(name, 1);
    Require(pair.size() == 2, "{} must have 2 elements, got {}", name, pair.size());
    return op.Known(pair).data<float>()[axis - 1];
  };
  return KernelTaps(mapping, along_axis("scale"), along_axis("translation"), op.attr("kernel_type").String(),
                    op.attr("antialias").Bool());
}

Tensor ForEachChannel(const Tensor& weights, int64_t channels) {
  Tensor spread(DType::kF32, weights.dims() + Dims{channels});
  for (int64_t i = 0; i < weights.size(); ++i)
    std::fill_n(spread.data<float>() + i * channels, channels, weights.data<float>()[i]);
  return spread;
}

Value ResizeAxis(const OpContext& op, Value x, int axis, int64_t size) {
  const Taps taps = TapsOf(op, axis, x.dim(axis), size);
  if (size == x.dim(axis) && !Is(op, "ScaleAndTranslate")) return x;
  Builder& builder = op.builder();
  const auto pixels = [&](const Tensor& sources) {
    return Cast(Gather(x, builder.Constant(sources), axis), op.output_dtype());
  };
  const auto weights = [&](const Tensor& table) {
    const bool spreads = axis == 2 && x.dim(3) > 1 && x.dim(3) <= kMostSpreadChannels;
    const Tensor spread = spreads ? ForEachChannel(table, x.dim(3)) : table;
    return AlignLeft(Cast(builder.Constant(spread), op.output_dtype()), table.rank() + 3 - axis);
  };
  const int64_t count = taps.sources.dim(0);
  if (count > kMostUnrolledTaps) return ReduceSum(pixels(taps.sources) * weights(taps.weights), {axis});
  const bool is_linear = Is(op, "ResizeBilinear");
  if (is_linear && size >= 2 * x.dim(axis) && ElementCount(x.dims().from(axis + 1)) >= kLeastRepeatedRow) {
    // Broadcasting each pair of neighbours saves writing both out at the full size.
    const Intervals intervals(taps);
    const Value lower = ExpandDims(pixels(intervals.lower), axis + 1);
    const Value upper = ExpandDims(pixels(intervals.upper), axis + 1);
    const Value fractions = weights(intervals.fractions);
    const Value slots = Select(Equal(fractions, 0), lower, lower + (upper - lower) * fractions);
    return Gather(Collapse(slots, axis, axis + 2), builder.Constant(intervals.places), axis);
  }
  const Value first = pixels(taps.sources.Row(0));
  if (Is(op, "ResizeNearestNeighbor")) return first;
  // In this form, flat areas keep their value exactly.
  if (is_linear) return first + (pixels(taps.sources.Row(1)) - first) * weights(taps.weights.Row(1));
  Value sum = first * weights(taps.weights.Row(0));
  for (int64_t tap = 1; tap < count; ++tap) {
    sum = sum + pixels(taps.sources.Row(tap)) * weights(taps.weights.Row(tap));
  }
  return sum;
}

Value Resize(OpContext& op) { return Resized(op, op.Input("images", 4)); }

Value ResizeAxisGradient(const OpContext& op, Value dy, int axis, int64_t size) {
  const Taps taps = TapsOf(op, axis, size, dy.dim(axis));
  const Value rows = MoveAxis(dy, axis, 0);
  const Value weights = Cast(AlignLeft(op.builder().Constant(taps.weights), 5), dy.dtype());
  const Value zeros = op.builder().Zeros(dy.dtype(), Dims{size} + rows.dims().from(1));
  return MoveAxis(Scatter(zeros, op.builder().Constant(taps.sources), rows * weights, Combiner::kAdd), 0,
                  axis);
}

Value ResizeGradient(OpContext& op) {
  Value dy = Widen(op.Input("grads", 4));
  const Dims size = op.has_input("size") ? KnownImageSize(op, "size")
                                         : op.Input("original_image", 4).partial_dims().sub(1, 3);
  const Dims dims = Dims{dy.partial_dim(0)} + size + Dims{dy.partial_dim(3)};
  if (!IsFullyKnown(dy.partial_dims() + size)) return op.OnlyShape(dims);
  if (dy.size() == 0) return op.builder().Zeros(op.output_dtype(), dims);
  for (const int axis : {1, 2}) dy = ResizeAxisGradient(op, dy, axis, dims[axis]);
  return Cast(dy, op.output_dtype());
}

const Registration kOps([](Registry& r) {
  r.Lower({"ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic", "ResizeArea"}, Resize)
      .HostMemory({"size"});
  r.Lower("ScaleAndTranslate", Resize).HostMemory({"size", "scale", "translation"});
  r.Lower("ResizeNearestNeighborGrad", ResizeGradient).HostMemory({"size"});
  r.Lower({"ResizeBilinearGrad", "ResizeBicubicGrad"}, ResizeGradient);
  r.Lower("ScaleAndTranslateGrad", ResizeGradient).HostMemory({"scale", "translation"});
});

}  // namespace

Value Resized(const OpContext& op, Value x) {
  const Dims size = KnownImageSize(op, "size");
  const Dims dims = Dims{x.partial_dim(0)} + size + Dims{x.partial_dim(3)};
  if (!IsFullyKnown(x.partial_dims() + size)) return op.OnlyShape(dims);
  // Whole rows move faster than single pixels, so the width is resized while the image has the fewer rows.
  for (const int axis : size[0] < x.dim(1) ? Dims{1, 2} : Dims{2, 1}) x = ResizeAxis(op, x, axis, dims[axis]);
  return Cast(x, op.output_dtype());
}

}  // namespace millrace::ops
