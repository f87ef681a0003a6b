#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace millrace {

// A field of one of the messages that may arrive as text.
struct TextField {
  uint32_t number;
  // A message's name, or "int", "bool", "float", "double", "bytes", "enum", or "skip" for what is left out.
  std::string_view type;
};

std::optional<TextField> FindTextField(std::string_view message, std::string_view name);
// The messages' enums share no name, so one table holds them all.
std::optional<int> FindEnumValue(std::string_view name);

}  // namespace millrace
