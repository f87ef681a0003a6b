#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace millrace::ops {

struct Audio {
  // float32 [frames, channels], from -1 to 1.
  Tensor samples;
  int32_t sample_rate = 0;
};

bool IsWav(std::string_view bytes);
// Reads PCM of 8 to 32 bits, and 32-bit floats. Throws INVALID_ARGUMENT.
Audio DecodeWav(std::string_view bytes);
// Writes 16-bit PCM.
std::string EncodeWav(const Audio& audio);

}  // namespace millrace::ops
