#pragma once

#include <span>

#include "ops/expression.h"
#include "ops/node_view.h"

namespace millrace::ops {

// Lowerings are written in the vocabulary of ir/value.h.
using namespace ir;

// What a lowering sees. A lowering checks its inputs with Require, states its maths in IR values, and has no
// other effect: it may be run again, and it also serves as the op's shape function.
class OpContext : public NodeView {
 public:
  OpContext(const NodeView& node, CompilationDevice& device, std::span<const Expression* const> inputs,
            std::span<Expression> outputs)
      : NodeView(node), device_(device), inputs_(inputs), outputs_(outputs) {}

  Builder& builder() const { return device_.builder(); }

  Value Input(InputName input) const;
  // Requires that rank. In shape inference, an input of unknown rank is taken to have it.
  Value Input(InputName input, int rank) const;
  Values InputList(std::string_view name) const;

  // The elements of an input. Ask only for those that decide a shape: each distinct value costs a plan, and
  // one that is computed at run time also ends the fused segment. Indices and offsets stay values.
  Tensor Known(InputName input) const { return Known(Input(input)); }
  Tensor Known(Value value) const { return device_.Known(value); }
  // Of any rank, flattened.
  Dims KnownInts(InputName input) const { return Known(input).ToInts(); }
  // Requires one element.
  int64_t KnownInt(InputName input) const;
  // A vector of sizes, none negative. In shape inference they may be kUnknownDim, so only pass them along.
  Dims KnownShape(InputName input) const;

  // For an input that is a resource or a ref. Write only after everything that could throw.
  VariablePtr InputVariable(InputName input) const;
  Value Read(const VariablePtr& variable) const { return device_.Read(variable); }
  void Write(const VariablePtr& variable, Value value) const { device_.Write(variable, value); }
  // State of this node that lasts from run to run, such as a random counter.
  VariablePtr NodeState(const Tensor& initial) const;

  // The input whatever it is, for ops that pass it on or that take lists.
  const Expression& InputExpression(InputName input) const { return *inputs_[InputIndex(input)]; }

  // The first output, for an op that cannot be stated while a size is unknown, though its shape can. Sizes
  // are unknown only in shape inference, so nothing ever computes it.
  Value OnlyShape(const Dims& dims) const { return builder().Parameter({output_dtype(), dims}); }

  void SetOutput(int index, Expression output) const;

 private:
  CompilationDevice& device_;
  std::span<const Expression* const> inputs_;
  std::span<Expression> outputs_;
};

}  // namespace millrace::ops
