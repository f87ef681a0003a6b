#pragma once

#include <vector>

#include "cpu/lowering/scope.h"
#include "cpu/vector/program_builder.h"

namespace millrace::cpu {

// Turns a group's members into a program, and tells the plan what the program touches.
class FusedProgram {
 public:
  using Value = ProgramBuilder::Value;

  // The last member is stored in `home` if that is given.
  FusedProgram(Scope& scope, std::span<const Group::Member> members, int64_t rows, int64_t columns,
               const View* home = nullptr);

  // For adding steps after the members'.
  ProgramBuilder& builder() { return builder_; }
  Value Operand(const ir::Instruction* x, bool may_splat);
  Value Load(View view, bool may_splat);
  void Store(Value value, View view);

  Program Finish();
  // What it reads and writes.
  std::vector<View> Arrays() const;
  // For a program that is a call by itself.
  void Emit();
  // Tells the plan of the arrays of its next call, and lets outputs lie on the inputs that are dead by the
  // time they are written.
  void UseArrays();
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
  Value Look(const ir::Instruction& gather);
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
