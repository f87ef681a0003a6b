#pragma once

#include <cstdint>
#include <string_view>

#include "base/tensor.h"

namespace millrace::ops {

// Nothing here depends on the locale.

inline bool IsSpace(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }
std::string_view StripSpace(std::string_view text);

// As text.find(part), which takes quadratic time where the two nearly match everywhere.
size_t FindText(std::string_view text, std::string_view part);

// Sets an element of a string tensor to the text, or of a float32, float64 or 32- or 64-bit integer tensor to
// the number that the text spells, with any space round it. Returns false if it spells none that fits.
bool ParseElement(std::string_view text, const Tensor& into, int64_t index);

}  // namespace millrace::ops
