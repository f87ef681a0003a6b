#include "ir/text/syntax.h"

#include <charconv>

#include "base/text.h"

namespace millrace::ir::text {
namespace {

// A literal nests once for each axis, and twice more for its parentheses and a complex number's.
constexpr int kDeepest = kMaxRank + 2;

void RequireDepth(const Lexer& lexer, int depth) {
  if (depth > kDeepest) FailAt(lexer.next(), "brackets are nested too deeply");
}

std::string_view PartnerOf(const Token& token) {
  return token == "(" ? ")" : token == "[" ? "]" : token == "{" ? "}" : "";
}

Term ParseTerm(Lexer& lexer, int depth = 0) {
  RequireDepth(lexer, depth);
  Term term = {lexer.Take()};
  const std::string_view partner = PartnerOf(term.token);
  while (!partner.empty() && !lexer.TakeIf(partner)) {
    const Token& next = lexer.next();
    if (next.kind == Token::Kind::kEnd || next == ")" || next == "]" || next == "}") {
      FailExpecting(Quote(partner), next);
    }
    if (!lexer.TakeIf(",")) term.items.push_back(ParseTerm(lexer, depth + 1));
  }
  return term;
}

Term ParseGroup(Lexer& lexer, std::string_view bracket) {
  if (lexer.next() != bracket) FailExpecting(Quote(bracket), lexer.next());
  return ParseTerm(lexer);
}

Shape ParseShape(Lexer& lexer, int depth = 0) {
  RequireDepth(lexer, depth);
  Shape shape = {lexer.next()};
  if (lexer.TakeIf("(")) {
    while (!lexer.TakeIf(")")) {
      if (!shape.elements.empty()) lexer.Expect(",");
      shape.elements.push_back(ParseShape(lexer, depth + 1));
    }
    return shape;
  }
  lexer.ExpectWord("a type");
  const Term sizes = ParseGroup(lexer, "[");
  for (const Term& size : sizes.items) {
    shape.dims.push_back(ToInt(size));
    if (shape.dims.back() < 0) FailExpecting("a size", size.token);
  }
  // Only a layout touches its shape; the brace after a signature stands apart.
  if (lexer.next() == "{" && lexer.next().text.data()[-1] == ']') ParseTerm(lexer);
  return shape;
}

std::vector<Attribute> ParseAttributes(Lexer& lexer) {
  std::vector<Attribute> attributes;
  while (lexer.TakeIf(",")) {
    const Token name = lexer.ExpectWord("an attribute");
    lexer.Expect("=");
    attributes.push_back({name, ParseTerm(lexer)});
  }
  return attributes;
}

Statement ParseStatement(Lexer& lexer) {
  Statement statement = {.is_root = lexer.TakeIf("ROOT"),
                         .name = lexer.ExpectWord("an instruction or \"}\"")};
  lexer.Expect("=");
  statement.shape = ParseShape(lexer);
  statement.opcode = lexer.ExpectWord("an opcode");
  statement.arguments = ParseGroup(lexer, "(");
  statement.attributes = ParseAttributes(lexer);
  return statement;
}

Block ParseBlock(Lexer& lexer) {
  Block block = {.is_entry = lexer.TakeIf("ENTRY"), .name = lexer.ExpectWord("a computation")};
  if (lexer.next() == "(") {
    ParseTerm(lexer);
    lexer.Expect("->");
    ParseShape(lexer);
  }
  lexer.Expect("{");
  while (!lexer.TakeIf("}")) block.statements.push_back(ParseStatement(lexer));
  return block;
}

// The tables that debug information points into: a heading, and then numbered entries.
void SkipSourceTables(Lexer& lexer) {
  const auto is_number = [](const Token& token) {
    return !token.text.empty() && token.text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  for (const std::string_view heading : {"FileNames", "FunctionNames", "FileLocations", "StackFrames"}) {
    if (!lexer.TakeIf(heading)) continue;
    while (is_number(lexer.next())) {
      lexer.Take();
      ParseTerm(lexer);
    }
  }
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

}  // namespace

std::vector<Token> Statement::OperandNames() const {
  std::vector<Token> names;
  const std::vector<Term>& items = arguments.items;
  for (size_t i = 0; i < items.size(); ++i) {
    const bool begins_shape = i + 1 < items.size() && items[i + 1].token == "[";
    if (!begins_shape && PartnerOf(items[i].token).empty()) names.push_back(items[i].token);
  }
  return names;
}

std::vector<Block> ParseBlocks(std::string_view source) {
  Lexer lexer(WithoutByteOrderMark(source));
  if (lexer.TakeIf("HloModule")) {
    lexer.ExpectWord("the module's name");
    ParseAttributes(lexer);
    SkipSourceTables(lexer);
  }
  std::vector<Block> blocks;
  do {
    blocks.push_back(ParseBlock(lexer));
  } while (lexer.next().kind != Token::Kind::kEnd);
  return blocks;
}

template <typename Number>
Number ToNumber(const Token& token, std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    FailExpecting(std::is_integral_v<Number> ? "an integer" : "a number", token);
  }
  return number;
}
template int64_t ToNumber(const Token& token, std::string_view text);
template uint64_t ToNumber(const Token& token, std::string_view text);
template float ToNumber(const Token& token, std::string_view text);
template double ToNumber(const Token& token, std::string_view text);

int64_t ToInt(const Term& term) { return ToNumber<int64_t>(term.token, term.token.text); }

const std::vector<Term>& ItemsOf(const Term& term, std::string_view bracket) {
  if (term.token != bracket) FailExpecting(Quote(bracket), term.token);
  return term.items;
}

Dims ToInts(const Term& term) {
  Dims numbers;
  for (const Term& item : ItemsOf(term, "{")) numbers.push_back(ToInt(item));
  return numbers;
}

std::vector<Dims> ToIntsByAxis(const Term& term, size_t fewest, size_t most) {
  std::vector<Dims> axes;
  for (const std::string_view axis : Split(term.token.text, 'x')) {
    Dims& numbers = axes.emplace_back();
    for (const std::string_view number : Split(axis, '_'))
      numbers.push_back(ToNumber<int64_t>(term.token, number));
    if (numbers.size() < fewest || numbers.size() > most) {
      FailExpecting(fmt::format("{} numbers for each axis", most), term.token);
    }
  }
  return axes;
}

std::vector<Attribute> ToAttributes(const Term& term) {
  const std::vector<Term>& items = ItemsOf(term, "{");
  std::vector<Attribute> attributes;
  for (size_t i = 0; i < items.size(); i += 3) {
    if (i + 2 >= items.size() || items[i + 1].token != "=") FailExpecting("name=value", items[i].token);
    attributes.push_back({items[i].token, items[i + 2]});
  }
  return attributes;
}

}  // namespace millrace::ir::text
