#pragma once

#include <string_view>
#include <vector>

#include "hlo/function.h"
#include "ir/text/reading.h"

namespace millrace::hlo {

using ir::text::Term;

// One instruction of HLO text, with its names looked up. Attributes that nobody asks for, such as metadata
// and shardings, are ignored.
struct Statement {
  const ir::text::Statement& syntax;
  FunctionBuilder& builder;
  const ir::text::Scope<FunctionPtr>& callees;
  // As written.
  Shape shape;
  std::vector<const Nest*> operands;

  const ir::Type& type() const { return shape.leaf(); }
  void RequireOperands(size_t count) const;

  const Nest& Operand(size_t index) const;
  std::vector<Nest> Operands(size_t first = 0) const;
  Value Array(size_t index) const { return Operand(index).leaf(); }
  Values Arrays(size_t first, size_t last) const;
  Values Arrays() const { return Arrays(0, operands.size()); }

  const Term* Find(std::string_view name) const;
  const Term& Get(std::string_view name) const;
  int64_t Int(std::string_view name) const { return ir::text::ToInt(Get(name)); }
  int64_t Int(std::string_view name, int64_t otherwise) const {
    return Find(name) != nullptr ? Int(name) : otherwise;
  }
  bool Flag(std::string_view name, bool otherwise) const;
  // These are empty if the attribute is left out.
  Dims Ints(std::string_view name) const;
  std::vector<Dims> IntLists(std::string_view name) const;
  ir::Window Window() const;
  // The one number in `dimensions`.
  int Axis() const;
  const FunctionPtr& Callee(std::string_view name) const { return callees.Find(Get(name).token); }
};

// Adds what the statement means to its builder.
Nest Interpret(const Statement& statement);

}  // namespace millrace::hlo
