#include "gradients/symbolic/reverse_mode.h"

#include <unordered_map>

#include "hlo/formulas.h"

namespace millrace::gradients {
namespace {

using namespace ir;

Values Joined(Values first, std::span<const Value> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values OperandsOf(Value y) {
  Values operands;
  for (size_t i = 0; i < y->operands.size(); ++i) operands.push_back(y.operand(i));
  return operands;
}

// Runs the loop with a counter before its operands.
Value TripCount(Value loop) {
  const Values operands = Joined({loop.builder().Zeros(DType::kI64, {})}, OperandsOf(loop));
  const auto counted = [&](size_t callee) {
    Builder builder;
    Values parameters;
    for (const Value operand : operands) parameters.push_back(builder.Parameter(operand->type));
    const Values results =
        builder.Inline(*loop->attributes.callees[callee], std::span(parameters).subspan(1));
    return builder.Finish(callee == 0 ? results : Joined({parameters[0] + 1}, results));
  };
  return loop.builder().While(counted(0), counted(1), operands)[0];
}

// The trip count has no static bound, and so nothing can be stored: each step back runs the loop up to that
// step again. `seeds` has an entry for each carried value.
Values LoopGradients(Value loop, const Values& seeds) {
  const Computation& body = *loop->attributes.callees[1];
  const auto carried = std::ssize(seeds);
  const auto iterate = [&](const Values& operands) { return operands[0].builder().Inline(body, operands); };
  const Values operands = OperandsOf(loop);
  Values start;
  for (int i = 0; i < std::ssize(operands); ++i)
    start.push_back(i < carried && seeds[i] ? seeds[i] : ZerosLike(operands[i]));
  const Value steps = TripCount(loop);
  const auto step_back = [&](Value done, const Values& later, const Values& given) {
    const Values fixed(given.begin() + carried, given.end() - 1);
    const Values state =
        hlo::Repeat(given.back() - 1 - done, {given.begin(), given.begin() + carried}, fixed,
                    [&](Value, const Values& now, const Values& rest) { return iterate(Joined(now, rest)); });
    Values earlier = PullBack(Joined(state, fixed), {later.begin(), later.begin() + carried}, iterate);
    for (size_t i = carried; i < earlier.size(); ++i) {
      if (kInexact.Has(earlier[i].dtype())) earlier[i] = earlier[i] + later[i];
    }
    return earlier;
  };
  return hlo::Repeat(steps, start, Joined(operands, {&steps, 1}), step_back);
}

// Visits the instructions that follow the inputs, last first.
class Sweep {
 public:
  // The inputs are the instructions in [first, body).
  Sweep(Builder& builder, int first, int body)
      : builder_(builder), first_(first), body_(body), gradients_(builder.size() - first) {
    for (size_t id = first; id < builder.size(); ++id) {
      const Instruction& x = builder[id];
      const bool can_vary = kInexact.Has(x.type.dtype) || !x.attributes.callees.empty();
      const auto varies = [&](const Instruction* operand) { return Varies(operand); };
      varies_.push_back(x.id < body ||
                        (can_vary && std::any_of(x.operands.begin(), x.operands.end(), varies)));
    }
  }

  void Add(Value x, Value gradient) {
    if (!gradient || !Varies(x.get())) return;
    Invariant(gradient->type == x->type, "a gradient has the type of its value");
    Value& sum = gradients_[x->id - first_];
    sum = sum ? sum + gradient : gradient;
  }

  void Run() {
    for (int id = first_ + static_cast<int>(varies_.size()) - 1; id >= body_; --id)
      Visit({&builder_, &builder_[id]});
  }

  Value GradientOf(Value x) const { return Varies(x.get()) ? gradients_[x->id - first_] : Value(); }

 private:
  bool Varies(const Instruction* x) const { return x->id >= first_ && varies_[x->id - first_]; }

  void Visit(Value y) {
    if (const auto tuple = tuples_.find(y.get()); tuple != tuples_.end()) {
      if (y->opcode != Opcode::kWhile) FailWithoutGradient(y);
      const Values gradients = LoopGradients(y, tuple->second);
      for (size_t i = 0; i < gradients.size(); ++i) Add(y.operand(i), gradients[i]);
    }
    const Value dy = GradientOf(y);
    if (!dy) return;
    if (y->opcode == Opcode::kGetTupleElement) {
      Values& elements = tuples_[y->operands[0]];
      elements.resize(y->operands[0]->attributes.callees.back()->results().size());
      elements[y->attributes.number] = dy;
      return;
    }
    const auto rule = IsElementwise(y->opcode)       ? ElementwiseGradient
                      : y->opcode < Opcode::kScatter ? MovementGradient
                                                     : ReductionGradient;
    for (int i = 0; i < std::ssize(y->operands); ++i) {
      if (Varies(y->operands[i]) && y.operand(i).size() > 0 && y.size() > 0)
        Add(y.operand(i), rule(y, dy, i));
    }
  }

  Builder& builder_;
  int first_;
  int body_;
  std::vector<bool> varies_;
  Values gradients_;
  std::unordered_map<const Instruction*, Values> tuples_;
};

// An instruction of its own for the same value, so that two equal inputs keep their gradients apart.
Value Distinct(Value x) {
  return x.builder().Add({.opcode = Opcode::kBroadcast,
                          .type = x->type,
                          .operands = {x.get()},
                          .attributes = {.dimensions = AxisRange(0, x.rank())}});
}

}  // namespace

Values PullBack(const Values& inputs, const Values& seeds, FunctionRef<Values(const Values&)> function) {
  Builder& builder = inputs[0].builder();
  const auto first = static_cast<int>(builder.size());
  Values leaves;
  for (const Value x : inputs) leaves.push_back(kInexact.Has(x.dtype()) ? Distinct(x) : x);
  const auto body = static_cast<int>(builder.size());
  const Values results = function(leaves);
  Sweep sweep(builder, first, body);
  for (size_t i = 0; i < seeds.size(); ++i) sweep.Add(results[i], seeds[i]);
  sweep.Run();
  Values gradients;
  for (const Value x : leaves) gradients.push_back(sweep.GradientOf(x) ? sweep.GradientOf(x) : ZerosLike(x));
  return gradients;
}

void FailWithoutGradient(Value y) {
  Fail(Code::kUnimplemented, "the instruction {} has no gradient", InfoOf(y->opcode).text);
}

}  // namespace millrace::gradients
