#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/tstring.h"

namespace millrace::checkpoint {

// A shard holds a string tensor as the lengths in varints, a checksum of the lengths, and then all the text.
// Both functions return the tensor's checksum, which is not that of those bytes: it takes each length as
// four.

uint32_t EncodeStrings(std::span<const TString> strings, std::string& bytes);
// Throws DATA_LOSS.
uint32_t DecodeStrings(std::string_view bytes, std::span<TString> strings, bool big_endian);

}  // namespace millrace::checkpoint
