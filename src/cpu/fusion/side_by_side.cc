#include "cpu/fusion/side_by_side.h"

#include <algorithm>
#include <unordered_set>

#include "cpu/linear/product_schedule.h"
#include "cpu/plan/replicas.h"
#include "cpu/target.h"
#include "passes/trip_count.h"

namespace millrace::cpu {
namespace {

using ir::Instruction;
using ir::Opcode;
using passes::RowAxis;
using passes::RowSplit;

// Ten microseconds of one core: below this, handing over a piece costs what it saves.
constexpr int64_t kLeastFlops = int64_t{1} << 20;
// Products of this size hide the meetings between them, and sharing those out evens the threads' speeds.
constexpr int64_t kMostMeanFlops = int64_t{1} << 24;
// With this many rows, using a block of weights takes longer than fetching it from L3.
constexpr int64_t kLeastStreamingRows = 8;

struct Products {
  explicit Products(const ir::Computation& computation) {
    for (const auto& x : computation.instructions()) {
      if (x->opcode != Opcode::kDot || x->type.size() == 0) continue;
      if (count++ == 0) first = x.get();
      flops += static_cast<double>(Flops(*x));
      weight_bytes +=
          static_cast<double>(x->operand_type(1).size()) * static_cast<double>(ElementSize(x->type.dtype));
    }
  }

  // The rest of L2 is for the values.
  bool StayCached() const { return weight_bytes <= 0.75 * static_cast<double>(Caches().level2); }

