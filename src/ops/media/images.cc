#include "ops/media/images.h"

#include <gif_lib.h>

#include <cstring>
#include <memory>

#include "ops/lazy_library.h"

#define GIF(function) MILLRACE_LAZY("libgif.so.7", function)

namespace millrace::ops {
namespace {

int ReadGifBytes(GifFileType* gif, GifByteType* into, int count) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t copied = rest.copy(reinterpret_cast<char*>(into), count);
  rest.remove_prefix(copied);
  return static_cast<int>(copied);
}

// Transparent pixels, and those outside the frame, leave the canvas as it is.
void DrawFrame(GifFileType& gif, int number, const Tensor& canvas) {
  const SavedImage& frame = gif.SavedImages[number];
  const GifImageDesc& place = frame.ImageDesc;
  const ColorMapObject* palette = place.ColorMap != nullptr ? place.ColorMap : gif.SColorMap;
  Require(palette != nullptr && frame.RasterBits != nullptr, "GIF frame {} has no palette or no pixels",
          number);
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  GIF(DGifSavedExtensionToGCB)(&gif, number, &control);
  const int64_t width = canvas.dim(1);
  for (int64_t y = 0; y < std::min<int64_t>(place.Height, canvas.dim(0) - place.Top); ++y) {
    for (int64_t x = 0; x < std::min<int64_t>(place.Width, width - place.Left); ++x) {
      const int color = frame.RasterBits[y * place.Width + x];
      if (color == control.TransparentColor) continue;
      Require(color < palette->ColorCount, "GIF colour {} is outside its palette of {}", color,
              palette->ColorCount);
      std::memcpy(canvas.bytes() + 3 * ((y + place.Top) * width + x + place.Left), &palette->Colors[color],
                  3);
    }
  }
}

struct [[gnu::packed]] BmpHeader {
  char magic[2];
  uint32_t file_size;
  uint32_t reserved;
  uint32_t pixel_offset;
  uint32_t info_size;
  int32_t width;
  // Negative where the top row comes first.
  int32_t height;
  uint16_t planes;
  uint16_t bits_per_pixel;
  uint32_t compression;
};

}  // namespace

ImageFormat FormatOfImage(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return ImageFormat::kPng;
  if (bytes.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (bytes.starts_with("GIF8")) return ImageFormat::kGif;
  return bytes.starts_with("BM") ? ImageFormat::kBmp : ImageFormat::kUnknown;
}

Tensor NewImage(DType dtype, const Dims& dims) {
  constexpr int64_t kMostElements = int64_t{1} << 30;
  Require(ElementCount(dims) <= kMostElements, "an image of shape {} is too large: the limit is {} elements",
          dims, kMostElements);
  return {dtype, dims};
}

Tensor DecodeGif(std::string_view bytes, bool only_first_frame) {
  int error = 0;
  const auto close = [](GifFileType* gif) { GIF(DGifCloseFile)(gif, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(GIF(DGifOpen)(&bytes, ReadGifBytes, &error));
  if (gif == nullptr || GIF(DGifSlurp)(gif.get()) != GIF_OK) {
    const char* reason = GIF(GifErrorString)(gif != nullptr ? gif->Error : error);
    Fail(Code::kInvalidArgument, "the GIF data is invalid: {}",
         reason != nullptr ? reason : "no reason given");
  }
  Require(gif->ImageCount > 0, "the GIF data has no frames");
  Dims dims = {only_first_frame ? 1 : gif->ImageCount, 0, 0, 3};
  for (const SavedImage& frame : std::span(gif->SavedImages, dims[0])) {
    dims[1] = std::max<int64_t>(dims[1], frame.ImageDesc.Height);
    dims[2] = std::max<int64_t>(dims[2], frame.ImageDesc.Width);
  }
  const Tensor frames = NewImage(DType::kU8, dims);
  std::memset(frames.bytes(), 0, frames.Row(0).byte_size());
  for (int number = 0; number < dims[0]; ++number) {
    const Tensor canvas = frames.Row(number);
    if (number > 0) canvas.CopyFrom(0, frames.Row(number - 1), 0, canvas.size());
    DrawFrame(*gif, number, canvas);
  }
  return frames;
}

Tensor DecodeBmp(std::string_view bytes, int channels) {
  BmpHeader header;
  Require(bytes.size() >= sizeof(header), "the BMP data has only {} bytes", bytes.size());
  std::memcpy(&header, bytes.data(), sizeof(header));
  const int bits = header.bits_per_pixel;
  const int stored = bits / 8;
  Require(bits == 8 || bits == 24 || bits == 32, "a BMP pixel must have 8, 24 or 32 bits, got {}", bits);
  Require(channels == 0 || channels == 3 || channels == 4, "channels must be 0, 3 or 4 for BMP, got {}",
          channels);
  if (channels == 0) channels = stored;
  const int64_t width = header.width;
  const int64_t height = std::abs(int64_t{header.height});
  const int64_t row_bytes = RoundUp(width * stored, 4);
  Require(
      width > 0 && height > 0 && CheckedProduct(row_bytes, height) <= std::ssize(bytes) - header.pixel_offset,
      "{} bytes of BMP data do not hold {} by {} pixels", bytes.size(), width, height);

  const Tensor image = NewImage(DType::kU8, {height, width, channels});
  uint8_t* next = image.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const char* pixel =
        bytes.data() + header.pixel_offset + (header.height < 0 ? y : height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      // Blue is stored first.
      for (int i = 0; i < std::min(channels, 3); ++i) *next++ = pixel[stored == 1 ? 0 : 2 - i];
      if (channels == 4) *next++ = stored == 4 ? pixel[3] : 0xff;
    }
  }
  return image;
}

}  // namespace millrace::ops
