// Ops that sample images at places that are computed at run time.

#include "hlo/formulas.h"
#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/windows.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Column i of a table with a row for each output image, as [images, 1, 1].
Value Column(Value table, int64_t i) { return ExpandDims(SliceAxis(table, 1, i, 1), 2); }

// The position of a pixel among all those of `dims`. `y` and `x` are floats that hold whole numbers.
Value PixelIndex(const Dims& dims, Value image, Value y, Value x) {
  const DType dtype = ElementCount(dims.sub(0, 3)) > INT32_MAX ? DType::kI64 : DType::kI32;
  return (Cast(image, dtype) * dims[1] + Cast(y, dtype)) * dims[2] + Cast(x, dtype);
}

Value PixelsAt(Value images, Value image, Value y, Value x) {
  return Gather(Collapse(images, 0, 3), PixelIndex(images.dims(), image, y, x));
}

Value IsInside(Value place, int64_t size) { return (place >= 0) & (place <= size - 1); }

// Gives something of shape [images, height, width] an axis for the channels.
Value EachChannel(Value x) { return ExpandDims(x, 3); }

Value Interpolate(Value from, Value to, Value fraction) { return from + (to - from) * EachChannel(fraction); }

// Where the pixels of each crop lie in the images. All shapes broadcast to [boxes, height, width].
struct Crops {
  Crops(const OpContext& op, const Dims& images, const Dims& size) : dims(images) {
    Value boxes = op.Input("boxes");
    image = op.Input("box_ind");
    if (boxes.size() == 0 && image.size() == 0) {
      boxes = Reshape(boxes, {0, 4});
      image = Reshape(image, {0});
    }
    Require(image.rank() == 1 && boxes.dims() == Dims{image.size(), 4},
            "boxes must have shape [n,4] and box_ind shape [n], got {} and {}", boxes.dims(), image.dims());
    Require(std::min({dims[1], dims[2], size[0], size[1]}) > 0,
            "images and crops need positive sizes, got shapes {} and {}", dims, size);
    Check((image >= 0) & (image < dims[0]), Code::kOutOfRange,
          fmt::format("box_ind{{index}} = {{}} is not in [0, {})", dims[0]), {image});
    Check(IsFinite(boxes), Code::kInvalidArgument, "boxes{index} = {} is not finite", {boxes});
    image = AlignLeft(image, 3);
    y = Places(Column(boxes, 0), Column(boxes, 2), dims[1], {size[0], 1});
    x = Places(Column(boxes, 1), Column(boxes, 3), dims[2], {size[1]});
    inside = EachChannel(IsInside(y, dims[1]) & IsInside(x, dims[2]));
    is_nearest = op.attr("method").String() == "nearest";
  }

  static Value Places(Value start, Value end, int64_t extent, const Dims& steps) {
    if (steps[0] == 1) return 0.5 * (start + end) * (extent - 1);
    const Value pitch = (end - start) * (extent - 1) / (steps[0] - 1);
    return start * (extent - 1) + start.builder().Iota(DType::kF32, steps) * pitch;
  }

  Value Sample(Value images, Value at_y, Value at_x) const {
    return Cast(PixelsAt(images, image, at_y, at_x), DType::kF32);
  }

  // The rows at either side of each place, interpolated along x; or with `across`, the columns along y.
  std::pair<Value, Value> Sides(Value images, bool across) const {
    const Value fixed = across ? x : y;
    const Value moving = across ? y : x;
    const auto side = [&](Value at) {
      const auto pixels = [&](Value to) { return Sample(images, across ? to : at, across ? at : to); };
      return Interpolate(pixels(Floor(moving)), pixels(Ceil(moving)), moving - Floor(moving));
    };
    return {side(Floor(fixed)), side(Ceil(fixed))};
  }

  // The gradient of the crops, with zeros where they lie outside their image.
  Value Gradient(const OpContext& op) const {
    const Value dy = op.Input("grads");
    RequireGradientDims(dy, inside.dims().sub(0, 3) + Dims{dims[3]});
    return Select(inside, dy, 0);
  }

  Dims dims;
  Value image, y, x, inside;
  bool is_nearest = false;
};

Value CropAndResize(OpContext& op) {
  const Value images = op.Input("image", 4);
  const Dims size = KnownImageSize(op, "crop_size");
  const Value boxes = op.Input("boxes");
  if (boxes.rank() == 2 && !IsFullyKnown(images.partial_dims() + boxes.partial_dims() + size)) {
    return op.OnlyShape(Dims{boxes.partial_dim(0)} + size + Dims{images.partial_dim(3)});
  }
  const Crops crops(op, images.dims(), size);
  const float outside = op.attr("extrapolation_value").Float();
  if (crops.is_nearest) {
    return Select(crops.inside,
                  crops.Sample(images, hlo::RoundHalfAway(crops.y), hlo::RoundHalfAway(crops.x)), outside);
  }
  const auto [top, bottom] = crops.Sides(images, false);
  return Select(crops.inside, Interpolate(top, bottom, crops.y - Floor(crops.y)), outside);
}

Value CropAndResizeGradImage(OpContext& op) {
  const Value size = op.Input("image_size", 1);
  Require(size.size() == 4, "image_size must have 4 elements, got {}", size.size());
  const Value zeros = op.builder().Zeros(DType::kF32, op.KnownShape("image_size"));
  const Crops crops(op, zeros.dims(), op.Input("grads", 4).dims().sub(1, 3));
  const Value dy = crops.Gradient(op);
  Value sums = Collapse(zeros, 0, 3);
  const auto add = [&](Value y, Value x, Value share) {
    sums = Scatter(sums, PixelIndex(crops.dims, crops.image, y, x), share, Combiner::kAdd);
  };
  const auto add_row = [&](Value y, Value share) {
    const Value right = EachChannel(crops.x - Floor(crops.x));
    add(y, Floor(crops.x), share * (1 - right));
    add(y, Ceil(crops.x), share * right);
  };
  if (crops.is_nearest) {
    add(hlo::RoundHalfAway(crops.y), hlo::RoundHalfAway(crops.x), dy);
  } else {
    const Value down = EachChannel(crops.y - Floor(crops.y));
    add_row(Floor(crops.y), dy * (1 - down));
    add_row(Ceil(crops.y), dy * down);
  }
  return Cast(Reshape(sums, crops.dims), op.output_dtype());
}

