#pragma once

#include <algorithm>
#include <string_view>

namespace millrace {

// Removes and returns the text before the first `separator`, which goes too.
inline std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

}  // namespace millrace
