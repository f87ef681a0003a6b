#include <png.h>

#include "ops/lazy_library.h"
#include "ops/media/images.h"

#define PNG(function) MILLRACE_LAZY("libpng16.so.16", png_##function)

namespace millrace::ops {
namespace {

// libpng expects its handler not to return. An exception passes through its frames as a longjmp would, and
// runs the destructors here too.
[[noreturn]] void ThrowError(png_structp /*png*/, const char* message) {
  Fail(Code::kInvalidArgument, "the PNG data is invalid: {}", message);
}
void IgnoreWarning(png_structp /*png*/, const char* /*message*/) {}

class Codec {
 public:
  explicit Codec(bool reads)
      : png((reads ? PNG(create_read_struct) : PNG(create_write_struct))(PNG_LIBPNG_VER_STRING, nullptr,
                                                                         ThrowError, IgnoreWarning)),
        info(PNG(create_info_struct)(png)),
        reads_(reads) {
    if (info == nullptr) Fail(Code::kResourceExhausted, "libpng could not start");
  }
  ~Codec() {
    reads_ ? PNG(destroy_read_struct)(&png, &info, nullptr) : PNG(destroy_write_struct)(&png, &info);
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  png_structp png;
  png_infop info;

 private:
  bool reads_;
};

void ReadBytes(png_structp png, png_bytep into, size_t count) {
  auto& rest = *static_cast<std::string_view*>(PNG(get_io_ptr)(png));
  if (count > rest.size()) ThrowError(png, "it is cut short");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(into), count));
}

void WriteBytes(png_structp png, png_bytep bytes, size_t count) {
  static_cast<std::string*>(PNG(get_io_ptr)(png))->append(reinterpret_cast<const char*>(bytes), count);
}

std::vector<png_bytep> RowsOf(const Tensor& image) {
  std::vector<png_bytep> rows(image.dim(0));
  const size_t row_bytes = image.byte_size() / rows.size();
  for (size_t y = 0; y < rows.size(); ++y)
    rows[y] = reinterpret_cast<png_bytep>(image.bytes()) + y * row_bytes;
  return rows;
}

// Has libpng give that many channels, of 8 or 16 bits. Returns their number.
int AskFor(const Codec& codec, int channels, DType dtype) {
  png_structp png = codec.png;
  const int type = PNG(get_color_type)(png, codec.info);
  const bool has_key = PNG(get_valid)(png, codec.info, PNG_INFO_tRNS) != 0;
  const bool has_color = (type & PNG_COLOR_MASK_COLOR) != 0;
  if (channels == 0)
    channels = type == PNG_COLOR_TYPE_PALETTE ? (has_key ? 4 : 3) : PNG(get_channels)(png, codec.info);
  PNG(set_expand)(png);
  if (channels % 2 == 1) {
    PNG(set_strip_alpha)(png);
  } else if (!has_key && (type & PNG_COLOR_MASK_ALPHA) == 0) {
    PNG(set_add_alpha)(png, 0xffff, PNG_FILLER_AFTER);
  }
  // The weights of red and green by ITU-R BT.601.
  if (channels < 3 && has_color) PNG(set_rgb_to_gray)(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (channels >= 3 && !has_color) PNG(set_gray_to_rgb)(png);
  if (dtype == DType::kU8) PNG(set_strip_16)(png);
  PNG(set_swap)(png);
  PNG(set_interlace_handling)(png);
  PNG(read_update_info)(png, codec.info);
  return channels;
}

}  // namespace

Tensor DecodePng(std::string_view bytes, int channels, DType dtype) {
  const Codec codec(true);
  PNG(set_read_fn)(codec.png, &bytes, ReadBytes);
  PNG(read_info)(codec.png, codec.info);
  channels = AskFor(codec, channels, dtype);
  const Tensor image = NewImage(
      PNG(get_bit_depth)(codec.png, codec.info) == 16 ? DType::kU16 : DType::kU8,
      {PNG(get_image_height)(codec.png, codec.info), PNG(get_image_width)(codec.png, codec.info), channels});
  Invariant(PNG(get_rowbytes)(codec.png, codec.info) == image.Row(0).byte_size(),
            "libpng gives the rows asked for");
  PNG(read_image)(codec.png, RowsOf(image).data());
  PNG(read_end)(codec.png, nullptr);
  if (image.dtype() == dtype) return image;
  const Tensor wide = image.ConvertedTo(DType::kU16);
  for (uint16_t& level : wide.values<uint16_t>()) level *= 0x101;
  return wide;
}

std::string EncodePng(const Tensor& image, int compression) {
  constexpr int kTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                            PNG_COLOR_TYPE_RGBA};
  Require(image.rank() == 3 && image.size() > 0 && image.size() <= INT32_MAX && image.dim(2) <= 4,
          "a PNG image must be [height,width,1 to 4 channels] and not empty, got {}", image.dims());
  Require(compression >= -1 && compression <= 9, "compression must be from -1 to 9, got {}", compression);
  const Codec codec(false);
  std::string bytes;
  PNG(set_write_fn)(codec.png, &bytes, WriteBytes, [](png_structp /*png*/) {});
  PNG(set_compression_level)(codec.png, compression);
  PNG(set_compression_mem_level)(codec.png, 9);
  PNG(set_IHDR)
  (codec.png, codec.info, image.dim(1), image.dim(0), image.dtype() == DType::kU16 ? 16 : 8,
   kTypes[image.dim(2) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  PNG(write_info)(codec.png, codec.info);
  PNG(set_swap)(codec.png);
  PNG(write_image)(codec.png, RowsOf(image).data());
  PNG(write_end)(codec.png, nullptr);
  return bytes;
}

}  // namespace millrace::ops