Value CropAndResizeGradBoxes(OpContext& op) {
  const Value images = op.Input("image", 4);
  const Crops crops(op, images.dims(), op.Input("grads", 4).dims().sub(1, 3));
  const Value dy = crops.Gradient(op);
  Values columns(4);
  for (const int axis : {1, 2}) {
    const auto [before, after] = crops.Sides(images, axis == 2);
    const Value slope = Select(crops.inside, dy * (after - before), 0) * (images.dim(axis) - 1);
    const int64_t steps = dy.dim(axis);
    const Value progress = steps == 1 ? op.builder().Full(DType::kF32, {}, 0.5)
                                      : op.builder().Iota(DType::kF32, dy.dims(), axis) / (steps - 1);
    columns[axis - 1] = ReduceSum(slope * (1 - progress), {1, 2, 3});
    columns[axis + 1] = ReduceSum(slope * progress, {1, 2, 3});
  }
  return Stack(columns, 1);
}

// Brings a place outside an axis of `size` back onto it, unless the mode is CONSTANT.
Value FoldedPlace(Value place, int64_t size, const std::string& mode) {
  if (mode == "CONSTANT") return place;
  Require(mode == "NEAREST" || mode == "REFLECT" || mode == "WRAP",
          "fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, got '{}'", mode);
  if (size <= 1) return ZerosLike(place);
  const Value laps = Floor(Abs(place) / (mode == "WRAP" ? size - 1 : 2 * size));
  Value folded = place;
  if (mode == "WRAP") {
    folded = Select(place < 0, place + size * (laps + 1), place - size * laps);
  } else if (mode == "REFLECT") {
    const Value rest = Abs(place) - 2 * size * laps;
    folded = Select(place < 0, Select(rest > size, 2 * size - rest, rest - 1),
                    Select(rest >= size, 2 * size - rest - 1, rest));
  }
  return Clamp(Select(IsInside(place, size), place, folded), 0, size - 1);
}

Value ImageProjectiveTransform(OpContext& op) {
  const Value images = op.Input("images", 4);
  const Value transforms = op.Input("transforms", 2);
  const Dims size = KnownImageSize(op, "output_shape");
  if (!IsFullyKnown(images.partial_dims() + transforms.partial_dims() + size)) {
    return op.OnlyShape(Dims{images.partial_dim(0)} + size + Dims{images.partial_dim(3)});
  }
  Require((transforms.dim(0) == 1 || transforms.dim(0) == images.dim(0)) && transforms.dim(1) == 8,
          "transforms must have shape [1,8] or [{},8], got {}", images.dim(0), transforms.dims());
  Builder& builder = op.builder();
  const Value given_fill =
      op.has_input("fill_value") ? op.Input("fill_value", 0) : builder.Zeros(DType::kF32, {});
  const Value fill = Cast(given_fill, images.dtype());

  const Value row = builder.Iota(DType::kF32, {size[0], 1});
  const Value column = builder.Iota(DType::kF32, {size[1]});
  const auto linear = [&](int64_t i) {
    return Column(transforms, i) * column + Column(transforms, i + 1) * row;
  };
  const Value depth = linear(6) + 1;
  const std::string& mode = op.attr("fill_mode").String();
  const Value x = FoldedPlace((linear(0) + Column(transforms, 2)) / depth, images.dim(2), mode);
  const Value y = FoldedPlace((linear(3) + Column(transforms, 5)) / depth, images.dim(1), mode);

  const Value image = builder.Iota(DType::kI64, {images.dim(0), 1, 1});
  const auto read = [&](Value at_y, Value at_x) {
    const Value pixels = PixelsAt(images, image, at_y, at_x);
    return Select(EachChannel(IsInside(at_y, images.dim(1)) & IsInside(at_x, images.dim(2))), pixels, fill);
  };
  const auto blend = [](Value place, const auto& at) {
    const Value below = Floor(place);
    return EachChannel(below + 1 - place) * Cast(at(below), DType::kF32) +
           EachChannel(place - below) * Cast(at(below + 1), DType::kF32);
  };
  const std::string& method = op.attr("interpolation").String();
  Require(method == "NEAREST" || method == "BILINEAR", "interpolation must be NEAREST or BILINEAR, got '{}'",
          method);
  const Value sampled =
      method == "NEAREST"
          ? read(hlo::RoundHalfAway(y), hlo::RoundHalfAway(x))
          : blend(y, [&](Value at_y) { return blend(x, [&](Value at_x) { return read(at_y, at_x); }); });
  return Select(EachChannel(Equal(depth, 0)), fill, Cast(sampled, images.dtype()));
}

const Registration kOps([](Registry& r) {
  r.Lower("CropAndResize", CropAndResize).HostMemory({"crop_size"});
  r.Lower("CropAndResizeGradImage", CropAndResizeGradImage).HostMemory({"image_size"});
  r.Lower("CropAndResizeGradBoxes", CropAndResizeGradBoxes);
  r.Lower({"ImageProjectiveTransformV2", "ImageProjectiveTransformV3"}, ImageProjectiveTransform)
      .HostMemory({"output_shape"});
});

}  // namespace
}  // namespace millrace::ops
