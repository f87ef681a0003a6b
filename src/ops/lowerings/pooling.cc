// Pooling, greyscale dilation and patches: windows without a product.

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/indices.h"
#include "ops/lowerings/windows.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// The axis of the taps in the result of Patches.
constexpr int kTaps = -2;
// Stands for padding among positions, and so is never the first.
constexpr int64_t kNowhere = INT64_MAX;

int RankOf(const OpContext& op) {
  const std::string& name = op.op_name();
  return name.find("3D") != std::string::npos || name == "ExtractVolumePatches" ? 5 : 4;
}

Value Image(const OpContext& op, InputName input) {
  return Layout(op).ToChannelsLast(op.Input(input, RankOf(op)));
}

// An attr in some spellings, and an input in others.
Dims Numbers(const OpContext& op, const char* name) {
  return op.has_input(name) ? op.KnownInts(name) : op.attr(name).Ints();
}

Window GivenWindow(const OpContext& op, const Dims& dims, const char* sizes_name) {
  const Dims sizes = Layout(op).ToChannelsLast(Numbers(op, sizes_name), RankOf(op), sizes_name);
  for (const int64_t size : sizes) Require(size > 0, "{} must be positive, got {}", sizes_name, sizes);
  Window window = SlidingWindow(op, dims, sizes, Numbers(op, "strides"), op.attr_or("rates", Dims()).Ints());
  if (window[0] != WindowDim()) Fail(Code::kUnimplemented, "a window cannot slide along the batch axis");
  return window;
}

// Without the taps that lie on padding at every place, so that the work is bounded by the image's size.
Window PoolWindow(const OpContext& op, const Dims& dims) {
  Window window = GivenWindow(op, dims, "ksize");
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    WindowDim& w = window[axis];
    const int64_t places = w.OutputSize(dims[axis]);
    if (places <= 0) continue;
    const int64_t before = std::max<int64_t>(w.pad_low - (places - 1) * w.stride, 0);
    const int64_t after = std::max<int64_t>(w.size - w.pad_low - dims[axis], 0);
    if (before >= w.size - after) continue;
    w.size -= before + after;
    w.pad_low -= before;
    w.pad_high -= after;
  }
  return window;
}

Value MaxPool(OpContext& op) {
  const Value x = Image(op, 0);
  const Value pooled = ReduceWindow(AsStorage(x), Combiner::kMaximum, PoolWindow(op, x.partial_dims()));
  return Layout(op).FromChannelsLast(Bitcast(pooled, x.dtype()));
}

// How many elements of `dims` lie under the window at each place, in a shape that broadcasts to the pooled
// one.
Value WindowCounts(Builder& builder, DType dtype, const Window& window, const Dims& dims) {
  Value counts = builder.Full(dtype, {}, 1);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const WindowDim& w = window[axis];
    if (w.size == 1) continue;
    if (w.pad_low == 0 && w.pad_high == 0) {
      counts = counts * w.size;
    } else {
      const Dims column = Dims{w.OutputSize(dims[axis])} + Dims(dims.size() - 1 - axis, 1);
      const Value start = builder.Iota(DType::kI64, column) * w.stride - w.pad_low;
      counts = counts * Cast(Minimum(start + w.size, dims[axis]) - Maximum(start, 0), dtype);
    }
  }
  return counts;
}

Value AvgPool(OpContext& op) {
  const Value x = Widen(Image(op, 0));
  const Window window = PoolWindow(op, x.partial_dims());
  const Value means = ReduceWindow(x, Combiner::kAdd, window) /
                      WindowCounts(op.builder(), x.dtype(), window, x.partial_dims());
  return Layout(op).FromChannelsLast(Cast(means, op.output_dtype()));
}

Value AvgPoolGrad(OpContext& op) {
  const Layout layout(op);
  const Value dy = Widen(Image(op, "grad"));
  const Dims dims = layout.ToChannelsLast(op.KnownShape("orig_input_shape"), dy.rank(), "orig_input_shape");
  const Window window = PoolWindow(op, dims);
  RequireGradientDims(dy, PooledDims(window, dims));
  if (!IsFullyKnown(dims)) return layout.FromChannelsLast(op.OnlyShape(dims));
  const Value shares = dy / WindowCounts(op.builder(), dy.dtype(), window, dims);
  return layout.FromChannelsLast(
      Cast(ReduceWindow(shares, Combiner::kAdd, Transposed(window, dims)), op.output_dtype()));
}

