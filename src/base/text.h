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

// Some editors begin a UTF-8 file with this mark.
inline std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace millrace
