#pragma once

#include "ir/builder.h"

namespace millrace::passes {

// Copies parts of a computation into a builder: each instruction at most once, and only if it is needed.
class Copier {
 public:
  Copier(const ir::Computation& source, ir::Builder& builder)
      : source_(source), builder_(builder), copies_(source.size()) {}

  // Has `value` stand for x. Each parameter that a copy reaches must be bound.
  void Bind(const ir::Instruction* x, ir::Value value) { copies_[x->id] = value; }

  // The copy of x, after those of all that it depends on.
  ir::Value Copy(const ir::Instruction* x);
  // Copies the checks, and the calls that hold any, along with `results`, and all in their old order.
  ir::Values CopyWithEffects(std::span<const ir::Instruction* const> results);

 private:
  void CopyAll(std::vector<const ir::Instruction*> roots);

  const ir::Computation& source_;
  ir::Builder& builder_;
  // By id.
  ir::Values copies_;
};

}  // namespace millrace::passes
