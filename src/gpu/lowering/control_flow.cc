#include "gpu/lowering/lowering.h"
#include "passes/trip_count.h"

namespace millrace::gpu {
namespace {

// Lists the steps of a callee, and leaves `results` in `targets`. Each is made there directly if what was
// there is dead by then. All are taken before any is written, since a result may be another's target.
Steps LowerInto(PlanBuilder& plan, const ir::Computation& callee, std::span<const Place> arguments,
                std::span<const Instruction* const> results, std::span<const View> targets) {
  return plan.Nested([&] {
    std::vector<std::pair<View, View>> moves;
    const std::vector<View> values = LowerComputation(plan, callee, arguments, results);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].size() > 0 && values[i].base.buffer != targets[i].base.buffer)
        moves.emplace_back(targets[i], plan.Reserve(values[i]));
    }
    for (const auto& [to, from] : moves) {
      if (!plan.memory().Claim(to.base.buffer, from.base.buffer, to.base.buffer)) plan.Copy(to, from);
    }
  });
}

// The host reads it, or needs it to last until now.
void Hold(PlanBuilder& plan, std::span<const View> views) {
  for (const View& view : views) plan.Uses(view);
  plan.memory().EndCall();
}

}  // namespace

void LowerWhile(Scope& scope, const Instruction& x) {
  PlanBuilder& plan = scope.plan;
  const ir::Computation& condition = *x.attributes.callees[0];
  const ir::Computation& body = *x.attributes.callees[1];
  std::optional<passes::TripCount> trips = passes::CountTrips(passes::Loop({nullptr, &x}));
  if (trips && !trips->is_exact) trips.reset();

  std::vector<Place> arguments;
  std::vector<CountedLoop::Counter> counters;
  // What the device carries from one iteration to the next.
  std::vector<const Instruction*> next;
  std::vector<View> state;
  std::vector<View>& results = scope.tuples[&x];
  for (size_t i = 0; i < x.operands.size(); ++i) {
    const ir::Type& type = x.operand_type(i);
    if (i >= body.results().size()) {
      arguments.push_back({scope.Stored(x.operands[i])});
    } else if (const std::optional<passes::Progression> counter = trips ? trips->counters[i] : std::nullopt) {
      counters.push_back({plan.memory().External(0), counter->start, counter->step});
      arguments.push_back({{type.dtype, {counters.back().base}}, true});
      const int64_t last = counter->At(trips->most);
      results.push_back(plan.Constant(Tensor::FromInts(type.dtype, type.dims, {&last, 1})));
    } else {
      next.push_back(body.results()[i]);
      state.push_back(plan.Clone(scope.Stored(x.operands[i])));
      arguments.push_back({state.back()});
      results.push_back(state.back());
    }
  }

  const cpu::Memory::Region region = plan.memory().Enter();
  WhileLoop loop;
  if (!trips) {
    loop.condition = plan.Nested([&] {
      const std::vector<View> verdict = LowerComputation(plan, condition, arguments, condition.results());
      Hold(plan, verdict);
      loop.verdict = verdict[0].base;
    });
  }
  loop.body = LowerInto(plan, body, arguments, next, state);
  plan.memory().NoteMayFail();
  Hold(plan, state);
  plan.memory().Leave(region);
  plan.memory().Repeat(region);
  if (!trips) return plan.Control(std::move(loop));
  plan.Control(CountedLoop{trips->most, std::move(counters), std::move(loop.body)});
}

void LowerConditional(Scope& scope, const Instruction& x) {
  PlanBuilder& plan = scope.plan;
  const View index = scope.Stored(x.operands[0]);
  std::vector<Place> arguments;
  for (const Instruction* operand : std::span(x.operands).subspan(1))
    arguments.push_back({scope.Stored(operand)});
  std::vector<View>& results = scope.tuples[&x];
  for (const Instruction* result : x.attributes.callees[0]->results())
    results.push_back(plan.Allocate(result->type.dtype, result->type.dims));
  plan.Uses(index);
  Hold(plan, results);
  Branch branch = {index.base};
  for (const ir::ComputationPtr& callee : x.attributes.callees) {
    const cpu::Memory::Region region = plan.memory().Enter();
    branch.branches.push_back(LowerInto(plan, *callee, arguments, callee->results(), results));
    plan.memory().Leave(region);
    Hold(plan, results);
  }
  plan.Control(std::move(branch));
}

}  // namespace millrace::gpu
