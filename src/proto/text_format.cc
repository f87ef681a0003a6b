#include "proto/text_format.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"
#include "proto/text_schema.h"
#include "proto/wire.h"

namespace millrace {
namespace {

constexpr TextField kSkipped = {0, "skip"};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(WithoutByteOrderMark(text)) {}

  [[noreturn]] void Refuse(std::string_view problem) const {
    Fail(rest_.empty() ? Code::kOutOfRange : Code::kInvalidArgument, "line {}: {}",
         1 + std::count(text_.data(), rest_.data(), '\n'), problem);
  }

  // The next letter that is neither space nor comment; NUL at the end.
  char Peek() {
    for (;;) {
      Skip(rest_.find_first_not_of(" \t\r\n\f\v"));
      if (!rest_.starts_with('#')) return rest_.empty() ? '\0' : rest_.front();
      Skip(rest_.find('\n'));
    }
  }
  bool AtEnd() { return Peek() == '\0' && rest_.empty(); }
  bool AtString() { return Peek() == '"' || Peek() == '\''; }

  bool Take(char letter) {
    if (Peek() != letter) return false;
    Skip(1);
    return true;
  }
  void Expect(char letter) {
    if (!Take(letter)) Refuse(fmt::format("expected '{}'", letter));
  }

  // A name, a number or a type's URL.
  std::string_view Word() {
    Peek();
    const auto is_word_letter = [](char c) {
      return ((c | ' ') >= 'a' && (c | ' ') <= 'z') || (c >= '-' && c <= '9') || c == '_' || c == '+';
    };
    const std::string_view word(rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), is_word_letter));
    if (word.empty()) Refuse(rest_.empty() ? "the text ends too soon" : "expected a name or a number");
    Skip(word.size());
    return word;
  }

  // Neighbouring strings join, as in C.
  std::string String() {
    if (!AtString()) Refuse("expected a string in quotes");
    std::string bytes;
    while (AtString()) {
      const char quote = StringLetter();
      for (char letter = 0; (letter = StringLetter()) != quote;) {
        if (letter == '\\') {
          AppendEscape(bytes);
        } else {
          bytes += letter;
        }
      }
    }
    return bytes;
  }

 private:
  void Skip(size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

  char StringLetter() {
    if (rest_.empty() || rest_.front() == '\n') Refuse("a string has no closing quote");
    const char letter = rest_.front();
    Skip(1);
    return letter;
  }

  uint32_t Digits(int base, size_t most) {
    uint32_t value = 0;
    const std::string_view digits = rest_.substr(0, most);
    const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (read.ec != std::errc()) Refuse("a string has an unknown escape");
    Skip(read.ptr - digits.data());
    return value;
  }

  void AppendEscape(std::string& bytes) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"?";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"?";
    if (rest_.substr(0, 1).find_first_of("01234567") == 0)
      return bytes.push_back(static_cast<char>(Digits(8, 3)));
    const char letter = StringLetter();
    if (letter == 'x' || letter == 'X') return bytes.push_back(static_cast<char>(Digits(16, 2)));
    if (letter == 'u' || letter == 'U') return AppendUtf8(bytes, Digits(16, letter == 'u' ? 4 : 8));
    if (kLetters.find(letter) == kLetters.npos) Refuse("a string has an unknown escape");
    bytes += kMeanings[kLetters.find(letter)];
  }

  std::string_view text_;
  std::string_view rest_;
};

class Translator {
 public:
  explicit Translator(std::string_view text) : scanner_(text) {}

  std::string Translate(std::string_view message) {
    while (!scanner_.AtEnd()) Field(message, 0);
    return writer_.Take();
  }

 private:
  void Field(std::string_view message, int depth) {
    const TextField field = scanner_.Take('[') ? BracketedName(message) : NamedField(message);
    scanner_.Take(':');
    if (!scanner_.Take('[')) {
      Value(field, depth);
    } else if (!scanner_.Take(']')) {
      do {
        Value(field, depth);
      } while (scanner_.Take(','));
      scanner_.Expect(']');
    }
    if (!scanner_.Take(',')) scanner_.Take(';');
  }

