#include "gpu/runtime/byte_setting.h"

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace millrace::gpu {

size_t ByteSetting(const char* variable, size_t otherwise) {
  const char* setting = std::getenv(variable);
  if (setting == nullptr || *setting == '\0') return otherwise;
  std::string_view digits = setting;
  const size_t unit = std::string_view("KMG").find(digits.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  digits.remove_suffix(shift > 0 ? 1 : 0);
  size_t count = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), count);
  Require(fault == std::errc() && end == digits.end() && count <= SIZE_MAX >> shift,
          "{} must be a whole number such as 4096, 512M or 2G, got '{}'", variable, setting);
  return count << shift;
}

}  // namespace millrace::gpu
