#pragma once

#include <vector>

#include "cpu/lowering/scope.h"
#include "cpu/vector/program_builder.h"

namespace millrace::cpu {

// Turns a group's members into a program, and tells the plan what the program touches.
class FusedProgram {
 public:
  using Value = ProgramBuilder::Value;

  FusedProgram(Scope& scope, std::span<const Group::Member> members, int64_t rows, int64_t columns);

  // For adding steps after the members'.
  ProgramBuilder& builder() { return builder_; }
  Value Operand(const ir::Instruction* x, bool may_splat);
  Value Load(View view, bool may_splat);
  void Store(Value value, View view);

  // The plan's next call must be the one that runs the program.
  Program Finish();
  // Lets outputs lie on the inputs that are dead by the time they are written.
  void AllowOverwrites();
  // An output that may lie on `buffer`, or kAbsolute.
  BufferId OutputOver(BufferId buffer);
  int64_t flops() const { return flops_; }

 private:
  struct Array {
    Value value;
    View view;
  };
  struct Known {
    const ir::Instruction* instruction;
    Value value;
  };

  Value Compute(const ir::Instruction& x);
  bool MayOverwrite(const Array& store, BufferId buffer);

  Scope& scope_;
  ProgramBuilder builder_;
  SmallVector<Known, 16> members_;
  SmallVector<Known, 16> operands_;
  std::vector<Array> loads_;
  std::vector<Array> stores_;
  int64_t flops_ = 0;
};

}  // namespace millrace::cpu
