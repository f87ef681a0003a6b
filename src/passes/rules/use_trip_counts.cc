#include <algorithm>

#include "passes/rules.h"
#include "passes/trip_count.h"

namespace millrace::passes {
namespace {

// A bounds check reads its index as unsigned, so that one comparison does for both ends.
bool IsAlwaysInBounds(const Instruction& x, const TripCount& trips) {
  if (x.opcode != Opcode::kLess || x.operands[0]->opcode != Opcode::kBitcast ||
      !kUnsigned.Has(x.operand_type(0).dtype))
    return false;
  const std::optional<Progression>& index = trips.values[x.operands[0]->operands[0]->id];
  const std::optional<double> limit = SplatOf(*x.operands[1]);
  if (!index || !limit) return false;
  const int64_t last = index->At(trips.most - 1);
  return std::min(index->start, last) >= 0 && static_cast<double>(std::max(index->start, last)) < *limit;
}

// The outcome of a comparison, or whether a maximum or minimum is its first operand, if that is the same in
// every iteration. A progression has its extremes at the ends.
std::optional<bool> Verdict(const Instruction& x, const TripCount& trips) {
  if (!ir::IsBinary(x.opcode)) return std::nullopt;
  if (IsAlwaysInBounds(x, trips)) return true;
  const std::optional<Progression>& a = trips.values[x.operands[0]->id];
  const std::optional<Progression>& b = trips.values[x.operands[1]->id];
  if (!a || !b) return std::nullopt;
  const int64_t least = std::min(a->start - b->start, a->At(trips.most - 1) - b->At(trips.most - 1));
  const int64_t most = std::max(a->start - b->start, a->At(trips.most - 1) - b->At(trips.most - 1));
  const auto decided = [](bool always, bool never) {
    return always || never ? std::optional(always) : std::nullopt;
  };
  const bool are_equal = least == 0 && most == 0;
  const bool are_apart = least > 0 || most < 0;
  switch (x.opcode) {
    case Opcode::kEqual: return decided(are_equal, are_apart);
    case Opcode::kNotEqual: return decided(are_apart, are_equal);
    case Opcode::kLess: return decided(most < 0, least >= 0);
    case Opcode::kLessEqual: return decided(most <= 0, least > 0);
    case Opcode::kMaximum: return decided(least >= 0, most <= 0);
    case Opcode::kMinimum: return decided(most <= 0, least >= 0);
    default: return std::nullopt;
  }
}

// The first counter that always equals the one at `position`. TensorFlow gives most loops two.
size_t FirstTwin(const Loop& loop, const TripCount& trips, size_t position) {
  for (size_t i = 0; position < trips.counters.size() && trips.counters[position] && i < position; ++i) {
    if (trips.counters[i] == trips.counters[position] &&
        loop.operand(i)->type == loop.operand(position)->type)
      return i;
  }
  return position;
}

// A condition of one comparison, for an exact count.
ir::ComputationPtr PlainCondition(const Loop& loop, const TripCount& trips) {
  const auto is_counter = [](const std::optional<Progression>& value) { return value.has_value(); };
  const auto counter = std::find_if(trips.counters.begin(), trips.counters.end(), is_counter);
  return BuildCallee(loop.operands(), [&](ir::Builder& /*builder*/, const Values& parameters) {
    const Value now = Reshape(parameters[counter - trips.counters.begin()], {});
    const int64_t end = (*counter)->At(trips.most);
    return Values{(*counter)->step > 0 ? now < end : now > end};
  });
}

bool HasPlainerCondition(const Loop& loop, const TripCount& trips) {
  return trips.is_exact && loop.condition().results()[0]->opcode == Opcode::kAnd;
}

bool HasGain(const Loop& loop, const TripCount& trips, const Surroundings& around) {
  for (size_t i = 0; i < loop.state_size(); ++i) {
    if (FirstTwin(loop, trips, i) != i || (trips.is_exact && trips.counters[i] && around.UsesElement(i)))
      return true;
  }
  const auto instructions = loop.body().instructions();
  return HasPlainerCondition(loop, trips) ||
         std::any_of(instructions.begin(), instructions.end(),
                     [&](const auto& x) { return Verdict(*x, trips).has_value(); });
}

}  // namespace

Replacement UseTripCounts(Value x, const Surroundings& around) {
  if (!Is(x, Opcode::kWhile)) return {};
  const Loop loop(x);
  const std::optional<TripCount> trips = CountTrips(loop);
  if (!trips) return {};
  const Values operands = loop.operands();
  if (trips->most == 0) return operands;
  if (trips->most == 1 && trips->is_exact) return x.builder().Inline(loop.body(), operands);
  if (!HasGain(loop, *trips, around)) return {};

  const auto merge_twins = [&](const Instruction& y, const CalleeCopy& copy) {
    return y.opcode == Opcode::kParameter ? copy.parameters[FirstTwin(loop, *trips, y.attributes.number)]
                                          : Value();
  };
  const auto settle = [&](const Instruction& y, const CalleeCopy& copy) {
    const std::optional<bool> verdict = Verdict(y, *trips);
    if (!verdict) return merge_twins(y, copy);
    return ir::IsCompare(y.opcode) ? copy.builder.Full(DType::kBool, y.type.dims, *verdict)
                                   : copy[y.operands[*verdict ? 0 : 1]];
  };
  const ir::ComputationPtr condition = HasPlainerCondition(loop, *trips)
                                           ? PlainCondition(loop, *trips)
                                           : EditCallee(loop.condition(), operands, merge_twins);
  Values results = x.builder().While(condition, EditCallee(loop.body(), operands, settle), operands);
  for (size_t i = 0; i < results.size() && trips->is_exact; ++i) {
    if (trips->counters[i]) results[i] = FullLike(results[i], trips->counters[i]->At(trips->most));
  }
  return results;
}

}  // namespace millrace::passes
