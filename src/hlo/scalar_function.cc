#include "hlo/scalar_function.h"

#include "ir/text/values.h"

namespace millrace::hlo {
namespace {

using ir::Instruction;
using ir::Opcode;

std::vector<ir::Type> ScalarsOf(const Values& arrays) {
  std::vector<ir::Type> scalars;
  for (const Value array : arrays) scalars.push_back({array.dtype(), {}});
  return scalars;
}

void RequireParameters(const Function& function, const Values& arguments) {
  const Shape given = Shape::TupleOf(ScalarsOf(arguments));
  const Shape taken = Shape::Tuple(function.parameters);
  Require(taken == given, "the function must take {}, not {}", given, taken);
  Require(function.host_steps.empty(), "a function of scalars cannot hold a collective");
}

std::string FormulaOf(const Instruction& x, int depth) {
  // Deeper than any formula that is looked for. Shared operands are written out again, so there must be a
  // limit.
  constexpr int kDeepest = 5;
  if (x.opcode == Opcode::kParameter) return std::to_string(x.attributes.number);
  if (depth == kDeepest || !IsElementwise(x.opcode)) return "?";
  const auto operand = [&](size_t index) { return FormulaOf(*x.operands[index], depth + 1); };
  return fmt::format("{}({})", InfoOf(x.opcode).text, ir::text::Join(x.operands.size(), ",", operand));
}

}  // namespace

Values TraceElementwise(const Function& function, const Values& arguments) {
  Require(!arguments.empty(), "there must be an operand");
  RequireParameters(function, arguments);
  ir::Builder& builder = arguments[0].builder();
  const Dims& dims = arguments[0].dims();
  Values copies;
  for (const auto& x : function.computation->instructions()) {
    Values operands;
    for (const Instruction* operand : x->operands) operands.push_back(copies[operand->id]);
    if (x->opcode == Opcode::kParameter) {
      const Value argument = copies.emplace_back(arguments[x->attributes.number]);
      Require(argument.dims() == dims, "the operands' shapes {} and {} differ", dims, argument.dims());
    } else if (x->is_constant && !HasEffects(*x)) {
      copies.push_back(x->type.rank() == 0 ? BroadcastTo(builder.Import({nullptr, x.get()}), dims) : Value());
    } else if (IsElementwise(x->opcode)) {
      copies.push_back(builder.Copy(*x, operands));
    } else {
      Fail(Code::kUnimplemented, "a function of scalars must be elementwise, but holds {}",
           InfoOf(x->opcode).text);
    }
  }
  return copies;
}

Values ApplyElementwise(const Function& function, const Values& arguments) {
  const Values copies = TraceElementwise(function, arguments);
  Values results;
  for (const Instruction* result : function.computation->results()) {
    Require(result->type.rank() == 0, "the function must give scalars, not {}", function.result);
    results.push_back(copies[result->id]);
  }
  return results;
}

void RequireReducer(const Function& reducer, const Values& arrays) {
  Require(!arrays.empty(), "there must be an operand");
  Values twice = arrays;
  twice.insert(twice.end(), arrays.begin(), arrays.end());
  RequireParameters(reducer, twice);
  Require(reducer.result.Leaves() == ScalarsOf(arrays), "the reducer must give {}, not {}",
          Shape::TupleOf(ScalarsOf(arrays)), reducer.result);
  for (const Value array : arrays) {
    Require(array.dims() == arrays[0].dims(), "the operands' shapes {} and {} differ", arrays[0].dims(),
            array.dims());
  }
}

Values Combine(const Function& reducer, Values left, const Values& right) {
  left.insert(left.end(), right.begin(), right.end());
  return ApplyElementwise(reducer, left);
}

std::string FormulaOf(const Function& function) {
  const Instructions& results = function.computation->results();
  return ir::text::Join(results.size(), " ", [&](size_t index) { return FormulaOf(*results[index], 0); });
}

std::optional<ir::Combiner> CombinerOf(const Function& reducer) {
  using enum ir::Combiner;
  const std::string formula = FormulaOf(reducer);
  for (const ir::Combiner combiner : {kAdd, kMultiply, kMaximum, kMinimum, kAnd, kOr}) {
    const std::string name(InfoOf(OpcodeOf(combiner)).text);
    if (formula == name + "(0,1)" || formula == name + "(1,0)") return combiner;
  }
  return std::nullopt;
}

}  // namespace millrace::hlo