  TextField NamedField(std::string_view message) {
    const std::string_view name = scanner_.Word();
    if (message == kSkipped.type) return kSkipped;
    const std::optional<TextField> field = FindTextField(message, name);
    if (!field) scanner_.Refuse(fmt::format("a {} has no field '{}'", message, name));
    return *field;
  }

  // An Any may spell out its contents, as "[its/type.Url] { ... }". Only assets matter to a load.
  TextField BracketedName(std::string_view message) {
    const std::string_view url = scanner_.Word();
    scanner_.Expect(']');
    if (message != "Any" || !url.ends_with(".AssetFileDef")) return kSkipped;
    writer_.Bytes(FindTextField(message, "type_url")->number, url);
    return {FindTextField(message, "value")->number, "AssetFileDef"};
  }

  void Value(TextField field, int depth) {
    const bool is_message = field.type[0] <= 'Z';
    if (is_message) return writer_.Nested(field.number, [&] { Message(field.type, depth + 1); });
    if (field.type == "bytes") return writer_.Bytes(field.number, scanner_.String());
    if (field.type == kSkipped.type) return SkipValue(depth);
    const std::string_view word = scanner_.Word();
    if (field.type == "float") return writer_.Float(field.number, Real<float>(word));
    if (field.type == "double") {
      // Doubles occur only in repeated fields, where a packed run of one is as good as a plain value.
      const auto value = Real<double>(word);
      return writer_.Bytes(field.number, {reinterpret_cast<const char*>(&value), sizeof(value)});
    }
    writer_.Int(field.number, field.type == "bool"   ? Bool(word)
                              : field.type == "enum" ? Enum(word)
                                                     : Int(word));
  }

  void Message(std::string_view message, int depth) {
    if (depth > kMaxMessageDepth) scanner_.Refuse("the messages are nested too deep");
    const char closing = scanner_.Take('<') ? '>' : '}';
    if (closing == '}') scanner_.Expect('{');
    while (!scanner_.Take(closing)) Field(message, depth);
  }

  void SkipValue(int depth) {
    if (scanner_.Peek() == '{' || scanner_.Peek() == '<') {
      Message(kSkipped.type, depth + 1);
    } else if (scanner_.AtString()) {
      scanner_.String();
    } else {
      scanner_.Word();
    }
  }

  int64_t Int(std::string_view word) const {
    const bool is_negative = word.starts_with('-');
    std::string_view digits = word.substr(is_negative ? 1 : 0);
    const int base = digits.starts_with("0x") || digits.starts_with("0X") ? 16
                     : digits.starts_with('0')                            ? 8
                                                                          : 10;
    if (base == 16) digits.remove_prefix(2);
    uint64_t value = 0;
    const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (read.ec != std::errc() || read.ptr != digits.data() + digits.size()) {
      scanner_.Refuse(fmt::format("'{}' is not a 64-bit integer", word));
    }
    return static_cast<int64_t>(is_negative ? -value : value);
  }

  int64_t Bool(std::string_view word) const {
    if (word == "true" || word == "True" || word == "t" || word == "1") return 1;
    if (word == "false" || word == "False" || word == "f" || word == "0") return 0;
    scanner_.Refuse(fmt::format("'{}' is neither true nor false", word));
  }

  int64_t Enum(std::string_view word) const {
    if (const std::optional<int> value = FindEnumValue(word)) return *value;
    if (word[0] > '9') scanner_.Refuse(fmt::format("the value '{}' is unknown", word));
    return Int(word);
  }

  template <typename T>
  T Real(std::string_view word) const {
    const char* end = word.data() + word.size();
    T value = 0;
    std::from_chars_result read = std::from_chars(word.data(), end, value);
    if (read.ec == std::errc::result_out_of_range) {
      // Too large or too small for T: round it, to an infinity or a zero if need be.
      long double wide = 0;
      read = std::from_chars(word.data(), end, wide);
      value = static_cast<T>(wide);
    }
    const std::string_view suffix(read.ptr, end);
    if (read.ec != std::errc() || !(suffix.empty() || suffix == "f" || suffix == "F")) {
      scanner_.Refuse(fmt::format("'{}' is not a number", word));
    }
    return value;
  }

  Scanner scanner_;
  WireWriter writer_;
};

}  // namespace

std::string TextToWire(std::string_view text, std::string_view message) {
  return Translator(text).Translate(message);
}

}  // namespace millrace
