#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace millrace {

// The numbers are those of TF_Code.
enum class Code {
  kOk = 0,
  kCancelled,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
  kUnauthenticated,
};

// "INVALID_ARGUMENT" and so on.
std::string_view CodeName(Code code);

// The one exception that Millrace throws at its callers. It becomes a TF_Status at the C boundary.
class Error : public std::exception {
 public:
  Error(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  Code code() const { return code_; }
  const std::string& message() const { return message_; }
  const char* what() const noexcept override { return message_.c_str(); }

  // The same error as "<context>: <message>".
  Error Within(std::string_view context) const;

 private:
  Code code_;
  std::string message_;
};

// Inside a catch block: whatever was thrown, as an Error.
Error CurrentError();

// The code that stands for an errno value.
Code CodeOfErrno(int number);

[[noreturn]] void ThrowFormatted(Code code, const char* format, fmt::format_args arguments);

template <typename... Args>
[[noreturn, gnu::cold]] void Fail(Code code, const char* format, const Args&... arguments) {
  ThrowFormatted(code, format, fmt::make_format_args(arguments...));
}

// Throws INVALID_ARGUMENT unless `holds`. The arguments are evaluated either way, so keep them cheap.
template <typename... Args>
void Require(bool holds, const char* format, const Args&... arguments) {
  if (!holds) [[unlikely]] {
    Fail(Code::kInvalidArgument, format, arguments...);
  }
}

// For Millrace's own invariants: throws INTERNAL, since an abort would take the host down.
inline void Invariant(bool holds, const char* what) {
  if (!holds) [[unlikely]] {
    Fail(Code::kInternal, "Millrace broke its own rule: {}", what);
  }
}

// Base of the fmt::formatter of a type that has a ToString overload.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <typename T>
  auto format(const T& value, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : ToString(value)) *out++ = letter;
    return out;
  }
};

}  // namespace millrace
