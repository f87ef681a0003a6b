#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "gpu/emitter/index.h"

namespace millrace::gpu {

// An index that means something only where `condition` holds, and is in range everywhere. An empty condition
// always holds.
struct Guarded {
  Index index;
  std::string condition;
};

std::string Both(const std::string& condition, const std::string& other);

// Writes the statements of a kernel, and computes nothing twice in one scope. Indices have the unsigned type
// I.
class Writer {
 public:
  template <typename... Args>
  void Line(fmt::string_view format, const Args&... arguments) {
    Append(fmt::vformat(format, fmt::make_format_args(arguments...)));
  }
  // Names the value of an expression, which must read nothing that changes afterwards.
  std::string Let(std::string_view type, const std::string& expression);
  // Declares a variable.
  std::string Mutable(std::string_view type, std::string_view initial);
  std::string NewName() { return fmt::format("v{}", names_++); }

  // These give `body` a scope of its own, unless the condition is empty or the count is 1.
  void Block(const std::string& header, FunctionRef<void()> body);
  void If(const std::string& condition, FunctionRef<void()> body);
  void For(int64_t count, int64_t unroll, FunctionRef<void(const Index&)> body);

  // Names for other things than expressions. They are forgotten at the end of the scope.
  const std::string* Recall(std::string_view key) const;
  const std::string& Remember(std::string key, std::string name);

  // An expression whose value is in [0, count).
  Index Variable(const std::string& expression, int64_t count);
  std::string Text(const Index& index);
  // Guards an index that may lie outside [0, count).
  Guarded Within(const Index& index, int64_t count);

 protected:
  const std::string& statements() const { return statements_; }
  // Whether I needs 64 bits.
  bool is_wide() const { return is_wide_; }
  void NoteMagnitude(int64_t magnitude) { is_wide_ |= magnitude > INT32_MAX; }

 private:
  void Append(std::string_view line);
  std::string NameOf(const Atom& atom);

  std::string statements_;
  std::vector<StringMap<std::string>> scopes_{1};
  Atoms atoms_;
  int names_ = 0;
  bool is_wide_ = false;
};

}  // namespace millrace::gpu
