#pragma once

#include <cstdint>
#include <string_view>

#include "base/tensor.h"

namespace millrace::ops {

// Nothing here depends on the locale.

inline bool IsSpace(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }
std::string_view StripSpace(std::string_view text);

// Removes the first line from `text`, and returns it without its "\n" or "\r\n".
std::string_view TakeLine(std::string_view& text);

// Sets an element of a string tensor to the text, or of a float32, float64 or 32- or 64-bit integer tensor to
// the number that the text spells, with any space round it. Returns false if it spells none that fits.
bool ParseElement(std::string_view text, const Tensor& into, int64_t index);

}  // namespace millrace::ops
