#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace millrace::ops {

// An image is [height, width, channels], uint8 unless said otherwise. 1 to 4 channels are grey, grey and
// alpha, RGB, and RGBA; asking for 0 gives those of the data. Bad data throws INVALID_ARGUMENT.

enum class ImageFormat { kUnknown, kPng, kJpeg, kGif, kBmp };

// By the first bytes.
ImageFormat FormatOfImage(std::string_view bytes);

// A tensor for a decoder to fill. It refuses the gigabytes that a header of a few bytes can ask for.
Tensor NewImage(DType dtype, const Dims& dims);

// `dtype` is uint8 or uint16.
Tensor DecodePng(std::string_view bytes, int channels = 0, DType dtype = DType::kU8);
// `compression` is zlib's level, or -1 for its default.
std::string EncodePng(const Tensor& image, int compression = -1);

struct JpegReading {
  int channels = 0;
  // 1, 2, 4 or 8: by how much to shrink.
  int ratio = 1;
  bool smooth_chroma = true;
  bool accurate_dct = false;
  bool allow_truncated = false;
};
Tensor DecodeJpeg(std::string_view bytes, const JpegReading& options = {});
Dims JpegDims(std::string_view bytes);

struct JpegWriting {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool halve_chroma = true;
  bool density_in_inches = true;
  int x_density = 300;
  int y_density = 300;
  std::string_view xmp_metadata;
};
std::string EncodeJpeg(const Tensor& image, const JpegWriting& options = {});

// [frames, height, width, 3], each frame drawn over the one before.
Tensor DecodeGif(std::string_view bytes, bool only_first_frame = false);

// Uncompressed, with 8, 24 or 32 bits a pixel.
Tensor DecodeBmp(std::string_view bytes, int channels = 0);

}  // namespace millrace::ops
