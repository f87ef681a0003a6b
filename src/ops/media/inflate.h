#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/function_ref.h"

struct z_stream_s;

namespace millrace::ops {

// Undoes "ZLIB" or "GZIP" compression, a piece at a time.
class Inflater {
 public:
  explicit Inflater(std::string_view compression);
  ~Inflater();

  // Fills the start of `into`, and returns how much: 0 only at the end. `more` gives the next compressed
  // bytes, which must last until it is called again, and none at their end. Throws DATA_LOSS.
  size_t Read(std::span<char> into, FunctionRef<std::string_view()> more);

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool between_streams_ = true;
};

}  // namespace millrace::ops
