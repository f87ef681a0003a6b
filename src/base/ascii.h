#pragma once

#include <string>

namespace millrace {

// Whatever the locale.
inline std::string AsciiUpper(std::string text) {
  for (char& letter : text) {
    if (letter >= 'a' && letter <= 'z') letter += 'A' - 'a';
  }
  return text;
}

}  // namespace millrace
