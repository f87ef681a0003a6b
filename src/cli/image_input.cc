#include <cmath>

#include "cli/conversion.h"
#include "cli/input.h"
#include "cli/printing.h"
#include "graph/import.h"
#include "ops/media/images.h"
#include "proto/text_format.h"
#include "runtime/session.h"

namespace millrace::cli {
namespace {

// What each axis of an input is: batch, height, width or channels. The usual ones come first.
constexpr std::string_view kLayouts[] = {"NHWC", "NCHW", "HWC", "NHW", "CHW", "HW"};
constexpr const char* kChannelNames[] = {"grey", "grey and alpha", "RGB", "RGBA"};

// What an input asks of an image, if its axes are `layout`. Sizes may be kUnknownDim.
struct Frame {
  Frame(std::string_view layout, const Dims& dims) : layout(layout) {
    const auto size = [&](char axis) {
      return layout.find(axis) == layout.npos ? 1 : dims[layout.find(axis)];
    };
    height = size('H');
    width = size('W');
    channels = size('C');
    is_possible = (size('N') == 1 || size('N') == kUnknownDim) && channels <= 4 && !Contains(dims, 0);
    // [?, n] and [1, n] are batches of rows.
    if (layout == "HW") is_possible &= height != 1 && (height == kUnknownDim) == (width == kUnknownDim);
  }

  bool Takes(const Tensor& image) const {
    return AreCompatible(Dims{height, width}, Dims{image.dim(0), image.dim(1)});
  }

