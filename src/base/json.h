#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace millrace {

// The text in quotes. Bytes that are not ASCII are written as Latin-1, so the result is valid whatever they
// are.
inline std::string JsonString(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char letter : text) {
    const bool is_plain = letter >= ' ' && letter < 0x7f && letter != '"' && letter != '\\';
    quoted += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\u{:04x}", letter);
  }
  return quoted + '"';
}

}  // namespace millrace
