#include "ops/media/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include "ops/lazy_library.h"

#define ZLIB(function) MILLRACE_LAZY("libz.so.1", function)

namespace millrace::ops {

Inflater::Inflater(std::string_view compression) : stream_(std::make_unique<z_stream>()) {
  Require(compression == "ZLIB" || compression == "GZIP",
          "the compression must be '', 'ZLIB' or 'GZIP', got '{}'", compression);
  const int window_bits = MAX_WBITS + (compression == "GZIP" ? 16 : 0);
  if (ZLIB(inflateInit2_)(stream_.get(), window_bits, ZLIB_VERSION, sizeof(z_stream)) != Z_OK) {
    Fail(Code::kResourceExhausted, "zlib could not start");
  }
}

Inflater::~Inflater() { ZLIB(inflateEnd)(stream_.get()); }

size_t Inflater::Read(std::span<char> into, FunctionRef<std::string_view()> more) {
  stream_->next_out = reinterpret_cast<Bytef*>(into.data());
  stream_->avail_out = into.size();
  while (stream_->avail_out == into.size()) {
    if (stream_->avail_in == 0) {
      const std::string_view next = more();
      if (next.empty() && between_streams_) break;
      stream_->next_in = reinterpret_cast<const Bytef*>(next.data());
      stream_->avail_in = next.size();
    }
    const int status = ZLIB(inflate)(stream_.get(), Z_NO_FLUSH);
    // Files that were compressed apart may be joined into one.
    between_streams_ = status == Z_STREAM_END;
    if (between_streams_) {
      ZLIB(inflateReset)(stream_.get());
    } else if (status != Z_OK) {
      Fail(Code::kDataLoss, "the compressed data is {}", status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
  return into.size() - stream_->avail_out;
}

}  // namespace millrace::ops
