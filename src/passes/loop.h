#pragma once

#include <vector>

#include "passes/copier.h"
#include "passes/match.h"

namespace millrace::passes {

// A callee that takes the types of `operands`, with the results that `build` gives.
ir::ComputationPtr BuildCallee(const Values& operands,
                               FunctionRef<Values(ir::Builder&, const Values& parameters)> build);

// A callee while it is being copied.
struct CalleeCopy {
  ir::Builder& builder;
  const Values& parameters;
  // By id, for the instructions so far.
  Values copies;

  Value operator[](const Instruction* x) const { return copies[x->id]; }
};

// Gives the value that stands for x in the copy, or none to have x copied.
using CalleeEdit = FunctionRef<Value(const Instruction& x, const CalleeCopy& copy)>;

// A copy of the callee, in the same order, that takes `operands`: its old ones and perhaps more.
ir::ComputationPtr EditCallee(const ir::Computation& callee, const Values& operands, CalleeEdit edit);

// A while instruction, as the loop rules see it.
class Loop {
 public:
  explicit Loop(Value x) : x_(x) {}

  ir::Builder& builder() const { return x_.builder(); }
  Values operands() const { return OperandsOf(x_); }
  Value operand(size_t index) const { return x_.operand(index); }
  const ir::Computation& condition() const { return *x_->attributes.callees[0]; }
  const ir::Computation& body() const { return *x_->attributes.callees[1]; }
  // How many of the operands change.
  size_t state_size() const { return body().results().size(); }

  // By id in the body, the values that are the same in every iteration and can be computed without it.
  std::vector<bool> FindInvariants() const;
  // Copies such values to before the loop.
  Copier OutwardCopier() const;

  // The results of this loop with an edited body, which finds `more_operands` after the old ones.
  Values WithBody(const Values& more_operands, CalleeEdit edit) const;
  // The same, where each of the body's `values` is passed in as outside(value), and read from that parameter
  // by inside(parameter, copy).
  Values WithHoisted(const std::vector<const Instruction*>& values,
                     FunctionRef<Value(const Instruction*)> outside,
                     FunctionRef<Value(Value parameter, const CalleeCopy&)> inside) const;

 private:
  Value x_;
};

}  // namespace millrace::passes