Window GradientWindow(const OpContext& op, Value x) {
  Window window = PoolWindow(op, x.partial_dims());
  const Dims pooled = PooledDims(window, x.partial_dims());
  const Dims given = Image(op, "orig_output").partial_dims();
  Require(MergeDims(given, pooled).has_value(), "orig_output must have the pooled shape {}, got {}", pooled,
          given);
  return window;
}

Value MaxPoolGrad(OpContext& op) {
  const Value dy = Image(op, "grad");
  const Value x = Cast(Image(op, "orig_input"), dy.dtype());
  const Window window = GradientWindow(op, x);
  RequireGradientDims(dy, PooledDims(window, x.partial_dims()));
  return Layout(op).FromChannelsLast(SelectAndScatter(x, dy, window));
}

// The position within its image of the pixel under each tap, in a shape that broadcasts to Patches(x).
Value TapPixels(Value x, const Window& spatial) {
  const Dims image = Dims{1} + x.partial_dims().sub(1, x.rank() - 1) + Dims{1};
  if (!IsFullyKnown(image)) throw UnknownShape();
  return Patches(Reshape(x.builder().Iota(DType::kI64, {ElementCount(image)}), image), spatial, kNowhere);
}

// The least of `labels` among the taps whose candidate is the best one.
Value LabelOfBest(Value candidates, Value best, Value labels) {
  return ReduceMin(Select(Equal(candidates, ExpandDims(best, kTaps)) | IsNan(candidates), labels, kNowhere),
                   {kTaps});
}

// From a position among pixels (or taps) to one among their channels.
Value WithChannel(Value pixels) {
  return pixels * pixels.dim(-1) + pixels.builder().Iota(DType::kI64, {pixels.dim(-1)});
}

// From a position within an image of x to one within all of x.
Value WithBatch(Value positions, Value x) {
  const Value image = x.builder().Iota(DType::kI64, positions.dims());
  return positions + image * ElementCount(x.dims().from(1));
}

// The maxima, and the position within its image of the first element that has each.
std::pair<Value, Value> MaximaWithPositions(Value x, const Window& window) {
  const Window spatial = SpatialPart(window);
  const Value maxima = ReduceWindow(x, Combiner::kMaximum, window);
  return {maxima, WithChannel(LabelOfBest(Patches(x, spatial, 0), maxima, TapPixels(x, spatial)))};
}

Values MaxPoolWithArgmax(OpContext& op) {
  const Value x = Image(op, "input");
  const auto [maxima, positions] = MaximaWithPositions(x, PoolWindow(op, x.partial_dims()));
  const bool with_batch = op.attr("include_batch_in_index").Bool();
  return {maxima, Cast(with_batch ? WithBatch(positions, x) : positions, op.output_dtype(1))};
}

// The input "argmax" as checked positions within all of x.
Value GivenPositions(const OpContext& op, Value x) {
  Value positions = Cast(Image(op, "argmax"), DType::kI64);
  const Dims pooled = PooledDims(PoolWindow(op, x.dims()), x.dims());
  Require(positions.dims() == pooled, "argmax must have the pooled shape {}, got {}", pooled,
          positions.dims());
  if (!op.attr("include_batch_in_index").Bool()) positions = WithBatch(positions, x);
  CheckIndices(positions, x.size(), "argmax");
  return positions;
}

// Zeros in the shape of x, with each element of dy added at its flat position.
Value AddAt(Value x, Value positions, Value dy) {
  RequireGradientDims(dy, positions.dims());
  return Reshape(Scatter(ZerosLike(Flatten(x)), positions, dy, Combiner::kAdd), x.dims());
}

Value MaxPoolGradWithArgmax(OpContext& op) {
  const Value x = Image(op, "input");
  return AddAt(x, GivenPositions(op, x), Image(op, "grad"));
}

