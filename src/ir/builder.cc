#include "ir/builder.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/interpreter.h"
#include "ir/shape_rules.h"

namespace millrace::ir {
namespace {

// `root` and what it depends on, operands first, leaving out what lies behind the instructions that are
// `done`.
template <typename Predicate>
std::vector<const Instruction*> Dependencies(const Instruction* root, const Predicate& done) {
  std::vector<const Instruction*> found = {root};
  std::unordered_set<const Instruction*> seen;
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Instruction* operand : found[i]->operands) {
      if (!done(operand) && seen.insert(operand).second) found.push_back(operand);
    }
  }
  std::sort(found.begin(), found.end(), [](const auto* a, const auto* b) { return a->id < b->id; });
  return found;
}

}  // namespace

Value Builder::Parameter(Type type) { return Add({.opcode = Opcode::kParameter, .type = std::move(type)}); }

Value Builder::Constant(Tensor literal) {
  return Add({.opcode = Opcode::kConstant, .literal = std::move(literal)});
}

Value Builder::Full(DType dtype, const Dims& dims, Operand value) {
  return BroadcastTo(value.In(*this, dtype), dims);
}

Value Builder::Zeros(DType dtype, const Dims& dims) {
  return BroadcastTo(Constant(Tensor::Zeros(dtype, {})), dims);
}

Value Builder::Iota(DType dtype, const Dims& dims, int axis) {
  return Add({.opcode = Opcode::kIota,
              .type = {dtype, dims},
              .attributes = {.dimensions = {CanonicalAxis(axis, std::ssize(dims))}}});
}

Value Builder::Ints(DType dtype, const Dims& values) {
  return Constant(Tensor::FromInts(dtype, {std::ssize(values)}, values));
}

Values Builder::While(ComputationPtr condition, ComputationPtr body, std::span<const Value> operands) {
  const Instruction loop = {.opcode = Opcode::kWhile,
                            .attributes = {.callees = {std::move(condition), std::move(body)}}};
  return TupleElements(Copy(loop, operands));
}

Values Builder::Conditional(Value index, std::vector<ComputationPtr> branches,
                            std::span<const Value> operands) {
  const Instruction choice = {.opcode = Opcode::kConditional, .attributes = {.callees = std::move(branches)}};
  Values all = {index};
  all.insert(all.end(), operands.begin(), operands.end());
  return TupleElements(Copy(choice, all));
}

Values Builder::TupleElements(Value tuple) {
  Values elements(tuple->attributes.callees.back()->results().size());
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    elements[i] =
        Add({.opcode = Opcode::kGetTupleElement, .operands = {tuple.get()}, .attributes = {.number = i}});
  }
  return elements;
}

Value Builder::Add(Instruction instruction) {
  for (const Instruction* operand : instruction.operands) {
    Require(
        operand != nullptr && static_cast<size_t>(operand->id) < size() && &(*this)[operand->id] == operand,
        "an operand of {} was not made by this builder", InfoOf(instruction.opcode).text);
  }
  instruction.type = InferType(instruction);
  if (!instruction.origin) instruction.origin = origin_;
  return {this, computation_->Append(std::move(instruction), base_.size())};
}

Value Builder::Copy(const Instruction& instruction, std::span<const Value> operands) {
  Instruction copy = instruction;
  copy.operands.clear();
  for (const Value operand : operands) copy.operands.push_back(operand.get());
  return Add(std::move(copy));
}

Value Builder::Import(Value constant) {
  Invariant(constant.is_constant(), "only constants are imported");
  std::unordered_map<const Instruction*, Value> copies;
  for (const Instruction* source : Dependencies(constant.get(), [](const Instruction*) { return false; })) {
    Values operands;
    for (const Instruction* operand : source->operands) operands.push_back(copies.at(operand));
    copies[source] = Copy(*source, operands);
  }
  return copies.at(constant.get());
}

Values Builder::Inline(const Computation& computation, std::span<const Value> arguments) {
  Require(arguments.size() == computation.parameters().size(), "a call has {} arguments for {} parameters",
          arguments.size(), computation.parameters().size());
  Values copies;
  const auto copies_of = [&](std::span<const Instruction* const> sources) {
    Values values;
    for (const Instruction* source : sources) values.push_back(copies[source->id]);
    return values;
  };
  for (const auto& source : computation.instructions()) {
    const bool is_parameter = source->opcode == Opcode::kParameter;
    copies.push_back(is_parameter ? arguments[source->attributes.number]
                                  : Copy(*source, copies_of(source->operands)));
  }
  return copies_of(computation.results());
}

Tensor Builder::Evaluate(Value constant) {
  Invariant(constant.is_constant(), "only constants are evaluated");
  if (constant->opcode == Opcode::kConstant) return constant->literal;
  evaluated_.resize(size());
  const auto known = [&](const Instruction* x) -> const Tensor& {
    return x->literal ? x->literal : evaluated_[x->id];
  };
  if (known(constant.get())) return known(constant.get());
  std::vector<Tensor> operands;
  for (const Instruction* x :
       Dependencies(constant.get(), [&](const Instruction* y) { return bool{known(y)}; })) {
    if (!IsFullyKnown(x->type.dims)) throw UnknownShape();
    operands.clear();
    for (const Instruction* operand : x->operands) operands.push_back(known(operand));
    evaluated_[x->id] = ir::Evaluate(*x, operands);
  }
  return known(constant.get());
}

ComputationPtr Builder::Finish(std::span<const Value> results) {
  std::vector<const Instruction*> instructions;
  for (const Value result : results) {
    Require(result && &result.builder() == this && result.dtype() != DType::kInvalid,
            "a result is not a value of this builder");
    instructions.push_back(result.get());
  }
  computation_->SetResults(std::move(instructions));
  return std::move(computation_);
}

}  // namespace millrace::ir
