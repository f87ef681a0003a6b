#include "ops/text/scanning.h"

#include <charconv>
#include <clocale>
#include <cstdlib>
#include <cstring>

namespace millrace::ops {
namespace {

// from_chars says that a number is out of range, but not whether it is huge or tiny.
double Saturated(std::string_view text) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  return strtod_l(std::string(text).c_str(), nullptr, plain);
}

template <typename T>
bool ParseFloat(std::string_view text, T& value) {
  const bool negative = text.starts_with('-');
  std::string_view digits = text.substr(negative ? 1 : 0);
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (is_hex) digits.remove_prefix(2);
  if (digits.starts_with('-')) return false;
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(
      digits.data(), end, value, is_hex ? std::chars_format::hex : std::chars_format::general);
  if (result.ptr != end || result.ec == std::errc::invalid_argument) return false;
  if (result.ec == std::errc::result_out_of_range) {
    value = static_cast<T>(Saturated(text));
  } else if (negative) {
    value = -value;
  }
  return true;
}

template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if constexpr (std::is_floating_point_v<T>) {
    return ParseFloat(text, value);
  } else {
    const char* end = text.data() + text.size();
    const std::from_chars_result result = std::from_chars(text.data(), end, value);
    return result.ptr == end && result.ec == std::errc();
  }
}

}  // namespace

std::string_view StripSpace(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return text;
}

size_t FindText(std::string_view text, std::string_view part) {
  if (text.empty() || part.size() <= 1) return text.find(part);
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

bool ParseElement(std::string_view text, const Tensor& into, int64_t index) {
  if (into.dtype() == DType::kString) {
    into.data<TString>()[index] = text;
    return true;
  }
  return Dispatch<float, double, int32_t, int64_t, uint32_t, uint64_t>(
      into.dtype(), [&]<typename T>() { return ParseNumber(StripSpace(text), into.data<T>()[index]); });
}

}  // namespace millrace::ops