  const Instruction* first = nullptr;
  int64_t count = 0;
  double flops = 0;
  double weight_bytes = 0;
};

// Whether each product adds its terms in the same order for `count` rows as for all of them.
bool KeepsBits(const ir::Computation& computation, const RowSplit& split, int64_t count) {
  const Accesses accesses(computation, {});
  const auto keeps_bits = [&](const auto& x) {
    const RowAxis place = split[x.get()];
    if (x->opcode != Opcode::kDot || !place.has_rows()) return true;
    const Access& right = accesses[x->operands[1]];
    const int64_t rows = x->type.dims[x->type.rank() - 2];
    const bool splits_matrices = place.axis < x->type.rank() - 2 && right.layout.strides[place.axis] != 0;
    if (!splits_matrices && right.source->opcode != Opcode::kConstant) return false;
    const int64_t least_rows = place.axis == x->type.rank() - 2 ? rows / split.rows() * count : rows;
    return SumsInOneOrder(least_rows, x->operand_type(0).dims.back(), ElementSize(x->type.dtype));
  };
  return std::all_of(computation.instructions().begin(), computation.instructions().end(), keeps_bits);
}

std::optional<BatchPieces> FindPieces(const ir::Computation& computation, int64_t rows,
                                      std::span<const RowAxis> results, int workers) {
  std::vector<const ir::Computation*> parts = {&computation};
  for (const auto& x : computation.instructions()) {
    if (x->opcode == Opcode::kWhile) parts.push_back(x->attributes.callees[1].get());
  }
  // A single row would be fused in other ways, which round differently.
  int64_t least_rows = 2;
  for (const ir::Computation* part : std::span(parts).subspan(parts.size() > 1 ? 1 : 0)) {
    if (!Products(*part).StayCached()) least_rows = kLeastStreamingRows;
  }
  const int64_t count = std::min<int64_t>(workers, rows / least_rows);
  if (count < 2 || 2 * count < workers) return std::nullopt;

  std::optional<RowSplit> split = RowSplit::Find(computation, rows, results);
  if (!split) return std::nullopt;
  const auto is_one_batch = [&](const Instruction* x) {
    const RowAxis place = (*split)[x];
    return !place.has_rows() || (x->type.dims[place.axis] == rows && (parts.size() > 1 || place.axis == 0));
  };
  const auto keeps_bits = [&](const ir::Computation* part) { return KeepsBits(*part, *split, rows / count); };
  if (!std::all_of(computation.parameters().begin(), computation.parameters().end(), is_one_batch) ||
      !std::all_of(parts.begin(), parts.end(), keeps_bits)) {
    return std::nullopt;
  }
  return BatchPieces{std::move(*split), count};
}

// 0 if they cannot be counted.
int64_t MostIterations(const Instruction& loop) {
  const std::optional<passes::TripCount> trips = passes::CountTrips(passes::Loop({nullptr, &loop}));
  return trips ? trips->most : 0;
}

double LoopFlops(const Instruction& loop) {
  return static_cast<double>(MostIterations(loop)) * Products(*loop.attributes.callees[1]).flops;
}

bool MakeAPair(const Instruction& a, const Instruction& b, int workers) {
  for (const Instruction* loop : {&a, &b}) {
    if (!IsRecurrentCell(*loop)) return false;
    // More workers than two would share a large cell better.
    if (workers > 2 && !Products(*loop->attributes.callees[1]).StayCached()) return false;
  }
  const double first = LoopFlops(a);
  const double second = LoopFlops(b);
  return std::min(first, second) >= std::max<double>(kLeastFlops, 0.6 * std::max(first, second));
}

template <typename Visit>
void ForEachInstruction(const Group& group, const Visit& visit) {
  if (group.product) std::for_each(group.product->chain.begin(), group.product->chain.end(), visit);
  for (const Group::Member& member : group.members) visit(member.instruction);
  if (group.gather != nullptr) visit(group.gather);
  visit(group.root);
}

// Reorders the groups so that the first runs just before the last, and what needs the first after both.
// Returns where the first then is, or does nothing if the last needs it too.
std::optional<size_t> BringTogether(const Accesses& accesses, std::span<Group> groups) {
  std::unordered_set<const Instruction*> waiting = {groups[0].root};
  std::vector<size_t> before;
  std::vector<size_t> after;
  for (size_t i = 1; i < groups.size(); ++i) {
    bool waits = false;
    ForEachInstruction(groups[i], [&](const Instruction* x) {
      for (const Instruction* operand : x->operands) waits |= waiting.contains(accesses[operand].source);
    });
    if (waits && (i + 1 == groups.size() || HasEffects(*groups[i].root))) return std::nullopt;
    if (waits) ForEachInstruction(groups[i], [&](const Instruction* x) { waiting.insert(x); });
    (waits ? after : before).push_back(i);
  }
  const size_t position = before.size() - 1;
  std::vector<size_t> order = std::move(before);
  order.insert(order.end() - 1, 0);
  order.insert(order.end(), after.begin(), after.end());
  std::vector<Group> moved;
  for (size_t i = 0; i < order.size(); ++i) {
    moved.push_back(std::move(groups[order[i]]));
    moved.back().feeds_next &= i + 1 < order.size() && order[i + 1] == order[i] + 1;
  }
  std::move(moved.begin(), moved.end(), groups.begin());
  return position;
}

}  // namespace

bool IsRecurrentCell(const Instruction& loop) {
  if (loop.opcode != Opcode::kWhile) return false;
  const ir::Computation& body = *loop.attributes.callees[1];
  return !body.results().empty() && Products(body).count > 0 && !HasEffects(loop);
}

ir::ComputationPtr LoopAlone(const Instruction& loop) {
  ir::Builder builder;
  builder.set_origin(loop.origin);
  ir::Values parameters;
  for (const Instruction* operand : loop.operands) parameters.push_back(builder.Parameter(operand->type));
  return builder.Finish(builder.While(loop.attributes.callees[0], loop.attributes.callees[1], parameters));
}

std::optional<BatchPieces> FindBatchPieces(const ir::Computation& computation, int workers) {
  if (workers == 1 || computation.results().empty()) return std::nullopt;
  const Products products(computation);
  const bool is_many_small_steps = products.count > 1 && products.flops >= kLeastFlops &&
                                   products.flops <= static_cast<double>(products.count * kMostMeanFlops);
  const auto is_long_loop = [&](const auto& x) {
    return IsRecurrentCell(*x) && LoopFlops(*x) >= kLeastFlops;
  };
  if (!is_many_small_steps &&
      std::none_of(computation.instructions().begin(), computation.instructions().end(), is_long_loop)) {
    return std::nullopt;
  }
  const Dims& first = computation.results()[0]->type.dims;
  for (const Instruction* result : computation.results()) {
    if (result->type.rank() == 0 || result->type.dims[0] != first[0]) return std::nullopt;
  }
  return FindPieces(computation, first[0], std::vector(computation.results().size(), RowAxis{0}), workers);
}

// A cell's state is a matrix with a row for each sequence, and what it collects is a stack of those.
std::optional<BatchPieces> FindLoopPieces(const ir::Computation& loop, int workers) {
  const Products products(*loop.results()[0]->operands[0]->attributes.callees[1]);
  // The count of iterations is not known here, so each must be worth a microsecond or so.
  if (16 * products.flops < kLeastFlops) return std::nullopt;
  const int64_t rows = products.first->type.dims[0];
  std::vector<RowAxis> results;
  for (const Instruction* result : loop.results()) {
    const int axis = result->type.rank() - 2;
    results.push_back({axis >= 0 && result->type.dims[axis] == rows ? axis : -1});
  }
  return FindPieces(loop, rows, results, workers);
}

bool IsWorthSharing(const Instruction& x) {
  // Half of this is a third of a microsecond of L2, which is about what the message costs.
  constexpr int64_t kLeastWeights = 16384;
  // Each of four replicas gets a panel at least.
  constexpr int64_t kLeastColumns = 256;
  return x.opcode == Opcode::kDot && x.operands[1]->is_constant && x.type.dims.back() >= kLeastColumns &&
         x.operand_type(1).size() >= kLeastWeights;
}

std::optional<LoopReplicas> FindReplicas(const Instruction& loop, int workers) {
  // Threads would share out a larger value, where replicas each compute it all.
  constexpr int64_t kMostElements = 8192;
  // The log holds every product of the loop.
  constexpr double kMostLoggedElements = 1 << 22;
  const ir::Computation& body = *loop.attributes.callees[1];
  const Accesses accesses(body, {});
  double shared_flops = 0;
  double shared_elements = 0;
  for (const auto& x : body.instructions()) {
    const bool computes = accesses[x.get()].source == x.get() && !x->operands.empty() &&
                          x->opcode != Opcode::kDynamicUpdateSlice;
    const bool is_heavy = x->opcode == Opcode::kConvolution || !x->attributes.callees.empty();
    if (is_heavy || (computes && x->type.size() > kMostElements)) return std::nullopt;
    if (!IsWorthSharing(*x) || x->type.size() == 0) continue;
    shared_flops += static_cast<double>(Flops(*x));
    shared_elements += static_cast<double>(x->type.size());
  }
  const Products products(body);
  const int count = std::min(workers, Replica::kMostReplicas);
  const auto iterations = static_cast<double>(MostIterations(loop));
  // Weights that stream from memory hide the meetings, and are better shared among all threads.
  if (shared_flops < 0.75 * products.flops || shared_flops * iterations < kLeastFlops ||
      shared_elements * iterations > kMostLoggedElements ||
      products.weight_bytes > static_cast<double>(2 * count * Caches().level2)) {
    return std::nullopt;
  }
  return LoopReplicas{count, static_cast<int64_t>(iterations)};
}

void PairLoops(const Accesses& accesses, int workers, std::vector<Group>& groups) {
  std::optional<size_t> previous;
  for (size_t i = 0; i < groups.size() && workers > 1; ++i) {
    if (groups[i].root->opcode != Opcode::kWhile) continue;
    const std::optional<size_t> first = std::exchange(previous, i);
    if (!first || !MakeAPair(*groups[*first].root, *groups[i].root, workers)) continue;
    const std::span<Group> between = std::span(groups).subspan(*first, i + 1 - *first);
    if (const std::optional<size_t> position = BringTogether(accesses, between)) {
      between[*position].runs_beside_next = true;
      previous.reset();
    }
  }
}

}  // namespace millrace::cpu
