#include "passes/loop.h"
#include "passes/rules.h"

namespace millrace::passes {

// Every opcode is total, so computing a value for a loop that never runs costs only time.
Replacement HoistInvariants(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kWhile)) return {};
  const Loop loop(x);
  const std::vector<bool> is_invariant = loop.FindInvariants();
  // A view costs nothing inside the loop, and would have to be stored to be passed in.
  const std::vector<const Instruction*> hoisted = FindOutermost(loop.body(), [&](const Instruction& y) {
    return is_invariant[y.id] && !y.is_constant && y.opcode != Opcode::kParameter && !IsView(y.opcode);
  });
  if (hoisted.empty()) return {};
  Copier outward = loop.OutwardCopier();
  return loop.WithHoisted(
      hoisted, [&](const Instruction* y) { return outward.Copy(y); },
      [](Value parameter, const CalleeCopy& /*copy*/) { return parameter; });
}

}  // namespace millrace::passes
