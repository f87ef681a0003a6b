#include "ir/text/lexer.h"

#include <algorithm>
#include <charconv>

namespace millrace::ir::text {
namespace {

bool IsWordLetter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') ||
         std::string_view("_.+->?%").find(letter) != std::string_view::npos;
}

}  // namespace

void FailAt(const Token& token, std::string_view message) {
  Fail(Code::kInvalidArgument, "line {}, column {}: {}", token.line, token.column, message);
}

void FailExpecting(std::string_view what, const Token& token) {
  constexpr size_t kMostShown = 40;
  const bool ended = token.kind == Token::Kind::kEnd;
  FailAt(token, fmt::format("expected {}, got {}", what,
                            ended ? "the end of the text" : Quote(token.text.substr(0, kMostShown))));
}

void Lexer::Advance(size_t count) {
  for (const char letter : rest_.substr(0, count)) {
    line_ += letter == '\n' ? 1 : 0;
    column_ = letter == '\n' ? 1 : column_ + 1;
  }
  rest_.remove_prefix(std::min(count, rest_.size()));
}

void Lexer::SkipBlanks() {
  while (true) {
    Advance(rest_.find_first_not_of(" \t\r\n"));
    if (rest_.starts_with("//")) {
      Advance(rest_.find('\n'));
    } else if (rest_.starts_with("/*")) {
      const size_t end = rest_.find("*/", 2);
      if (end == std::string_view::npos)
        FailAt({.line = line_, .column = column_}, "this comment never ends");
      Advance(end + 2);
    } else {
      return;
    }
  }
}

size_t Lexer::StringLength() const {
  for (size_t at = 1; at < rest_.size(); at += rest_[at] == '\\' ? 2 : 1) {
    if (rest_[at] == '"') return at + 1;
  }
  FailAt(next_, "this string never ends");
}

Token Lexer::Take() {
  SkipBlanks();
  const Token taken = std::exchange(next_, {.line = line_, .column = column_});
  if (rest_.empty()) return taken;
  size_t length = std::find_if_not(rest_.begin(), rest_.end(), IsWordLetter) - rest_.begin();
  next_.kind = length > 0        ? Token::Kind::kWord
               : rest_[0] == '"' ? Token::Kind::kString
                                 : Token::Kind::kSymbol;
  if (length == 0) length = next_.kind == Token::Kind::kString ? StringLength() : 1;
  next_.text = rest_.substr(0, length);
  if (next_.text.starts_with('%')) next_.text.remove_prefix(1);
  Advance(length);
  return taken;
}

bool Lexer::TakeIf(std::string_view text) {
  if (next_ != text) return false;
  Take();
  return true;
}

void Lexer::Expect(std::string_view text) {
  if (!TakeIf(text)) FailExpecting(Quote(text), next_);
}

Token Lexer::ExpectWord(std::string_view what) {
  if (next_.kind != Token::Kind::kWord) FailExpecting(what, next_);
  return Take();
}

std::string Quote(std::string_view bytes) {
  std::string quoted = "\"";
  for (const char letter : bytes) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    if (letter >= ' ' && letter <= '~') {
      quoted += letter;
    } else {
      quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
    }
  }
  return quoted + '"';
}

std::string Unquote(const Token& token) {
  if (token.kind != Token::Kind::kString) FailExpecting("a string", token);
  std::string bytes;
  const char* end = &token.text.back();
  for (const char* at = token.text.data() + 1; at < end;) {
    if (*at++ != '\\') {
      bytes += at[-1];
    } else if (*at >= '0' && *at <= '7') {
      unsigned code = 0;
      at = std::from_chars(at, at + std::min<ptrdiff_t>(3, end - at), code, 8).ptr;
      bytes += static_cast<char>(code);
    } else {
      const char letter = *at++;
      bytes += letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'r' ? '\r' : letter;
    }
  }
  return bytes;
}

}  // namespace millrace::ir::text
