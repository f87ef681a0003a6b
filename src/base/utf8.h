#pragma once

#include <cstdint>
#include <string>

namespace millrace {

inline void AppendUtf8(std::string& text, uint32_t code_point) {
  int more = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>((more > 0 ? 0xff80 >> more : 0) | code_point >> (6 * more));
  while (more-- > 0) text += static_cast<char>(0x80 | (code_point >> (6 * more) & 0x3f));
}

}  // namespace millrace
