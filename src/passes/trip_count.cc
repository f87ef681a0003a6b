#include "passes/trip_count.h"

#include <algorithm>

namespace millrace::passes {
namespace {

// With starts, steps and counts of iterations up to this, no arithmetic here overflows.
constexpr int64_t kLargest = INT32_MAX;

bool IsIndex(const ir::Type& type) {
  return (type.dtype == DType::kI32 || type.dtype == DType::kI64) && type.size() == 1;
}

std::optional<int64_t> IndexConstant(const Instruction& x) {
  const std::optional<double> number = IsIndex(x.type) ? SplatOf(x) : std::nullopt;
  if (!number || std::abs(*number) > kLargest) return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::optional<Progression> IfWithinRange(std::optional<Progression> value, int64_t last_iteration) {
  const bool fits = value && std::max(std::abs(value->start), std::abs(value->step)) <= kLargest &&
                    std::abs(value->At(last_iteration)) <= kLargest;
  return fits ? value : std::nullopt;
}

std::optional<Progression> CounterAt(const Loop& loop, size_t position) {
  const Instruction* counter = loop.body().parameters()[position];
  const Instruction& next = *loop.body().results()[position];
  const std::optional<int64_t> start = IndexConstant(*loop.operand(position).get());
  if (!start || (next.opcode != Opcode::kAdd && next.opcode != Opcode::kSubtract)) return std::nullopt;
  const bool is_swapped = next.opcode == Opcode::kAdd && next.operands[1] == counter;
  const std::optional<int64_t> step = IndexConstant(*next.operands[is_swapped ? 0 : 1]);
  if (!step || *step == 0 || next.operands[is_swapped ? 1 : 0] != counter) return std::nullopt;
  return Progression{*start, next.opcode == Opcode::kAdd ? *step : -*step};
}

std::optional<Progression> Derive(const Instruction& x, const Progressions& known) {
  if (const std::optional<int64_t> constant = IndexConstant(x)) return Progression{*constant, 0};
  if (x.operands.empty() || !known[x.operands.front()->id] || !known[x.operands.back()->id])
    return std::nullopt;
  const Progression a = *known[x.operands.front()->id];
  const Progression b = *known[x.operands.back()->id];
  switch (x.opcode) {
    case Opcode::kConvert:
    case Opcode::kReshape: return a;
    case Opcode::kNegate: return Progression() - a;
    case Opcode::kAdd: return a - (Progression() - b);
    case Opcode::kSubtract: return a - b;
    case Opcode::kMultiply:
      if (a.step != 0 && b.step != 0) return std::nullopt;
      return Progression{a.start * b.start, a.start * b.step + a.step * b.start};
    default: return std::nullopt;
  }
}

Progressions ProgressionsIn(const ir::Computation& callee, const Progressions& counters,
                            int64_t last_iteration) {
  Progressions known(callee.size());
  for (const auto& x : callee.instructions()) {
    if (!IsIndex(x->type)) continue;
    const auto position = static_cast<size_t>(x->attributes.number);
    const bool is_state = x->opcode == Opcode::kParameter && position < counters.size();
    known[x->id] = IfWithinRange(is_state ? counters[position] : Derive(*x, known), last_iteration);
  }
  return known;
}

// The tests that must all hold for the loop to go on.
std::vector<const Instruction*> TestsOf(const ir::Computation& condition) {
  std::vector<bool> must_hold(condition.size());
  must_hold[condition.results()[0]->id] = true;
  std::vector<const Instruction*> tests;
  for (size_t id = condition.size(); id-- > 0;) {
    if (!must_hold[id]) continue;
    if (condition[id].opcode != Opcode::kAnd) {
      tests.push_back(&condition[id]);
      continue;
    }
    for (const Instruction* operand : condition[id].operands) must_hold[operand->id] = true;
  }
  return tests;
}

// The first iteration in which the test fails.
std::optional<int64_t> FirstFailure(const Instruction& test, const Progressions& known) {
  if (SplatOf(test) == 0) return 0;
  if (test.opcode != Opcode::kLess && test.opcode != Opcode::kLessEqual) return std::nullopt;
  const std::optional<Progression>& low = known[test.operands[0]->id];
  const std::optional<Progression>& high = known[test.operands[1]->id];
  if (!low || !high || high->step >= low->step) return std::nullopt;
  const Progression gap = *high - *low;
  return CeilDiv(std::max<int64_t>(0, gap.start + (test.opcode == Opcode::kLessEqual ? 1 : 0)), -gap.step);
}

}  // namespace

std::optional<TripCount> CountTrips(const Loop& loop) {
  const ir::Computation& condition = loop.condition();
  if (AnyInstruction(condition, [](const Instruction& x) { return x.opcode == Opcode::kCheck; }))
    return std::nullopt;
  TripCount trips = {.most = kLargest + 1, .is_exact = true};
  for (size_t i = 0; i < loop.state_size(); ++i) trips.counters.push_back(CounterAt(loop, i));
  const std::vector<const Instruction*> tests = TestsOf(condition);
  const Progressions at_first = ProgressionsIn(condition, trips.counters, 0);
  for (const Instruction* test : tests)
    trips.most = std::min(trips.most, FirstFailure(*test, at_first).value_or(trips.most));
  if (trips.most > kLargest) return std::nullopt;

  // That count stands only if nothing wraps on the way to it.
  const Progressions throughout = ProgressionsIn(condition, trips.counters, trips.most);
  bool is_reached = false;
  for (const Instruction* test : tests) {
    const std::optional<int64_t> failure = FirstFailure(*test, throughout);
    trips.is_exact = trips.is_exact && failure;
    is_reached = is_reached || failure == trips.most;
  }
  if (!is_reached) return std::nullopt;
  for (std::optional<Progression>& counter : trips.counters) counter = IfWithinRange(counter, trips.most);
  trips.values = ProgressionsIn(loop.body(), trips.counters, std::max<int64_t>(trips.most - 1, 0));
  return trips;
}

}  // namespace millrace::passes
