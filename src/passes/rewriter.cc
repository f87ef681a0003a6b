#include "passes/rewriter.h"

#include <algorithm>
#include <unordered_map>

#include "passes/subexpressions.h"

namespace millrace::passes {
namespace {

using ir::Computation;
using ir::ComputationPtr;
using ir::Instruction;
using ir::Opcode;
using ir::Value;

// What the sweeps over one computation and its callees share.
struct Job {
  ComputationPtr Run(ComputationPtr computation);
  ComputationPtr RunOnCallee(const ComputationPtr& callee);

  const Rule& rule;
  RewriteLimits left;
  // So that a callee is not swept again each time its caller is.
  std::unordered_map<ComputationPtr, ComputationPtr> callees;
};

bool IsRoot(const Instruction& x) { return x.type.dtype == DType::kInvalid && ir::HasEffects(x); }

// One walk from the first instruction to the last. Replacements go at the end of the computation, exact use
// counts say what is alive at each moment, and in the end the living are put in the order visited.
class Sweep final : public Surroundings {
 public:
  // `source` is what the caller of Rewrite knows: `own` itself, or what it is a clone of.
  Sweep(const std::shared_ptr<Computation>& own, const Computation& source, Job& job)
      : own_(*own), source_(source), job_(job), builder_(own), slots_(own->size()), seen_(own->size()) {
    kept_.reserve(own_.size());
    for (const Instruction* result : own_.results()) ++slots_[result->id].uses;
    for (size_t id = own_.size(); id-- > 0;) {
      const Instruction& x = own_[id];
      if (IsRoot(x)) ++slots_[id].uses;
      if (slots_[id].uses == 0) continue;
      for (const Instruction* operand : x.operands) ++slots_[operand->id].uses;
      NoteElement(x);
    }
  }

  struct Outcome {
    bool has_changed;
    // Whether a rule was told of a use that has since gone.
    bool may_do_more;
  };

  Outcome Run() {
    const size_t count = own_.size();
    for (size_t id = 0; id < count; ++id) {
      original_ = &source_[id];
      Visit(own_.Edit(id));
      original_ = nullptr;
      while (!pending_.empty()) {
        const int next = pending_.back();
        pending_.pop_back();
        Visit(own_.Edit(next));
      }
    }
    const bool may_do_more = std::ranges::any_of(obstacles_, [&](const Obstacle& obstacle) {
      return uses(obstacle.user) > 0 && uses(obstacle.value) == obstacle.fewer_uses;
    });
    std::erase_if(kept_,
                  [&](const Instruction* x) { return uses(x) == 0 && x->opcode != Opcode::kParameter; });
    std::vector<const Instruction*> results = own_.results();
    for (const Instruction*& result : results) result = Resolve(result);
    own_.SetResults(std::move(results));
    own_.KeepOnly(kept_);
    return {has_changed_ || kept_.size() < count, may_do_more};
  }

  bool HasOneUse(Value x) const override {
    if (uses(x.get()) > 1) obstacles_.push_back({at_hand_, x.get(), 1});
    return uses(x.get()) == 1;
  }
  bool UsesElement(size_t position) const override {
    for (auto [entry, last] = elements_.equal_range(at_hand_); entry != last; ++entry) {
      if (entry->second->attributes.number != position || uses(entry->second) == 0) continue;
      obstacles_.push_back({at_hand_, entry->second, 0});
      return true;
    }
    return false;
  }
  const Instruction* original() const override { return original_; }

 private:
  struct Slot {
    int uses = 0;
    const Instruction* replacement = nullptr;
  };
  // A rule might have rewritten `user`, had `value` had fewer uses.
  struct Obstacle {
    const Instruction* user;
    const Instruction* value;
    int fewer_uses;
  };

  int uses(const Instruction* x) const { return slots_[x->id].uses; }

  const Instruction* Resolve(const Instruction* x) const {
    while (slots_[x->id].replacement != nullptr) x = slots_[x->id].replacement;
    return x;
  }

  // An instruction holds its operands for as long as it is used itself.
  void AddUses(const Instruction* first, int count) {
    SmallVector<const Instruction*, 16> turned;
    const auto add = [&](const Instruction* x, int change) {
      const int before = std::exchange(slots_[x->id].uses, slots_[x->id].uses + change);
      if ((before == 0) != (before + change == 0)) turned.push_back(x);
    };
    add(first, count);
    while (!turned.empty()) {
      const Instruction* x = turned.back();
      turned.pop_back();
      for (const Instruction* operand : x->operands) add(Resolve(operand), count > 0 ? 1 : -1);
    }
  }

