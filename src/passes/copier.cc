#include "passes/copier.h"

#include <algorithm>

namespace millrace::passes {

using ir::Instruction;

void Copier::CopyAll(std::vector<const Instruction*> roots) {
  std::vector<const Instruction*> needed;
  while (!roots.empty()) {
    const Instruction* x = roots.back();
    roots.pop_back();
    if (copies_[x->id]) continue;
    Invariant(x->opcode != ir::Opcode::kParameter, "a copied parameter is bound");
    // Marks it as found until its copy is made.
    copies_[x->id] = {nullptr, x};
    needed.push_back(x);
    roots.insert(roots.end(), x->operands.begin(), x->operands.end());
  }
  std::sort(needed.begin(), needed.end(), [](const auto* a, const auto* b) { return a->id < b->id; });
  ir::Values operands;
  for (const Instruction* x : needed) {
    operands.clear();
    for (const Instruction* operand : x->operands) operands.push_back(copies_[operand->id]);
    copies_[x->id] = builder_.Copy(*x, operands);
  }
}

ir::Value Copier::Copy(const Instruction* x) {
  if (!copies_[x->id]) CopyAll({x});
  return copies_[x->id];
}

ir::Values Copier::CopyWithEffects(std::span<const Instruction* const> results) {
  std::vector<const Instruction*> roots(results.begin(), results.end());
  for (const auto& x : source_.instructions()) {
    if (ir::HasEffects(*x)) roots.push_back(x.get());
  }
  CopyAll(std::move(roots));
  ir::Values values;
  for (const Instruction* result : results) values.push_back(copies_[result->id]);
  return values;
}

}  // namespace millrace::passes