Value MaxPoolGradGrad(OpContext& op) {
  const Value x = Image(op, 0);
  const Value ddx = Image(op, "grad");
  RequireGradientDims(ddx, x.dims());
  const Value positions = op.has_input("argmax")
                              ? GivenPositions(op, x)
                              : WithBatch(MaximaWithPositions(x, GradientWindow(op, x)).second, x);
  return Layout(op).FromChannelsLast(Gather(Flatten(ddx), positions));
}

// The maximum of input plus filter under each window.
struct Dilation {
  explicit Dilation(const OpContext& op) : x(Image(op, "input")), filter(op.Input("filter", 3)) {
    Require(filter.dim(2) == x.dim(3), "a filter of shape {} does not fit an input of {} channels",
            filter.dims(), x.dim(3));
    const Window spatial =
        SpatialPart(SlidingWindow(op, x.partial_dims(), {1, filter.dim(0), filter.dim(1), 1},
                                  op.attr("strides").Ints(), op.attr("rates").Ints()));
    pixels = TapPixels(x, spatial);
    sums = Select(pixels < kNowhere, Patches(x, spatial, 0) + Collapse(filter, 0, 2),
                  LowestOf(op.builder(), x.dtype()));
    maxima = ReduceMax(sums, {kTaps});
  }

  // A window that sees only padding passes its gradient to the first element.
  Value Chosen(Value labels) const {
    const Value label = LabelOfBest(sums, maxima, Select(pixels < kNowhere, labels, kNowhere));
    return WithChannel(Select(label < kNowhere, label, 0));
  }

  Value x, filter, pixels, sums, maxima;
};

Value Dilation2D(OpContext& op) { return Dilation(op).maxima; }

Value Dilation2DBackpropInput(OpContext& op) {
  const Dilation dilation(op);
  return AddAt(dilation.x, WithBatch(dilation.Chosen(dilation.pixels), dilation.x),
               Image(op, "out_backprop"));
}

Value Dilation2DBackpropFilter(OpContext& op) {
  const Dilation dilation(op);
  const Value taps = op.builder().Iota(DType::kI64, {dilation.pixels.dim(kTaps), 1});
  return AddAt(dilation.filter, dilation.Chosen(taps), Image(op, "out_backprop"));
}

Value ExtractPatches(OpContext& op) {
  const Value x = Image(op, 0);
  const Value patches = Patches(x, SpatialPart(GivenWindow(op, x.partial_dims(), "ksizes")), 0);
  return Collapse(patches, x.rank() - 1, x.rank() + 1);
}

const Registration kOps([](Registry& r) {
  r.Lower({"MaxPool", "MaxPool3D"}, MaxPool);
  r.Lower("MaxPoolV2", MaxPool).HostMemory({"ksize", "strides"});
  r.Lower({"AvgPool", "AvgPool3D"}, AvgPool);
  r.Lower({"AvgPoolGrad", "AvgPool3DGrad"}, AvgPoolGrad).HostMemory({"orig_input_shape"});
  r.Lower({"MaxPoolGrad", "MaxPool3DGrad"}, MaxPoolGrad);
  r.Lower("MaxPoolGradV2", MaxPoolGrad).HostMemory({"ksize", "strides"});
  r.Lower("MaxPoolWithArgmax", MaxPoolWithArgmax);
  r.Lower("MaxPoolGradWithArgmax", MaxPoolGradWithArgmax);
  r.Lower({"MaxPoolGradGrad", "MaxPool3DGradGrad", "MaxPoolGradGradWithArgmax"}, MaxPoolGradGrad);
  r.Lower("MaxPoolGradGradV2", MaxPoolGradGrad).HostMemory({"ksize", "strides"});
  r.Lower("Dilation2D", Dilation2D);
  r.Lower("Dilation2DBackpropInput", Dilation2DBackpropInput);
  r.Lower("Dilation2DBackpropFilter", Dilation2DBackpropFilter);
  r.Lower({"ExtractImagePatches", "ExtractVolumePatches"}, ExtractPatches);
});

}  // namespace
}  // namespace millrace::ops
