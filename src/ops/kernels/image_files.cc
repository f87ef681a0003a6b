// Ops that read and write image data.

#include <climits>

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/media/images.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

std::string_view ContentsOf(const HostContext& op) { return op.Input("contents", 0).item<TString>(); }

int ChannelsOf(const NodeView& op) {
  const int64_t channels = op.attr_or("channels", 3).Int();
  Require(channels == 0 || channels == 1 || channels == 3 || channels == 4,
          "channels must be 0, 1, 3 or 4, got {}", channels);
  return static_cast<int>(channels);
}

JpegReading JpegReadingOf(const HostContext& op) {
  const int64_t ratio = op.attr_or("ratio", 1).Int();
  const std::string method = op.attr_or("dct_method", "").String();
  Require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio must be 1, 2, 4 or 8, got {}", ratio);
  Require(method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE",
          "dct_method must be '', 'INTEGER_FAST' or 'INTEGER_ACCURATE', got '{}'", method);
  return {ChannelsOf(op), static_cast<int>(ratio), op.attr_or("fancy_upscaling", true).Bool(),
          method == "INTEGER_ACCURATE", op.attr_or("try_recover_truncated", false).Bool()};
}

bool WantsFrames(const NodeView& op) {
  return op.op_name() == "DecodeGif" || op.attr_or("expand_animations", false).Bool();
}

Tensor GifOf(const HostContext& op) {
  Require(ChannelsOf(op) % 3 == 0, "channels must be 0 or 3 for GIF, got {}", ChannelsOf(op));
  const Tensor frames = DecodeGif(ContentsOf(op), op.op_name() == "DecodeImage" && !WantsFrames(op));
  if (WantsFrames(op)) return frames;
  Require(frames.dim(0) == 1, "the GIF has {} frames; use DecodeGif or DecodeImage for an animation",
          frames.dim(0));
  return frames.Row(0);
}

// White is 1 as a float. 8 bits become the high byte of 16.
Tensor WithDepth(const Tensor& image, DType dtype) {
  const Tensor converted = image.ConvertedTo(dtype);
  if (dtype == DType::kF32) {
    const float scale = 1.0F / (image.dtype() == DType::kU8 ? UINT8_MAX : UINT16_MAX);
    for (float& level : converted.values<float>()) level *= scale;
  } else if (dtype != image.dtype()) {
    for (uint16_t& level : converted.values<uint16_t>()) level <<= 8;
  }
  return converted;
}

// Files are so often misnamed that the ops for PNG, JPEG and GIF each take all three.
Tensor DecodeAnyFormat(const HostContext& op, DType dtype) {
  const std::string_view bytes = ContentsOf(op);
  const ImageFormat format = FormatOfImage(bytes);
  Require(format != ImageFormat::kUnknown,
          "Unknown image file format: the {} bytes are not PNG, JPEG, GIF or BMP", bytes.size());
  Require(op.op_name() == "DecodeImage" || (op.op_name() == "DecodeBmp") == (format == ImageFormat::kBmp),
          "{} cannot read this format; use DecodeImage", op.op_name());
  switch (format) {
    case ImageFormat::kPng:
      return DecodePng(bytes, ChannelsOf(op), dtype == DType::kU8 ? dtype : DType::kU16);
    case ImageFormat::kJpeg: return DecodeJpeg(bytes, JpegReadingOf(op));
    case ImageFormat::kGif: return GifOf(op);
    default: return DecodeBmp(bytes, ChannelsOf(op));
  }
}

Tensor DecodeImage(HostContext& op) {
  const Tensor image = WithDepth(DecodeAnyFormat(op, op.output_dtype()), op.output_dtype());
  return op.op_name() == "DecodeGif" && image.rank() == 3 ? image.Reshaped(Dims{1} + image.dims()) : image;
}

void DecodedShape(ShapeContext& op) {
  const Dims image = {kUnknownDim, kUnknownDim, ChannelsOf(op) == 0 ? kUnknownDim : ChannelsOf(op)};
  if (op.op_name() == "DecodeGif") op.Output(0).shape = Dims{kUnknownDim} + image;
  if (!WantsFrames(op)) op.Output(0).shape = image;
}

Tensor DecodeAndCropJpeg(HostContext& op) {
  const Dims window = op.Input("crop_window", 1).ToInts();
  const Tensor image = DecodeJpeg(ContentsOf(op), JpegReadingOf(op));
  const auto fits = [&](int axis) {
    return window[axis] >= 0 && window[axis + 2] > 0 && window[axis] + window[axis + 2] <= image.dim(axis);
  };
  Require(window.size() == 4 && fits(0) && fits(1),
          "crop_window must be [y,x,height,width] within {}, got {}", image.dims(), window);
  const int64_t channels = image.dim(2);
  const Tensor crop(DType::kU8, {window[2], window[3], channels});
  for (int64_t y = 0; y < window[2]; ++y) {
    crop.CopyFrom(y * window[3] * channels, image.Row(window[0] + y), window[1] * channels,
                  window[3] * channels);
  }
  return crop;
}

Tensor ExtractJpegShape(HostContext& op) { return IntVector(JpegDims(ContentsOf(op)), op.output_dtype()); }

int SmallAttr(const HostContext& op, const char* name) {
  return static_cast<int>(std::clamp<int64_t>(op.attr(name).Int(), INT_MIN, INT_MAX));
}

Tensor EncodePngs(HostContext& op) {
  const Tensor& images = op.Input("image");
  Require(images.rank() >= 3 && images.size() > 0,
          "image must have rank 3 or more and not be empty, got shape {}", images.dims());
  const Tensor files(DType::kString, images.dims().sub(0, images.rank() - 3));
  const Tensor batch = images.Reshaped(Dims{files.size()} + images.dims().from(files.rank()));
  op.run().workers.For(files.size(), [&](int64_t i, int /*worker*/) {
    files.data<TString>()[i] = EncodePng(batch.Row(i), SmallAttr(op, "compression"));
  });
  return files;
}

Tensor EncodeJpegOp(HostContext& op) {
  const Tensor& image = op.Input("image", 3);
  const std::string& format = op.attr("format").String();
  Require(format.empty() || image.dim(2) == (format == "rgb" ? 3 : 1), "an image of shape {} is not {}",
          image.dims(), format);
  return Tensor::String(EncodeJpeg(
      image, {SmallAttr(op, "quality"), op.attr("progressive").Bool(), op.attr("optimize_size").Bool(),
              op.attr("chroma_downsampling").Bool(), op.attr("density_unit").String() == "in",
              SmallAttr(op, "x_density"), SmallAttr(op, "y_density"), op.attr("xmp_metadata").String()}));
}

Tensor EncodeJpegVariableQuality(HostContext& op) {
  return Tensor::String(EncodeJpeg(op.Input("images"), {.quality = op.Input("quality", 0).item<int32_t>()}));
}

const Registration kOps([](Registry& r) {
  r.Host({"DecodeImage", "DecodePng", "DecodeJpeg", "DecodeGif", "DecodeBmp"}, DecodeImage)
      .Shape(DecodedShape);
  r.Host("DecodeAndCropJpeg", DecodeAndCropJpeg).Shape(DecodedShape);
  r.Host("ExtractJpegShape", ExtractJpegShape).Shape([](ShapeContext& op) { op.Output(0).shape = Dims{3}; });
  r.Host("EncodePng", EncodePngs);
  r.Host("EncodeJpeg", EncodeJpegOp).Shape(ScalarShape);
  r.Host("EncodeJpegVariableQuality", EncodeJpegVariableQuality).Shape(ScalarShape);
});

}  // namespace
}  // namespace millrace::ops