  void Replace(const Instruction* old, const Instruction* replacement) {
    const int count = uses(old);
    if (count == 0) return;
    Invariant(replacement != nullptr && replacement->type == old->type, "a rewrite keeps the type");
    AddUses(replacement, count);
    AddUses(old, -count);
    slots_[old->id].replacement = replacement;
    has_changed_ = true;
  }

  void NoteElement(const Instruction& x) {
    if (x.opcode == Opcode::kGetTupleElement) elements_.emplace(x.operands[0], &x);
  }

  // Puts the instruction on the replacements of its operands and callees.
  void Refresh(Instruction& x) {
    for (const Instruction*& operand : x.operands) operand = Resolve(operand);
    x.is_constant = IsConstant(x);
    for (ComputationPtr& callee : x.attributes.callees) {
      const ComputationPtr old = std::exchange(callee, job_.RunOnCallee(callee));
      has_changed_ |= callee != old;
    }
  }

  void Visit(Instruction& x) {
    if (x.opcode == Opcode::kParameter) return kept_.push_back(&x);
    if (uses(&x) == 0) return;
    Refresh(x);
    const uint64_t hash = HashOperation(x);
    if (const Instruction* twin = seen_.Find(x, hash)) return Replace(&x, twin);
    if (!x.literal && job_.left.rewrites > 0 && TryRule(&x)) return;
    seen_.Insert(x, hash);
    kept_.push_back(&x);
  }

  bool TryRule(const Instruction* x) {
    const size_t first_new = own_.size();
    at_hand_ = x;
    builder_.set_origin(x->origin);
    const Replacement replacement = job_.rule(Value(&builder_, x), *this);
    if (!replacement || replacement.value.get() == x) return false;
    --job_.left.rewrites;
    slots_.resize(own_.size());
    for (size_t id = own_.size(); id-- > first_new;) {
      pending_.push_back(static_cast<int>(id));
      NoteElement(own_[id]);
      if (IsRoot(own_[id])) AddUses(&own_[id], 1);
    }
    if (replacement.value) {
      Replace(x, replacement.value.get());
      return true;
    }
    for (auto [entry, last] = elements_.equal_range(x); entry != last; ++entry) {
      Replace(entry->second, (*replacement.elements)[entry->second->attributes.number].get());
    }
    AddUses(x, -uses(x));
    has_changed_ = true;
    return true;
  }

  Computation& own_;
  const Computation& source_;
  Job& job_;
  ir::Builder builder_;
  // By id.
  std::vector<Slot> slots_;
  SubexpressionTable seen_;
  std::vector<const Instruction*> kept_;
  // The ids of what rules have built and nothing has visited yet, the earliest last.
  SmallVector<int, 16> pending_;
  // The get-tuple-elements of each tuple.
  std::unordered_multimap<const Instruction*, const Instruction*> elements_;
  mutable std::vector<Obstacle> obstacles_;
  const Instruction* at_hand_ = nullptr;
  const Instruction* original_ = nullptr;
  bool has_changed_ = false;
};

ComputationPtr Job::Run(ComputationPtr source) {
  const std::shared_ptr<Computation> own =
      source.use_count() == 1 ? std::const_pointer_cast<Computation>(source) : source->Clone();
  for (int sweeps = 0; sweeps < left.sweeps; ++sweeps) {
    const auto [has_changed, may_do_more] = Sweep(own, *source, *this).Run();
    if (has_changed) source = own;
    if (!may_do_more) break;
  }
  return source;
}

ComputationPtr Job::RunOnCallee(const ComputationPtr& callee) {
  if (const auto found = callees.find(callee); found != callees.end()) return found->second;
  ComputationPtr rewritten = Run(callee);
  callees[callee] = rewritten;
  callees[rewritten] = rewritten;
  return rewritten;
}

}  // namespace

ComputationPtr Rewrite(ComputationPtr computation, const Rule& rule, RewriteLimits limits) {
  return Job{rule, limits}.Run(std::move(computation));
}

}  // namespace millrace::passes
