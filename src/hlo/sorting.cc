#include "hlo/formulas.h"
#include "hlo/operations.h"
#include "hlo/scalar_function.h"
#include "passes/subexpressions.h"

namespace millrace::hlo {
namespace {

using ir::Instruction;
using ir::Opcode;

// Finds the keys of a comparator that is lexicographic on keys which it computes from each side alone:
//   key(a) < key(b) || (key(a) == key(b) && ...)
class KeyFinder {
 public:
  struct Key {
    const Instruction* value;
    bool is_ascending;
  };

  explicit KeyFinder(const ir::Computation& comparator) : comparator_(comparator) {}

  // The most significant first, or none if the comparator has another form.
  std::vector<Key> Find() {
    // Numbering takes quadratic time. A key costs about 20 instructions.
    constexpr size_t kMostInstructions = 2048;
    if (comparator_.size() > kMostInstructions) return {};
    for (const auto& x : comparator_.instructions()) Number(*x);
    std::vector<Key> keys;
    for (const Instruction* rest = comparator_.results()[0];;) {
      const bool has_more = rest->opcode == Opcode::kOr;
      const Instruction& less = has_more ? *rest->operands[0] : *rest;
      if (!ComparesKeys(less, Opcode::kLess)) return {};
      keys.push_back({less.operands[0], NotesOf(less, 0).sides == kLeft});
      if (!has_more) return keys;
      const Instruction& tie = *rest->operands[1];
      if (tie.opcode != Opcode::kAnd || !ComparesKeys(*tie.operands[0], Opcode::kEqual) ||
          NotesOf(*tie.operands[0], 0).number != NotesOf(less, 0).number) {
        return {};
      }
      rest = tie.operands[1];
    }
  }

 private:
  static constexpr int kLeft = 1;
  static constexpr int kRight = 2;

  struct Notes {
    // Shared by the instructions that would be equal if the two sides were.
    int number;
    // The sides that it depends on.
    int sides;
  };

  const Notes& NotesOf(const Instruction& x, size_t operand) const { return notes_[x.operands[operand]->id]; }

  bool AreAlike(const Instruction& a, const Instruction& b) const {
    if (a.opcode != b.opcode) return false;
    if (a.opcode == Opcode::kParameter) return a.attributes.number / 2 == b.attributes.number / 2;
    const auto same = [&](const auto* x, const auto* y) {
      return notes_[x->id].number == notes_[y->id].number;
    };
    return std::equal(a.operands.begin(), a.operands.end(), b.operands.begin(), b.operands.end(), same) &&
           passes::SameOperation(a, b);
  }

  void Number(const Instruction& x) {
    Notes notes = {0, x.opcode != Opcode::kParameter ? 0 : x.attributes.number % 2 == 0 ? kLeft : kRight};
    for (const Instruction* operand : x.operands) notes.sides |= notes_[operand->id].sides;
    while (notes.number < x.id && !AreAlike(x, comparator_[notes.number])) ++notes.number;
    notes_.push_back(notes);
  }

  bool ComparesKeys(const Instruction& x, Opcode opcode) const {
    return x.opcode == opcode && NotesOf(x, 0).number == NotesOf(x, 1).number &&
           NotesOf(x, 0).sides * NotesOf(x, 1).sides == kLeft * kRight;
  }

  const ir::Computation& comparator_;
  // By id.
  std::vector<Notes> notes_;
};

Values Interleave(const Values& left, const Values& right) {
  Values both;
  for (size_t i = 0; i < left.size(); ++i) both.insert(both.end(), {left[i], right[i]});
  return both;
}

// The indices of the first k along the last axis.
Value FirstBy(Value key, bool is_ascending, int64_t k) {
  if (key.dtype() == DType::kBool) key = Cast(key, DType::kU8);
  if (is_ascending) key = IsFloat(key.dtype()) ? -key : ~key;
  return ir::TopK(key, k);
}

// One stable pass for each key, the least significant first.
Values SortByKeys(Values arrays, const std::vector<KeyFinder::Key>& keys, const Function& comparator) {
  const Values values = TraceElementwise(comparator, Interleave(arrays, arrays));
  Value order;
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const Value value = values[key->value->id];
    const Value pass = FirstBy(order ? TakeFromRows(value, order) : value, key->is_ascending, value.dim(-1));
    order = order ? TakeFromRows(order, pass) : pass;
  }
  for (Value& array : arrays) array = TakeFromRows(array, order);
  return arrays;
}

// Puts each element in order with the one whose position differs by `mask`. The last array holds the first
// positions, which settle ties.
void CompareAndSwap(Values& arrays, int64_t mask, const Function& comparator) {
  const Value own = arrays[0].builder().Iota(DType::kI64, {arrays[0].dim(-1)});
  const Value other = Select((own ^ mask) < own.size(), own ^ mask, own);
  Values low;
  Values high;
  for (const Value array : arrays) {
    low.push_back(ir::Gather(array, Minimum(own, other), -1));
    high.push_back(ir::Gather(array, Maximum(own, other), -1));
  }
  const auto less = [&](const Values& a, const Values& b) {
    return ApplyElementwise(comparator, Interleave({a.begin(), a.end() - 1}, b))[0];
  };
  const Value swaps = less(high, low) | (~less(low, high) & (high.back() < low.back()));
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = Select(swaps ^ (other < own), high[i], low[i]);
}

// A bitonic network in which every comparison ascends, so that the length need not be a power of two.
Values SortByNetwork(Values arrays, const Function& comparator) {
  const int64_t length = arrays[0].dim(-1);
  arrays.push_back(arrays[0].builder().Iota(DType::kI64, arrays[0].dims(), -1));
  for (int64_t run = 1; run < length; run *= 2) {
    CompareAndSwap(arrays, 2 * run - 1, comparator);
    for (int64_t gap = run / 2; gap > 0; gap /= 2) CompareAndSwap(arrays, gap, comparator);
  }
  arrays.pop_back();
  return arrays;
}

}  // namespace

Values Sort(Values arrays, int axis, const Function& comparator) {
  Require(comparator.result == Shape(ir::Type{DType::kBool, {}}), "a comparator must give pred[], not {}",
          comparator.result);
  for (Value& array : arrays) array = MoveAxis(array, axis, -1);
  Require(!arrays.empty(), "there is nothing to sort");
  const std::vector<KeyFinder::Key> keys = KeyFinder(*comparator.computation).Find();
  arrays = keys.empty() ? SortByNetwork(arrays, comparator) : SortByKeys(arrays, keys, comparator);
  for (Value& array : arrays) array = MoveAxis(array, -1, axis);
  return arrays;
}

Values TopK(Value x, int64_t k, bool largest) {
  const Value order = FirstBy(TotalOrderKey(x), !largest, k);
  return {TakeFromRows(x, order), order};
}

}  // namespace millrace::hlo
