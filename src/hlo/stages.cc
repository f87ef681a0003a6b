#include "hlo/stages.h"

#include <deque>
#include <numeric>
#include <unordered_map>

namespace millrace::hlo {
namespace {

using ir::Instruction;

Slots SlotRange(size_t first, size_t count) {
  Slots slots(count);
  std::iota(slots.begin(), slots.end(), static_cast<int>(first));
  return slots;
}

Schedule InOneStage(const ir::ComputationPtr& computation) {
  const size_t arguments = computation->parameters().size();
  const Slots results = SlotRange(arguments, computation->results().size());
  return {{Stage{computation, SlotRange(0, arguments), results}},
          results,
          static_cast<int>(arguments + results.size())};
}

class Cutter {
 public:
  explicit Cutter(const Function& function)
      : function_(function), computation_(*function.computation), notes_(computation_.size()) {}

  Schedule Cut() {
    const int last = PlaceEarly();
    PlaceLate(last);
    schedule_.stages.resize(last + 1);
    drafts_.resize(last + 1);
    for (const Instruction* argument : function_.arguments) SlotOf(argument);
    size_t next_step = 0;
    function_.Walk([&](const Instruction& x) { Copy(x); },
                   [&](const HostStep& step) {
                     Stage::Step placed = {&step.action, SlotsOf(step.operands), SlotsOf(step.outputs)};
                     schedule_.stages[step_stages_[next_step++]].steps.push_back(std::move(placed));
                   });
    schedule_.results = SlotsOf(computation_.results());
    for (int i = 0; i <= last; ++i) {
      Draft& draft = drafts_[i];
      if (draft.builder.size() > 0) schedule_.stages[i].computation = draft.builder.Finish(draft.results);
    }
    return std::move(schedule_);
  }

 private:
  static constexpr int kNone = INT32_MAX;

  struct Notes {
    int earliest = 0;
    int stage = kNone;
    int slot = kNone;
  };
  struct Draft {
    ir::Builder builder;
    std::unordered_map<const Instruction*, Value> copies;
    Values results;
  };

  // Puts each host step as early as it can run, and returns the number of the stage after them all.
  int PlaceEarly() {
    const auto ready = [&](std::span<const Instruction* const> operands) {
      int stage = 0;
      for (const Instruction* operand : operands) stage = std::max(stage, notes_[operand->id].earliest);
      return stage;
    };
    int last = 0;
    function_.Walk([&](const Instruction& x) { notes_[x.id].earliest = ready(x.operands); },
                   [&](const HostStep& step) {
                     const int after = step_stages_.emplace_back(ready(step.operands)) + 1;
                     for (const Instruction* output : step.outputs) notes_[output->id].earliest = after;
                     last = std::max(last, after);
                   });
    return last;
  }

  // Puts each instruction with its first user, so that it can fuse there. A check fails as soon as it can.
  void PlaceLate(int last) {
    const auto need = [&](std::span<const Instruction* const> values, int stage) {
      for (const Instruction* x : values) notes_[x->id].stage = std::min(notes_[x->id].stage, stage);
    };
    need(computation_.results(), last);
    for (size_t i = 0; i < step_stages_.size(); ++i) need(function_.host_steps[i].operands, step_stages_[i]);
    for (size_t id = computation_.size(); id-- > 0;) {
      if (HasEffects(computation_[id])) notes_[id].stage = notes_[id].earliest;
      need(computation_[id].operands, notes_[id].stage);
    }
  }

  void Copy(const Instruction& x) {
    int& stage = notes_[x.id].stage;
    if (stage == kNone) return;
    if (x.opcode == ir::Opcode::kGetTupleElement) stage = notes_[x.operands[0]->id].stage;
    Values operands;
    for (const Instruction* operand : x.operands) operands.push_back(ValueIn(stage, operand));
    drafts_[stage].copies[&x] = drafts_[stage].builder.Copy(x, operands);
  }

  Value ValueIn(int stage, const Instruction* x) {
    Draft& draft = drafts_[stage];
    Value& copy = draft.copies[x];
    if (copy) return copy;
    if (x->is_constant) return copy = draft.builder.Import({nullptr, x});
    schedule_.stages[stage].inputs.push_back(SlotOf(x));
    return copy = draft.builder.Parameter(x->type);
  }

  // Makes x a result of its stage, unless it is a parameter.
  int SlotOf(const Instruction* x) {
    Notes& notes = notes_[x->id];
    if (notes.slot != kNone) return notes.slot;
    notes.slot = schedule_.slot_count++;
    if (x->opcode != ir::Opcode::kParameter) {
      drafts_[notes.stage].results.push_back(drafts_[notes.stage].copies.at(x));
      schedule_.stages[notes.stage].outputs.push_back(notes.slot);
    }
    return notes.slot;
  }

  Slots SlotsOf(const Instructions& values) {
    Slots slots;
    for (const Instruction* x : values) slots.push_back(SlotOf(x));
    return slots;
  }

  const Function& function_;
  const ir::Computation& computation_;
  // By id.
  std::vector<Notes> notes_;
  std::vector<int> step_stages_;
  std::deque<Draft> drafts_;
  Schedule schedule_;
};

}  // namespace

Schedule CutIntoStages(const Function& function) {
  return function.host_steps.empty() ? InOneStage(function.computation) : Cutter(function).Cut();
}

}  // namespace millrace::hlo
