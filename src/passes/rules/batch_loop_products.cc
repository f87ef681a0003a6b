#include <algorithm>

#include "passes/rules.h"
#include "passes/trip_count.h"

// A recurrent cell multiplies one row of its input by the same weights in every iteration. One product of all
// the rows reads those weights once, fills the kernel's tiles and can use every thread, and it leaves the
// cache to the recurrent weights.

namespace millrace::passes {
namespace {

// 64 MB of floats. The rows of a longer sequence are not all kept at once.
constexpr int64_t kMostStackedElements = int64_t{1} << 24;

// Finds the values of a body that can be computed for all iterations at once, along a new first axis.
class Stacker {
 public:
  Stacker(const Loop& loop, const TripCount& trips)
      : body_(loop.body()), trips_(trips), is_invariant_(loop.FindInvariants()), kinds_(body_.size()) {
    for (const auto& x : body_.instructions()) kinds_[x->id] = Classify(*x);
  }

  bool IsStackable(const Instruction* x) const { return kinds_[x->id] != Kind::kOther; }
  bool HoldsProduct(const Instruction& x) const { return kinds_[x.id] == Kind::kProduct; }
  bool IsProductByInvariant(const Instruction& x) const {
    return x.opcode == Opcode::kDot && x.type.rank() == 2 && is_invariant_[x.operands[1]->id] && Fits(x);
  }

  // By id. What nothing reads is dead code, and goes with the rest of it.
  Values StackAll(Copier outward) const {
    Values stacks(body_.size());
    for (const auto& x : body_.instructions()) {
      if (IsStackable(x.get())) stacks[x->id] = Stack(*x, stacks, outward);
    }
    return stacks;
  }

 private:
  enum class Kind : uint8_t { kOther, kRow, kProduct };

  bool Fits(const Instruction& x) const { return x.type.size() <= kMostStackedElements / trips_.most; }

  // The one axis along which a dynamic slice moves, by one row in each iteration and within bounds.
  std::optional<int> WalkedAxis(const Instruction& x) const {
    std::optional<int> walked;
    for (int axis = 0; axis < x.type.rank(); ++axis) {
      const int64_t extent = x.operand_type(0).dims[axis];
      if (x.type.dims[axis] == extent) continue;
      const std::optional<Progression>& start = trips_.values[x.operands[1 + axis]->id];
      if (walked || !start || std::abs(start->step) != 1 || x.type.dims[axis] != 1) return std::nullopt;
      const int64_t last = start->At(trips_.most - 1);
      if (std::min(start->start, last) < 0 || std::max(start->start, last) >= extent) return std::nullopt;
      walked = axis;
    }
    return walked;
  }

  Kind Classify(const Instruction& x) const {
    if (!Fits(x)) return Kind::kOther;
    if (x.opcode == Opcode::kDynamicSlice) {
      return is_invariant_[x.operands[0]->id] && WalkedAxis(x) ? Kind::kRow : Kind::kOther;
    }
    if (IsProductByInvariant(x)) return IsStackable(x.operands[0]) ? Kind::kProduct : Kind::kOther;
    if (!ir::IsElementwise(x.opcode) && x.opcode != Opcode::kReshape && x.opcode != Opcode::kConcatenate)
      return Kind::kOther;
    Kind kind = Kind::kOther;
    for (const Instruction* operand : x.operands) {
      if (!IsStackable(operand) && !is_invariant_[operand->id]) return Kind::kOther;
      kind = std::max(kind, kinds_[operand->id]);
    }
    return kind;
  }

  Value StackRows(const Instruction& x, Value source) const {
    const int axis = *WalkedAxis(x);
    const Progression start = *trips_.values[x.operands[1 + axis]->id];
    const Value rows = SliceAxis(source, axis, std::min(start.start, start.At(trips_.most - 1)), trips_.most);
    return Reshape(MoveAxis(start.step < 0 ? Reverse(rows, {axis}) : rows, axis, 0),
                   Dims{trips_.most} + x.type.dims);
  }

