#pragma once

#include <optional>

#include "base/function_ref.h"
#include "ir/builder.h"

// Small questions and constructions that rules share.

namespace millrace::passes {

using ir::Instruction;
using ir::Opcode;
using ir::Value;
using ir::Values;

inline bool Is(Value x, Opcode opcode) { return x->opcode == opcode; }
inline bool Same(Value a, Value b) { return a.get() == b.get(); }

// Whether it reads its operand's elements where they lie, so that a back end needs no copy.
bool IsView(Opcode opcode);

Values OperandsOf(Value x);
// The operation of x on other operands.
Value WithOperands(Value x, const Values& operands);

// The number in every element of a real or bool constant, if a double holds it exactly.
std::optional<double> SplatOf(const Instruction& x);
// Tells the two zeros apart.
bool IsSplat(Value x, double number);

// The axes whose size is not 1.
Dims LongAxes(const Dims& dims);
// Whether it is a reshape that only adds or removes axes of size 1.
bool IsSqueeze(Value x);
// Whether transposing that shape in that order leaves every element where it is.
bool KeepsOrder(const Dims& dims, const Dims& order);
// For each value, how many of the others are smaller.
Dims RanksOf(const Dims& values);
// The order that undoes a transpose.
Dims InverseOrder(const Dims& order);

struct Margins {
  Dims low;
  Dims high;
};
// For a pad that only adds elements at the edges.
std::optional<Margins> MarginsOf(Value x);

// The instructions that pass the test and are results, or are read by a live instruction that does not pass.
std::vector<const Instruction*> FindOutermost(const ir::Computation& computation,
                                              FunctionRef<bool(const Instruction&)> test);

// Whether any instruction of the computation or its callees passes the test.
bool AnyInstruction(const ir::Computation& computation, FunctionRef<bool(const Instruction&)> test);

}  // namespace millrace::passes
