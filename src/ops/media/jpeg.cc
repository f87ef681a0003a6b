#include <cstdio>

// jpeglib.h needs <cstdio> before it, and jerror.h after it.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "ops/lazy_library.h"
#include "ops/media/images.h"

#define JPEG(function) MILLRACE_LAZY(kLibrary, jpeg_##function)

namespace millrace::ops {
namespace {

constexpr const char* kLibrary = JPEG_LIB_VERSION == 62   ? "libjpeg.so.62"
                                 : JPEG_LIB_VERSION == 80 ? "libjpeg.so.8"
                                                          : "libjpeg.so.9";

// libjpeg expects its handler not to return. An exception passes through its frames as a longjmp would.
[[noreturn]] void ThrowError(j_common_ptr codec) {
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  Fail(Code::kInvalidArgument, "the JPEG data is invalid: {}", message);
}

void IgnoreWarning(j_common_ptr /*codec*/, int /*level*/) {}
void ThrowIfTruncated(j_common_ptr codec, int /*level*/) {
  if (codec->err->msg_code == JWRN_JPEG_EOF) ThrowError(codec);
}

// Each scan passes over the whole image, and may take only a dozen bytes. Encoders write about ten.
void RequireFewScans(j_common_ptr codec) {
  constexpr int kMostScans = 500;
  Require(reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= kMostScans,
          "the JPEG data has more than {} scans", kMostScans);
}

template <typename State>
struct Codec : State {
  Codec() : State() {
    this->err = JPEG(std_error)(&errors);
    errors.error_exit = ThrowError;
    errors.emit_message = ThrowIfTruncated;
  }
  ~Codec() { JPEG(destroy)(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  jpeg_error_mgr errors;
};

struct Decoder : Codec<jpeg_decompress_struct> {
  explicit Decoder(std::string_view bytes) {
    JPEG(CreateDecompress)(this, JPEG_LIB_VERSION, sizeof(jpeg_decompress_struct));
    JPEG(mem_src)(this, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    JPEG(read_header)(this, TRUE);
  }
};

// Collects an encoder's output in a string.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr encoder) { Grow(encoder); };
    empty_output_buffer = Grow;
    term_destination = [](j_compress_ptr /*encoder*/) {};
  }

  static boolean Grow(j_compress_ptr encoder) {
    auto& self = *static_cast<Destination*>(encoder->dest);
    const size_t full = self.bytes.size();
    self.bytes.resize(2 * full + BUFSIZ);
    self.next_output_byte = reinterpret_cast<JOCTET*>(self.bytes.data()) + full;
    self.free_in_buffer = self.bytes.size() - full;
    return TRUE;
  }

  std::string bytes;
};

// Adobe's programs store inks inverted.
Tensor CmykToRgb(const Tensor& inks, bool is_inverted) {
  const Tensor image(DType::kU8, {inks.dim(0), inks.dim(1), 3});
  const uint8_t* ink = inks.data<uint8_t>();
  const auto light = [&](int which) { return is_inverted ? ink[which] : 255 - ink[which]; };
  for (uint8_t* pixel = image.data<uint8_t>(); pixel != image.data<uint8_t>() + image.size(); ink += 4) {
    for (int i = 0; i < 3; ++i) *pixel++ = light(i) * light(3) / 255;
  }
  return image;
}

JSAMPROW RowOf(const Tensor& image, size_t y) {
  return image.data<uint8_t>() + y * image.dim(1) * image.dim(2);
}

}  // namespace

Tensor DecodeJpeg(std::string_view bytes, const JpegReading& options) {
  Decoder decoder(bytes);
  if (options.allow_truncated) decoder.errors.emit_message = IgnoreWarning;
  const int channels = options.channels != 0 ? options.channels : std::min(decoder.num_components, 3);
  Require(channels == 1 || channels == 3, "channels must be 0, 1 or 3 for JPEG, got {}", channels);
  const bool is_ink = decoder.jpeg_color_space == JCS_CMYK || decoder.jpeg_color_space == JCS_YCCK;
  decoder.out_color_space = channels == 1 ? JCS_GRAYSCALE : is_ink ? JCS_CMYK : JCS_RGB;
  decoder.do_fancy_upsampling = options.smooth_chroma ? TRUE : FALSE;
  decoder.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  decoder.scale_num = 1;
  decoder.scale_denom = options.ratio;
  jpeg_progress_mgr progress = {.progress_monitor = RequireFewScans};
  decoder.progress = &progress;
  // A progressive image is held whole while it is read, however much it is to shrink, at two bytes a sample.
  if (decoder.progressive_mode != FALSE || decoder.comps_in_scan < decoder.num_components)
    NewImage(DType::kU16, {decoder.image_height, decoder.image_width, decoder.num_components});
  JPEG(calc_output_dimensions)(&decoder);
  const Tensor image =
      NewImage(DType::kU8, {decoder.output_height, decoder.output_width, decoder.output_components});
  JPEG(start_decompress)(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = RowOf(image, decoder.output_scanline);
    Require(JPEG(read_scanlines)(&decoder, &row, 1) == 1, "the JPEG data is cut short");
  }
  JPEG(finish_decompress)(&decoder);
  return decoder.out_color_space == JCS_CMYK ? CmykToRgb(image, decoder.saw_Adobe_marker != FALSE) : image;
}

Dims JpegDims(std::string_view bytes) {
  const Decoder decoder(bytes);
  return {decoder.image_height, decoder.image_width, decoder.num_components};
}

std::string EncodeJpeg(const Tensor& image, const JpegWriting& options) {
  Require(image.rank() == 3 && image.size() > 0 && image.size() <= INT32_MAX &&
              (image.dim(2) == 1 || image.dim(2) == 3),
          "a JPEG image must be [height,width,1 or 3 channels] and not empty, got {}", image.dims());
  Require(options.quality >= 0 && options.quality <= 100, "quality must be from 0 to 100, got {}",
          options.quality);
  Destination destination;
  Codec<jpeg_compress_struct> encoder;
  JPEG(CreateCompress)(&encoder, JPEG_LIB_VERSION, sizeof(jpeg_compress_struct));
  encoder.dest = &destination;
  encoder.image_height = image.dim(0);
  encoder.image_width = image.dim(1);
  encoder.input_components = static_cast<int>(image.dim(2));
  encoder.in_color_space = image.dim(2) == 1 ? JCS_GRAYSCALE : JCS_RGB;
  JPEG(set_defaults)(&encoder);
  encoder.optimize_coding = options.optimize_size ? TRUE : FALSE;
  encoder.density_unit = options.density_in_inches ? 1 : 2;
  encoder.X_density = options.x_density;
  encoder.Y_density = options.y_density;
  JPEG(set_quality)(&encoder, options.quality, TRUE);
  if (options.progressive) JPEG(simple_progression)(&encoder);
  if (!options.halve_chroma) encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;
  JPEG(start_compress)(&encoder, TRUE);
  if (!options.xmp_metadata.empty()) {
    const std::string packet = fmt::format("http://ns.adobe.com/xap/1.0/{}{}", '\0', options.xmp_metadata);
    JPEG(write_marker)
    (&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(packet.data()), packet.size());
  }
  while (encoder.next_scanline < encoder.image_height) {
    JSAMPROW row = RowOf(image, encoder.next_scanline);
    JPEG(write_scanlines)(&encoder, &row, 1);
  }
  JPEG(finish_compress)(&encoder);
  destination.bytes.resize(destination.bytes.size() - destination.free_in_buffer);
  return std::move(destination.bytes);
}

}  // namespace millrace::ops
