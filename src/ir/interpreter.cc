#include "ir/interpreter.h"

#include <algorithm>
#include <unordered_map>

#include "base/float_mode.h"
#include "ir/reference/evaluate.h"
#include "ir/scalar.h"

namespace millrace::ir {
namespace {

Tensor EvaluatePhilox(const Type& type, const uint32_t* key, const uint32_t* counter) {
  Tensor result(type.dtype, type.dims);
  for (int64_t row = 0; row < type.dims[0]; ++row) {
    const PhiloxWords words =
        PhiloxBlock({key[0], key[1]}, {counter[0], counter[1], counter[2], counter[3]}, row);
    std::copy(words.begin(), words.end(), result.data<uint32_t>() + row * words.size());
  }
  return result;
}

void EvaluateCheck(const Instruction& check, std::span<const Tensor> operands) {
  const std::span<const bool> holds = operands[0].values<bool>();
  const auto failure = std::find(holds.begin(), holds.end(), false);
  if (failure != holds.end()) throw CheckFailure(check, failure - holds.begin(), operands.subspan(1));
}

std::vector<Tensor> RunLoop(const Instruction& loop, std::vector<Tensor> state) {
  const Computation& condition = *loop.attributes.callees[0];
  const Computation& body = *loop.attributes.callees[1];
  while (Interpret(condition, state)[0].item<bool>()) {
    const std::vector<Tensor> next = Interpret(body, state);
    std::copy(next.begin(), next.end(), state.begin());
  }
  return state;
}

std::vector<Tensor> RunBranch(const Instruction& conditional, std::span<const Tensor> operands) {
  const auto& branches = conditional.attributes.callees;
  const auto index = static_cast<uint32_t>(operands[0].item<int32_t>());
  return Interpret(*branches[std::min<size_t>(index, branches.size() - 1)], operands.subspan(1));
}

}  // namespace

Tensor Evaluate(const Instruction& x, std::span<const Tensor> operands) {
  if (x.opcode == Opcode::kConstant) return x.literal;
  if (x.opcode == Opcode::kCheck) {
    EvaluateCheck(x, operands);
    return {};
  }
  Invariant(x.opcode != Opcode::kParameter && x.opcode < Opcode::kWhile, "Evaluate needs no context");
  if (Contains(x.type.dims, 0)) return {x.type.dtype, x.type.dims};
  // The back ends flush subnormals, and a folded constant must not differ from a computed one.
  const ScopedFloatMode mode;
  if (IsUnary(x.opcode) || IsBinary(x.opcode)) {
    return reference::EvaluateArithmetic(x.opcode, x.type.dtype, operands.front(), operands.back());
  }
  switch (x.opcode) {
    case Opcode::kConvert: return operands[0].ConvertedTo(x.type.dtype);
    case Opcode::kBitcast: return operands[0].Bitcast(x.type.dtype, x.type.dims);
    case Opcode::kPhilox:
      return EvaluatePhilox(x.type, operands[0].data<uint32_t>(), operands[1].data<uint32_t>());
    default:
      return x.opcode < Opcode::kReduce ? reference::EvaluateMovement(x, operands)
                                        : reference::EvaluateReduction(x, operands);
  }
}

std::vector<Tensor> Interpret(const Computation& computation, std::span<const Tensor> arguments) {
  Require(arguments.size() == computation.parameters().size(), "got {} arguments for {} parameters",
          arguments.size(), computation.parameters().size());
  std::vector<Tensor> values(computation.size());
  std::unordered_map<const Instruction*, std::vector<Tensor>> tuples;
  const auto values_of = [&](std::span<const Instruction* const> sources) {
    std::vector<Tensor> tensors;
    for (const Instruction* source : sources) tensors.push_back(values[source->id]);
    return tensors;
  };
  for (const auto& x : computation.instructions()) {
    const int64_t number = x->attributes.number;
    switch (x->opcode) {
      case Opcode::kParameter:
        Require(TypeOf(arguments[number]) == x->type, "argument {} is {}, not {}", number,
                TypeOf(arguments[number]), x->type);
        values[x->id] = arguments[number];
        break;
      case Opcode::kWhile: tuples[x.get()] = RunLoop(*x, values_of(x->operands)); break;
      case Opcode::kConditional: tuples[x.get()] = RunBranch(*x, values_of(x->operands)); break;
      case Opcode::kGetTupleElement: values[x->id] = tuples[x->operands[0]][number]; break;
      default: values[x->id] = Evaluate(*x, values_of(x->operands));
    }
  }
  return values_of(computation.results());
}

}  // namespace millrace::ir