  std::string_view layout;
  int64_t height, width, channels;
  bool is_possible;
};

// [height, width, the file's own channels].
Tensor Decode(std::string_view bytes, DType sample) {
  switch (ops::FormatOfImage(bytes)) {
    case ops::ImageFormat::kPng: return ops::DecodePng(bytes, 0, sample);
    case ops::ImageFormat::kJpeg: return ops::DecodeJpeg(bytes);
    case ops::ImageFormat::kGif: return ops::DecodeGif(bytes, /*only_first_frame=*/true).Row(0);
    default: return ops::DecodeBmp(bytes);
  }
}

// A colour becomes grey by the weights of ITU-R 601, and a missing alpha is opaque.
Tensor WithChannels(const Tensor& image, int64_t channels, float white) {
  const int64_t given = image.dim(2);
  if (channels == given || channels == kUnknownDim) return image;
  const Tensor result(DType::kF32, {image.dim(0), image.dim(1), channels});
  const float* from = image.data<float>();
  for (float* to = result.data<float>(); to != result.data<float>() + result.size();
       to += channels, from += given) {
    if (channels >= 3) {
      for (int i = 0; i < 3; ++i) to[i] = from[given >= 3 ? i : 0];
    } else {
      to[0] = given >= 3 ? std::round(0.299F * from[0] + 0.587F * from[1] + 0.114F * from[2]) : from[0];
    }
    if (channels % 2 == 0) to[channels - 1] = given % 2 == 0 ? from[given - 1] : white;
  }
  return result;
}

// As tf.image.resize with antialias=True.
Tensor Resized(const Tensor& image, int64_t height, int64_t width) {
  constexpr std::string_view kGraph = R"(
    node { name: "image" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "size" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "scale" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "shift" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "resized" op: "ScaleAndTranslate" input: "image" input: "size" input: "scale" input: "shift"
           attr { key: "T" value { type: DT_FLOAT } } attr { key: "kernel_type" value { s: "triangle" } } }
    versions { producer: 1000 })";
  const auto wire = std::make_shared<const std::string>(TextToWire(kGraph, "GraphDef"));
  const auto graph = std::make_shared<Graph>();
  ImportGraphDef(ParseGraphDef(*wire, wire), *graph, {});
  const auto ratio = [&](int64_t size, int axis) {
    return static_cast<float>(size) / static_cast<float>(image.dim(axis));
  };
  const Tensor values[] = {image.Reshaped(Dims{1} + image.dims()),
                           Converted(Tensor::Vector<int64_t>({height, width}), DType::kI32),
                           Tensor::Vector<float>({ratio(height, 0), ratio(width, 1)}),
                           Tensor::Zeros(DType::kF32, {2})};
  std::vector<Output> feeds;
  for (const char* name : {"image", "size", "scale", "shift"}) feeds.push_back(graph->GetOutput(name));
  const Output fetch = graph->GetOutput("resized");
  Tensor resized;
  Session(graph, {.device = "cpu"}).Run(feeds, values, {&fetch, 1}, {}, {&resized, 1});
  return resized.Row(0);
}

Tensor InLayout(const Tensor& image, std::string_view layout) {
  Dims dims;
  for (const char axis : layout)
    dims.push_back(axis == 'N' ? 1 : image.dims()[std::string_view("HWC").find(axis)]);
  if (!layout.ends_with("CHW")) return image.Reshaped(dims);
  const Tensor planes(DType::kF32, dims);
  const int64_t channels = image.dim(2);
  const int64_t pixels = image.size() / channels;
  for (int64_t i = 0; i < image.size(); ++i)
    planes.data<float>()[i % channels * pixels + i / channels] = image.data<float>()[i];
  return planes;
}

struct Fitted {
  Tensor tensor;
  int64_t channels;
  bool is_resized = false;
};

Fitted Fit(const Tensor& image, const Dims& dims, float white, bool may_resize) {
  std::vector<Frame> frames;
  for (const std::string_view layout : kLayouts) {
    if (layout.size() == dims.size() && Frame(layout, dims).is_possible) frames.emplace_back(layout, dims);
  }
  for (const Frame& frame : frames) {
    if (!frame.Takes(image)) continue;
    const Tensor fitted = WithChannels(image, frame.channels, white);
    return {InLayout(fitted, frame.layout), fitted.dim(2)};
  }
  // A dense network takes the pixels as one row.
  for (const int64_t channels : {1, 3}) {
    const int64_t count = image.dim(0) * image.dim(1) * channels;
    for (const Dims& row : {Dims{count}, Dims{1, count}}) {
      if (AreCompatible(dims, row) && dims.back() == count)
        return {WithChannels(image, channels, white).Reshaped(row), channels};
    }
  }
  const bool can_resize = !frames.empty();
  Require(can_resize && may_resize, "it takes shape {}, but the image is {} high and {} wide{}",
          ShapeText(dims), image.dim(0), image.dim(1), can_resize ? "; add --resize to stretch it" : "");
  const Frame& frame = frames[0];
  const Tensor fitted = Resized(WithChannels(image, frame.channels, white),
                                frame.height == kUnknownDim ? image.dim(0) : frame.height,
                                frame.width == kUnknownDim ? image.dim(1) : frame.width);
  return {InLayout(fitted, frame.layout), fitted.dim(2), true};
}

}  // namespace

Input ReadImage(std::string_view bytes, DType dtype, const PartialShape& shape,
                const ImageArguments& options) {
  const Tensor image = Decode(bytes, dtype == DType::kU16 ? DType::kU16 : DType::kU8);
  const float white = image.dtype() == DType::kU16 ? 65535 : 255;
  const Fitted fitted =
      Fit(image.ConvertedTo(DType::kF32), shape.value_or(Dims(4, kUnknownDim)), white, options.resize);
  const auto [low, high] = options.range.value_or(std::pair<double, double>(0, white));
  for (float& value : fitted.tensor.values<float>()) {
    const double scaled = low + value * (high - low) / white;
    value = static_cast<float>(kInexact.Has(dtype) ? scaled : std::round(scaled));
  }
  return {Converted(fitted.tensor, dtype),
          fmt::format("{}, from {} to {}{}", kChannelNames[fitted.channels - 1], low, high,
                      fitted.is_resized ? ", resized" : "")};
}

}  // namespace millrace::cli
