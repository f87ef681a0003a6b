#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {

Replacement DropTrueChecks(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kCheck)) return {};
  Value holds = x.operand(0);
  if (holds.size() == 0) return Values();
  while (IsView(holds->opcode)) holds = holds.operand(0);
  if (!holds->literal) return {};
  const std::span<const bool> verdicts = holds->literal.values<bool>();
  if (std::find(verdicts.begin(), verdicts.end(), false) != verdicts.end()) return {};
  return Values();
}

}  // namespace millrace::passes
