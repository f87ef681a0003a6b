#include "debug/alarms.h"

#include <algorithm>

#include "ir/builder.h"

namespace millrace::debug {
namespace {

using ir::Instruction;
using ir::Opcode;
using ir::Value;

// Which of the bad elements of a value are sure to get through.
enum class Reach : uint8_t { kNothing, kNans, kAll };

// Whether each element along an axis of that extent is in some window.
bool Covers(const ir::WindowDim& window, int64_t extent) {
  const int64_t last = (window.OutputSize(extent) - 1) * window.stride + window.size - window.pad_low;
  return window.base_dilation == 1 && window.window_dilation == 1 && window.stride <= window.size &&
         window.pad_low >= 0 && last >= extent;
}

bool CoversOperand(const Instruction& x, size_t first_axis) {
  for (size_t i = 0; i < x.attributes.window.size(); ++i) {
    if (!Covers(x.attributes.window[i], x.operand_type(0).dims[first_axis + i])) return false;
  }
  return true;
}

Reach Through(ir::Combiner combiner) {
  return combiner == ir::Combiner::kAdd || combiner == ir::Combiner::kMultiply ? Reach::kAll : Reach::kNans;
}

// What gets from that operand to the instruction's value.
Reach Through(const Instruction& x, size_t operand) {
  if (!IsFloat(x.type.dtype) || x.type.size() == 0) return Reach::kNothing;
  const auto all_if = [](bool holds) { return holds ? Reach::kAll : Reach::kNothing; };
  const auto only_adds = [](const ir::WindowDim& axis) { return axis.pad_low >= 0 && axis.pad_high >= 0; };
  switch (x.opcode) {
    case Opcode::kAbs:
    case Opcode::kNegate:
    case Opcode::kSqrt:
    case Opcode::kLog:
    case Opcode::kAdd:
    case Opcode::kSubtract:
    case Opcode::kMultiply:
    case Opcode::kBroadcast:
    case Opcode::kReshape:
    case Opcode::kTranspose:
    case Opcode::kReverse:
    case Opcode::kConcatenate:
    case Opcode::kDot: return all_if(IsFloat(x.operand_type(operand).dtype));
    case Opcode::kConvert: return all_if(IsFloat(x.operand_type(0).dtype));
    case Opcode::kDivide: return operand == 0 ? Reach::kAll : Reach::kNans;
    case Opcode::kMaximum:
    case Opcode::kMinimum:
    case Opcode::kRsqrt:
    case Opcode::kExp:
    case Opcode::kExpm1:
    case Opcode::kLog1p:
    case Opcode::kLogistic:
    case Opcode::kTanh:
    case Opcode::kErf:
    case Opcode::kErfc: return Reach::kNans;
    case Opcode::kReduce:
    case Opcode::kScan: return Through(x.attributes.combiner);
    case Opcode::kReduceWindow: return CoversOperand(x, 0) ? Through(x.attributes.combiner) : Reach::kNothing;
    case Opcode::kConvolution: return all_if(operand == 0 && CoversOperand(x, 1));
    case Opcode::kPad: return all_if(operand == 0 && std::ranges::all_of(x.attributes.window, only_adds));
    case Opcode::kDynamicUpdateSlice: return all_if(operand == 1);
    default: return Reach::kNothing;
  }
}

// Whether it can hold bad elements that no earlier value had, or is the first to compute with some.
bool IsSuspect(const Instruction& x) {
  switch (x.opcode) {
    case Opcode::kParameter:
    case Opcode::kConstant:
    case Opcode::kBroadcast:
    case Opcode::kReshape:
    case Opcode::kTranspose:
    case Opcode::kGetTupleElement:
    // Testing a whole list in each iteration that adds an item would take quadratic time.
    case Opcode::kDynamicUpdateSlice: return false;
    default: return kInexact.Has(x.type.dtype);
  }
}

class AlarmFitter {
 public:
  AlarmFitter(const ir::Computation& computation, FunctionRef<bool(const ir::OriginPtr&)> may_be_infinite,
              bool is_callee)
      : computation_(computation), may_be_infinite_(may_be_infinite), notes_(computation.size()) {
    for (const Instruction* result : computation.results()) {
      notes_[result->id].is_shared = true;
      notes_[result->id].is_result = !is_callee && !result->operands.empty();
    }
    for (size_t id = computation.size(); id-- > 0;) Plan(computation[id]);
  }

  ir::ComputationPtr Fit() {
    for (const auto& x : computation_.instructions()) {
      const Notes& notes = notes_[x->id];
      builder_.set_origin(x->origin);
      Value value = Copy(*x);
      if (notes.test != Reach::kNothing) Test(value, notes.test);
      // Subtracting a positive zero changes no bit of a finite number.
      if (notes.spoils) value = value - (value - value);
      copies_.push_back(value);
    }
    return builder_.Finish(CopiesOf(computation_.results()));
  }

 private:
  struct Notes {
    // Whether another node, or the caller, gets it or a view of it.
    bool is_shared = false;
    bool is_result = false;
    // What is sure to get from it to some test.
    Reach reach = Reach::kNothing;
    Reach test = Reach::kNothing;
    bool spoils = false;
  };

  // Its users have been planned.
  void Plan(const Instruction& x) {
    Notes& notes = notes_[x.id];
    const bool is_suspect = IsSuspect(x);
    if ((notes.is_shared && is_suspect) || (notes.is_result && kInexact.Has(x.type.dtype))) {
      const Reach wanted = may_be_infinite_(x.origin) ? Reach::kNans : Reach::kAll;
      if (notes.reach == Reach::kNothing) notes.test = wanted;
      notes.spoils = notes.reach == Reach::kNans && wanted == Reach::kAll;
      notes.reach = std::max(notes.reach, wanted);
    }
    for (size_t i = 0; i < x.operands.size(); ++i) {
      Notes& source = notes_[x.operands[i]->id];
      source.is_shared |= x.operands[i]->origin != x.origin || (notes.is_shared && !is_suspect);
      source.reach = std::max(source.reach, std::min(notes.reach, Through(x, i)));
    }
  }

  ir::Values CopiesOf(std::span<const Instruction* const> originals) const {
    ir::Values values;
    for (const Instruction* original : originals) values.push_back(copies_[original->id]);
    return values;
  }

  Value Copy(Instruction x) {
    for (ir::ComputationPtr& callee : x.attributes.callees)
      callee = AlarmFitter(*callee, may_be_infinite_, true).Fit();
    return builder_.Copy(x, CopiesOf(x.operands));
  }

  // A sum of zeros is the cheapest reduction, and is NaN if any of them is.
  static void Test(Value value, Reach wanted) {
    if (IsComplex(value.dtype())) {
      Test(Real(value), wanted);
      return Test(Imag(value), wanted);
    }
    const Value probe = wanted == Reach::kAll ? value - value : Abs(value);
    const Value sum = ReduceAll(probe, ir::Combiner::kAdd);
    Check(Equal(sum, sum), Code::kInvalidArgument, "a value is not finite");
  }

  const ir::Computation& computation_;
  FunctionRef<bool(const ir::OriginPtr&)> may_be_infinite_;
  std::vector<Notes> notes_;
  ir::Builder builder_;
  ir::Values copies_;
};

}  // namespace

ir::ComputationPtr AddAlarms(const ir::Computation& computation,
                             FunctionRef<bool(const ir::OriginPtr&)> may_be_infinite) {
  return AlarmFitter(computation, may_be_infinite, false).Fit();
}

}  // namespace millrace::debug
