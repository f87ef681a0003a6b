#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "passes/copier.h"
#include "passes/fold_cache.h"
#include "passes/pipeline.h"
#include "passes/rules.h"

namespace millrace::passes {
namespace {

using ir::Computation;

// Elementwise work that makes more than this from less, such as a mask from two iotas, is left to run fused:
// at 4 MB its literal would not stay in any core's cache, and reading it would be no quicker.
constexpr int64_t kMostGeneratedElements = int64_t{1} << 20;

// By id, the constants that are better left as instructions.
std::vector<bool> FindFree(const Computation& computation) {
  std::vector<bool> is_free(computation.size());
  // Whether a large array lies behind it, and not just iotas and broadcasts of little ones.
  std::vector<bool> is_stored(computation.size());
  for (const auto& x : computation.instructions()) {
    if (!x->is_constant || x->opcode == Opcode::kCheck) continue;
    const bool is_large = x->type.size() > kMostGeneratedElements;
    if (x->operands.empty() || x->opcode == Opcode::kBroadcast) {
      is_free[x->id] = true;
      is_stored[x->id] = x->literal && is_large;
    } else if (IsView(x->opcode) || ir::IsElementwise(x->opcode)) {
      is_stored[x->id] = std::any_of(x->operands.begin(), x->operands.end(), [&](const Instruction* operand) {
        return bool{is_stored[operand->id]};
      });
      is_free[x->id] = IsView(x->opcode) ? is_free[x->operands[0]->id] : is_large && !is_stored[x->id];
    } else {
      is_stored[x->id] = is_large;
    }
  }
  return is_free;
}

// The constants to fold: those that something which stays an instruction reads.
std::vector<const Instruction*> FindMaximal(const Computation& computation) {
  const std::vector<bool> is_free = FindFree(computation);
  return FindOutermost(computation, [&](const Instruction& x) {
    return x.is_constant && x.opcode != Opcode::kCheck && !is_free[x.id];
  });
}

// Finds the values of the maximal constants of a computation and its callees.
class Folder {
 public:
  void Gather(const Computation& computation) {
    if (!gathered_.insert(&computation).second) return;
    Copier copier(computation, batch_);
    for (const Instruction* x : FindMaximal(computation)) {
      ir::ComputationPtr recipe = RecipeOf(*x);
      if (Tensor known = recipe ? FindFolded(recipe) : Tensor()) {
        values_[x] = std::move(known);
      } else {
        missing_.push_back({x, std::move(recipe)});
        results_.push_back(copier.Copy(x));
      }
    }
    for (const auto& x : computation.instructions()) {
      for (const ir::ComputationPtr& callee : x->attributes.callees) Gather(*callee);
    }
  }

  std::unordered_map<const Instruction*, Tensor> Finish(Evaluator evaluator) {
    if (missing_.empty()) return std::move(values_);
    const std::vector<Tensor> computed = evaluator(batch_.Finish(results_));
    for (size_t i = 0; i < missing_.size(); ++i) {
      const auto& [x, recipe] = missing_[i];
      values_[x] = recipe ? RememberFolded(recipe, computed[i]) : computed[i];
    }
    return std::move(values_);
  }

 private:
  std::unordered_set<const Computation*> gathered_;
  std::unordered_map<const Instruction*, Tensor> values_;
  std::vector<std::pair<const Instruction*, ir::ComputationPtr>> missing_;
  ir::Builder batch_;
  Values results_;
};

bool IsFoldable(const Instruction& x) {
  return x.is_constant && !x.operands.empty() && x.opcode != Opcode::kBroadcast;
}

}  // namespace

ir::ComputationPtr FoldConstants(ir::ComputationPtr computation, Evaluator evaluator) {
  if (!AnyInstruction(*computation, [](const Instruction& x) { return IsFoldable(x); })) return computation;
  ir::ComputationPtr large =
      Rewrite(std::move(computation), FirstOf<DelayBroadcasts, EvaluateSmall, DropTrueChecks>);
  Folder folder;
  folder.Gather(*large);
  const std::unordered_map<const Instruction*, Tensor> values = folder.Finish(evaluator);
  if (values.empty()) return large;
  return Rewrite(std::move(large), [&](Value x, const Surroundings& around) -> Replacement {
    const auto found = x.is_constant() ? values.find(around.original()) : values.end();
    return found != values.end() ? x.builder().Constant(found->second) : DropTrueChecks(x, around);
  });
}

}  // namespace millrace::passes
