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

// One walk from the first instruction to the last. Replacements go in a draft on top of the source, exact use
// counts say what is alive at each moment, and at the end the living are copied out in the order visited.
class Sweep final : public Surroundings {
 public:
  Sweep(const Computation& source, Job& job)
      : source_(source), job_(job), draft_(source), slots_(source.size()), seen_(source.size()) {
    kept_.reserve(source.size());
    for (const Instruction* result : source.results()) ++slots_[result->id].uses;
    for (size_t id = source.size(); id-- > 0;) {
      const Instruction& x = source[id];
      if (IsRoot(x)) ++slots_[id].uses;
      if (slots_[id].uses == 0) continue;
      for (const Instruction* operand : x.operands) ++slots_[operand->id].uses;
      NoteElement(x);
    }
  }

  // Null if nothing changed.
  ComputationPtr Run() {
    for (const auto& x : source_.instructions()) {
      original_ = x.get();
      Visit(x.get());
      original_ = nullptr;
      while (!pending_.empty()) {
        const Instruction* next = pending_.back();
        pending_.pop_back();
        Visit(next);
      }
    }
    return replaced_ || kept_.size() < source_.size() ? CopyOut() : nullptr;
  }

  bool replaced() const { return replaced_; }

  bool HasOneUse(Value x) const override { return slots_[x->id].uses == 1; }
  bool UsesElement(size_t position) const override {
    const auto [first, last] = elements_.equal_range(elements_key_);
    return std::any_of(first, last, [&](const auto& entry) {
      return entry.second->attributes.number == position && slots_[entry.second->id].uses > 0;
    });
  }
  const Instruction* original() const override { return original_; }

 private:
  struct Slot {
    int uses = 0;
    const Instruction* replacement = nullptr;
  };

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
    const int uses = slots_[old->id].uses;
    if (uses == 0) return;
    Invariant(replacement != nullptr && replacement->type == old->type, "a rewrite keeps the type");
    AddUses(replacement, uses);
    AddUses(old, -uses);
    slots_[old->id].replacement = replacement;
    replaced_ = true;
  }

  void NoteElement(const Instruction& x) {
    if (x.opcode == Opcode::kGetTupleElement) elements_.emplace(x.operands[0], &x);
  }

  // The instruction on the replacements of its operands and callees.
  const Instruction* Refresh(const Instruction* x) {
    const auto is_stale = [&](const Instruction* operand) {
      return slots_[operand->id].replacement != nullptr;
    };
    std::vector<ComputationPtr> callees;
    for (const ComputationPtr& callee : x->attributes.callees) callees.push_back(job_.RunOnCallee(callee));
    if (std::none_of(x->operands.begin(), x->operands.end(), is_stale) && callees == x->attributes.callees) {
      return x;
    }
    Instruction copy = *x;
    copy.attributes.callees = std::move(callees);
    for (const Instruction*& operand : copy.operands) operand = Resolve(operand);
    const Instruction* fresh = draft_.Add(std::move(copy)).get();
    slots_.resize(draft_.size());
    Replace(x, fresh);
    return fresh;
  }

  void Visit(const Instruction* x) {
    if (x->opcode == Opcode::kParameter) return kept_.push_back(x);
    if (slots_[x->id].uses == 0) return;
    elements_key_ = x;
    x = Refresh(x);
    const uint64_t hash = HashOperation(*x);
    if (const Instruction* twin = seen_.Find(*x, hash)) return Replace(x, twin);
    if (job_.left.rewrites > 0 && TryRule(x)) return;
    seen_.Insert(*x, hash);
    kept_.push_back(x);
  }

  bool TryRule(const Instruction* x) {
    const size_t first_new = draft_.size();
    draft_.set_origin(x->origin);
    const Replacement replacement = job_.rule(Value(&draft_, x), *this);
    if (!replacement || replacement.value.get() == x) return false;
    --job_.left.rewrites;
    slots_.resize(draft_.size());
    for (size_t id = draft_.size(); id-- > first_new;) {
      pending_.push_back(&draft_[id]);
      NoteElement(draft_[id]);
      if (IsRoot(draft_[id])) AddUses(&draft_[id], 1);
    }
    if (replacement.value) {
      Replace(x, replacement.value.get());
      return true;
    }
    for (auto [entry, last] = elements_.equal_range(elements_key_); entry != last; ++entry) {
      Replace(entry->second, (*replacement.elements)[entry->second->attributes.number].get());
    }
    AddUses(x, -slots_[x->id].uses);
    replaced_ = true;
    return true;
  }

  ComputationPtr CopyOut() const {
    auto computation = std::make_shared<Computation>();
    std::vector<const Instruction*> copies(slots_.size());
    for (const Instruction* x : kept_) {
      if (slots_[x->id].uses == 0 && x->opcode != Opcode::kParameter) continue;
      Instruction copy = *x;
      for (const Instruction*& operand : copy.operands) operand = copies[operand->id];
      copies[x->id] = computation->Append(std::move(copy));
    }
    std::vector<const Instruction*> results = source_.results();
    for (const Instruction*& result : results) result = copies[Resolve(result)->id];
    computation->SetResults(std::move(results));
    return computation;
  }

  const Computation& source_;
  Job& job_;
  ir::Builder draft_;
  // By id.
  std::vector<Slot> slots_;
  SubexpressionTable seen_;
  std::vector<const Instruction*> kept_;
  // What rules have built and nothing has visited yet, the earliest last.
  std::vector<const Instruction*> pending_;
  // The get-tuple-elements of each tuple, and the tuple at hand as they know it.
  std::unordered_multimap<const Instruction*, const Instruction*> elements_;
  const Instruction* elements_key_ = nullptr;
  const Instruction* original_ = nullptr;
  bool replaced_ = false;
};

ComputationPtr Job::Run(ComputationPtr computation) {
  for (int sweeps = 0; sweeps < left.sweeps; ++sweeps) {
    const ComputationPtr source = computation;
    Sweep sweep(*source, *this);
    if (ComputationPtr changed = sweep.Run()) computation = std::move(changed);
    if (!sweep.replaced()) break;
  }
  return computation;
}

ComputationPtr Job::RunOnCallee(const ComputationPtr& callee) {
  if (const auto found = callees.find(callee); found != callees.end()) return found->second;
  ComputationPtr rewritten = Run(callee);
  callees[callee] = rewritten;
  callees[rewritten] = rewritten;
  return rewritten;
}

}  // namespace

ComputationPtr Rewrite(const ComputationPtr& computation, const Rule& rule, RewriteLimits limits) {
  return Job{rule, limits}.Run(computation);
}

}  // namespace millrace::passes
