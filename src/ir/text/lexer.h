#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace millrace::ir::text {

struct Token {
  // A word is a name, a number, or a run of both such as 1_1x0_-2 or b01f_01io->b01f.
  enum class Kind { kEnd, kWord, kString, kSymbol };

  Kind kind = Kind::kEnd;
  // Points into the source. A string keeps its quotes, and a word loses a leading %.
  std::string_view text;
  int line = 1;
  int column = 1;

  bool operator==(std::string_view other) const { return text == other; }
};

// An error of the text: INVALID_ARGUMENT, with the token's line and column.
[[noreturn]] void FailAt(const Token& token, std::string_view message);
// "expected <what>, got <token>"
[[noreturn]] void FailExpecting(std::string_view what, const Token& token);

// Splits text into tokens, and skips white space and comments.
class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) { Take(); }

  const Token& next() const { return next_; }
  Token Take();
  bool TakeIf(std::string_view text);
  void Expect(std::string_view text);
  Token ExpectWord(std::string_view what);

 private:
  void Advance(size_t count);
  void SkipBlanks();
  size_t StringLength() const;

  std::string_view rest_;
  Token next_;
  int line_ = 1;
  int column_ = 1;
};

// Any bytes as a string token, and back.
std::string Quote(std::string_view bytes);
std::string Unquote(const Token& token);

}  // namespace millrace::ir::text
