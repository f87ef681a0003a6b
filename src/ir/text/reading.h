#pragma once

#include <unordered_map>
#include <vector>

#include "ir/computation.h"
#include "ir/text/syntax.h"

// What every reader of HLO text needs, whichever opcodes it knows.

namespace millrace::ir::text {

template <typename Named>
class Scope {
 public:
  void Define(const Token& name, Named named) {
    if (!by_name_.emplace(name.text, std::move(named)).second) FailExpecting("a new name", name);
  }
  const Named& Find(const Token& name) const {
    const auto found = by_name_.find(name.text);
    if (found == by_name_.end()) FailExpecting("a name defined above", name);
    return found->second;
  }

 private:
  std::unordered_map<std::string_view, Named> by_name_;
};

// Inside a catch block: throws the same error with the token's position, unless it already has one.
[[noreturn]] void RethrowAt(const Token& token);

// Gives the builder's errors a position.
template <typename Body>
auto At(const Token& token, const Body& body) {
  try {
    return body();
  } catch (...) {
    RethrowAt(token);
  }
}

// The statement that is marked, or else the last.
const Statement& RootOf(const Block& block);
// In the order of their numbers, which need not be the order in which they are written.
std::vector<const Statement*> ParametersOf(const Block& block);
const Term& OnlyArgument(const Statement& statement);

// Sets the opcode of a comparison, and swaps its operands for GT and GE.
void ReadDirection(const Token& token, Instruction& x);
// Sets the starts, strides and sizes of a slice.
void ReadSlice(const Term& term, Instruction& x);

}  // namespace millrace::ir::text