  Value Stack(const Instruction& x, const Values& stacks, Copier& outward) const {
    if (x.opcode == Opcode::kDynamicSlice) return StackRows(x, outward.Copy(x.operands[0]));
    if (x.opcode == Opcode::kDot) return MatMul(stacks[x.operands[0]->id], outward.Copy(x.operands[1]));
    Values operands;
    for (const Instruction* operand : x.operands) {
      operands.push_back(IsStackable(operand)
                             ? stacks[operand->id]
                             : BroadcastTo(outward.Copy(operand), Dims{trips_.most} + operand->type.dims));
    }
    if (x.opcode == Opcode::kReshape) return Reshape(operands[0], Dims{trips_.most} + x.type.dims);
    return x.opcode == Opcode::kConcatenate ? Concat(operands, x.axis() + 1)
                                            : operands[0].builder().Copy(x, operands);
  }

  const ir::Computation& body_;
  const TripCount& trips_;
  const std::vector<bool> is_invariant_;
  std::vector<Kind> kinds_;
};

// For concatenate(input, state) times weights, as in older cells: how many parts lie before the border
// between those that can be stacked and those that cannot. Otherwise 0.
size_t PartsBeforeBorder(const Instruction& x, const Stacker& stacker) {
  if (!stacker.IsProductByInvariant(x) || stacker.IsStackable(&x)) return 0;
  const Instruction& left = *x.operands[0];
  if (left.opcode != Opcode::kConcatenate || left.axis() != 1) return 0;
  const auto* border = std::adjacent_find(
      left.operands.begin(), left.operands.end(),
      [&](const auto* a, const auto* b) { return stacker.IsStackable(a) != stacker.IsStackable(b); });
  return border == left.operands.end() ? 0 : border - left.operands.begin() + 1;
}

// The same terms in two groups. Not for 16-bit floats, which would be rounded once more.
Value SplitProduct(const Instruction& x, const CalleeCopy& copy, const Stacker& stacker) {
  const Values parts = OperandsOf(copy[x.operands[0]]);
  const auto border = parts.begin() + static_cast<ptrdiff_t>(PartsBeforeBorder(x, stacker));
  const Value first = ir::Concat({parts.begin(), border}, 1);
  const Value second = ir::Concat({border, parts.end()}, 1);
  const Value weights = copy[x.operands[1]];
  const Value sum = MatMul(first, SliceAxis(weights, 0, 0, first.dim(1)));
  return sum + MatMul(second, SliceAxis(weights, 0, first.dim(1), second.dim(1)));
}

}  // namespace

Replacement BatchLoopProducts(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kWhile)) return {};
  const Loop loop(x);
  const std::optional<TripCount> trips = CountTrips(loop);
  if (!trips || !trips->is_exact || trips->most < 2) return {};
  const auto counter = std::find_if(trips->counters.begin(), trips->counters.end(),
                                    [](const auto& value) { return value && std::abs(value->step) == 1; });
  if (counter == trips->counters.end()) return {};

  const Stacker stacker(loop, *trips);
  const auto can_split = [&](const Instruction& y) {
    return !kHalves.Has(y.type.dtype) && PartsBeforeBorder(y, stacker) > 0;
  };
  if (!FindOutermost(loop.body(), can_split).empty()) {
    return loop.WithBody({}, [&](const Instruction& y, const CalleeCopy& copy) {
      return can_split(y) ? SplitProduct(y, copy, stacker) : Value();
    });
  }

  const std::vector<const Instruction*> products =
      FindOutermost(loop.body(), [&](const Instruction& y) { return stacker.HoldsProduct(y); });
  if (products.empty()) return {};
  const Values stacks = stacker.StackAll(loop.OutwardCopier());
  return loop.WithHoisted(
      products, [&](const Instruction* y) { return stacks[y->id]; },
      [&](Value stack, const CalleeCopy& copy) {
        const Value now = Reshape(copy.parameters[counter - trips->counters.begin()], {});
        return Gather(stack, (*counter)->step > 0 ? now - (*counter)->start : (*counter)->start - now);
      });
}

}  // namespace millrace::passes
