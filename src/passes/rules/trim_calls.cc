#include <algorithm>
#include <unordered_map>

#include "passes/loop.h"
#include "passes/rules.h"

namespace millrace::passes {
namespace {

using ir::Computation;
using Positions = std::vector<size_t>;

std::vector<const Instruction*> ResultsAt(const Computation& callee, const Positions& positions) {
  std::vector<const Instruction*> results;
  for (const size_t position : positions) results.push_back(callee.results()[position]);
  return results;
}

// Marks the parameters that the effects and `roots` depend on. If the callee is a loop's body, a parameter
// depends on the result that feeds it.
void MarkNeeded(const Computation& callee, std::vector<const Instruction*> roots, bool feeds_back,
                std::vector<bool>& is_needed) {
  for (const auto& x : callee.instructions()) {
    if (ir::HasEffects(*x)) roots.push_back(x.get());
  }
  std::vector<bool> is_seen(callee.size());
  while (!roots.empty()) {
    const Instruction& x = *roots.back();
    roots.pop_back();
    if (is_seen[x.id]) continue;
    is_seen[x.id] = true;
    roots.insert(roots.end(), x.operands.begin(), x.operands.end());
    if (x.opcode != Opcode::kParameter) continue;
    is_needed[x.attributes.number] = true;
    if (feeds_back && x.attributes.number < callee.results().size()) {
      roots.push_back(callee.results()[x.attributes.number]);
    }
  }
}

// The operands that a call is left with: first the state, then each other value that it needs, once, unless
// that is a constant.
class Signature {
 public:
  Signature(Values old, const std::vector<bool>& is_needed, const Positions& state)
      : old_(std::move(old)), places_(old_.size(), kDropped) {
    for (const size_t i : state) places_[i] = Append(old_[i]);
    std::unordered_map<const Instruction*, int> passed;
    for (size_t i = 0; i < old_.size(); ++i) {
      if (!is_needed[i] || places_[i] != kDropped) continue;
      if (!old_[i].is_constant() && !passed.contains(old_[i].get())) passed[old_[i].get()] = Append(old_[i]);
      places_[i] = old_[i].is_constant() ? kCopiedIn : passed[old_[i].get()];
    }
  }

  const Values& operands() const { return operands_; }
  bool is_shorter() const { return operands_.size() < old_.size(); }

  ir::ComputationPtr Fit(const Computation& callee, const Positions& results) const {
    return BuildCallee(operands_, [&](ir::Builder& builder, const Values& parameters) {
      Copier copier(callee, builder);
      for (size_t i = 0; i < old_.size(); ++i) {
        if (places_[i] == kDropped) continue;
        copier.Bind(callee.parameters()[i],
                    places_[i] == kCopiedIn ? builder.Import(old_[i]) : parameters[places_[i]]);
      }
      return copier.CopyWithEffects(ResultsAt(callee, results));
    });
  }

 private:
  static constexpr int kDropped = -1;
  static constexpr int kCopiedIn = -2;

  int Append(Value operand) {
    operands_.push_back(operand);
    return static_cast<int>(operands_.size()) - 1;
  }

  Values old_;
  std::vector<int> places_;
  Values operands_;
};

Values Overwritten(Values elements, const Positions& positions, const Values& values) {
  for (size_t i = 0; i < positions.size(); ++i) elements[positions[i]] = values[i];
  return elements;
}

Replacement TrimLoop(const Loop& loop, const Surroundings& around) {
  const Computation& body = loop.body();
  const auto changes = [&](size_t i) { return body.results()[i] != body.parameters()[i]; };
  std::vector<bool> is_needed(body.parameters().size());
  MarkNeeded(loop.condition(), loop.condition().results(), false, is_needed);
  std::vector<const Instruction*> roots;
  for (size_t i = 0; i < loop.state_size(); ++i) {
    if (is_needed[i] || (changes(i) && around.UsesElement(i))) roots.push_back(body.parameters()[i]);
  }
  MarkNeeded(body, roots, true, is_needed);
  Positions state;
  for (size_t i = 0; i < loop.state_size(); ++i) {
    if (is_needed[i] && changes(i)) state.push_back(i);
  }
  const Signature signature(loop.operands(), is_needed, state);
  if (!signature.is_shorter() && state.size() == loop.state_size()) return {};
  const ir::ComputationPtr condition = signature.Fit(loop.condition(), {0});
  return Overwritten(loop.operands(), state,
                     loop.builder().While(condition, signature.Fit(body, state), signature.operands()));
}

Replacement TrimConditional(Value x, const Surroundings& around) {
  std::vector<ir::ComputationPtr> branches = x->attributes.callees;
  const Value index = x.operand(0);
  Values operands = OperandsOf(x);
  operands.erase(operands.begin());
  if (index->literal || branches.size() == 1) {
    const size_t taken = index->literal ? static_cast<uint32_t>(index->literal.item<int32_t>()) : 0;
    return x.builder().Inline(*branches[std::min(taken, branches.size() - 1)], operands);
  }
  const size_t count = branches[0]->results().size();
  Positions used;
  for (size_t i = 0; i < count; ++i) {
    if (around.UsesElement(i)) used.push_back(i);
  }
  std::vector<bool> is_needed(operands.size());
  for (const ir::ComputationPtr& branch : branches)
    MarkNeeded(*branch, ResultsAt(*branch, used), false, is_needed);
  const Signature signature(operands, is_needed, {});
  if (!signature.is_shorter() && used.size() == count) return {};
  for (ir::ComputationPtr& branch : branches) branch = signature.Fit(*branch, used);
  return Overwritten(Values(count), used, x.builder().Conditional(index, branches, signature.operands()));
}

}  // namespace

Replacement TrimCalls(Value x, const Surroundings& around) {
  if (Is(x, Opcode::kWhile)) return TrimLoop(Loop(x), around);
  return Is(x, Opcode::kConditional) ? TrimConditional(x, around) : Replacement();
}

}  // namespace millrace::passes
