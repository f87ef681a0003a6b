#pragma once

#include <string_view>
#include <vector>

#include "base/dims.h"
#include "ir/text/lexer.h"

// The structure of HLO text, with no meaning given to any opcode or attribute. All of it points into the
// text.

namespace millrace::ir::text {

// One token, or an opening bracket with what lies between it and its partner, commas left out.
struct Term {
  Token token;
  std::vector<Term> items;
};

// f32[2,3], or a tuple of shapes if the token is a parenthesis. A layout after it is skipped.
struct Shape {
  Token token;
  Dims dims;
  std::vector<Shape> elements;

  bool is_tuple() const { return token == "("; }
};

struct Attribute {
  Token name;
  Term value;
};

// [ROOT] name = shape opcode(arguments), attribute=value, ...
struct Statement {
  bool is_root = false;
  Token name;
  Shape shape;
  Token opcode;
  Term arguments;
  std::vector<Attribute> attributes;

  // The arguments as names, without the shapes that may come before them.
  std::vector<Token> OperandNames() const;
};

// [ENTRY] name [signature] { statements }
struct Block {
  bool is_entry = false;
  Token name;
  std::vector<Statement> statements;
};

// At least one block. An HloModule line is skipped.
std::vector<Block> ParseBlocks(std::string_view source);

// These fail with the position of the term.

// `text` is the token's, or a part of it. For int64_t, uint64_t, float and double.
template <typename Number>
Number ToNumber(const Token& token, std::string_view text);
int64_t ToInt(const Term& term);
// The items between a pair of brackets of the given kind.
const std::vector<Term>& ItemsOf(const Term& term, std::string_view bracket);
// {1,2,3}
Dims ToInts(const Term& term);
// 1_2x3_4: for each axis, from `fewest` to `most` numbers.
std::vector<Dims> ToIntsByAxis(const Term& term, size_t fewest, size_t most);
// {name=value name=value}
std::vector<Attribute> ToAttributes(const Term& term);

}  // namespace millrace::ir::text
