#include "ir/builder.h"

#include <algorithm>

#include "ir/interpreter.h"
#include "ir/shape_rules.h"

namespace millrace::ir {
namespace {

// Visits `root` and what it depends on, operands first, leaving out what `is_done`. A visit makes that true.
template <typename Predicate, typename Visitor>
void VisitDependencies(const Instruction* root, const Predicate& is_done, const Visitor& visit) {
  for (SmallVector<const Instruction*, 16> waiting = {root}; !waiting.empty();) {
    const Instruction* x = waiting.back();
    const size_t depth = waiting.size();
    if (!is_done(x)) {
      for (size_t i = x->operands.size(); i-- > 0;) {
        if (!is_done(x->operands[i])) waiting.push_back(x->operands[i]);
      }
      if (waiting.size() > depth) continue;
      visit(*x);
    }
    waiting.pop_back();
  }
}

}  // namespace

Value Builder::Parameter(Type type) {
  InstructionPtr x = New();
  x->opcode = Opcode::kParameter;
  x->type = std::move(type);
  return AddNew(std::move(x));
}

Value Builder::Constant(Tensor literal) {
  InstructionPtr x = New();
  x->opcode = Opcode::kConstant;
  x->literal = std::move(literal);
  return AddNew(std::move(x));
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

Value Builder::Add(Instruction instruction) { return AddNew(computation_->New(std::move(instruction))); }

Value Builder::AddNew(InstructionPtr x) {
  for (const Instruction* operand : x->operands) {
    Require(
        operand != nullptr && static_cast<size_t>(operand->id) < size() && &(*this)[operand->id] == operand,
        "an operand of {} was not made by this builder", InfoOf(x->opcode).text);
  }
  x->type = InferType(*x);
  if (!x->origin) x->origin = origin_;
  return {this, computation_->Append(std::move(x))};
}

Value Builder::Copy(const Instruction& instruction, std::span<const Value> operands) {
  InstructionPtr copy = computation_->New(instruction);
  copy->operands.clear();
  for (const Value operand : operands) copy->operands.push_back(operand.get());
  return AddNew(std::move(copy));
}

Value Builder::Import(Value constant) {
  Invariant(constant.is_constant(), "only constants are imported");
  std::unordered_map<const Instruction*, Value> copies;
  const auto is_copied = [&](const Instruction* x) { return copies.contains(x); };
  VisitDependencies(constant.get(), is_copied, [&](const Instruction& source) {
    Values operands;
    for (const Instruction* operand : source.operands) operands.push_back(copies.at(operand));
    copies[&source] = Copy(source, operands);
  });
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
  const auto is_known = [&](const Instruction* x) { return x->literal || evaluated_.contains(x); };
  const auto known = [&](const Instruction* x) -> const Tensor& {
    return x->literal ? x->literal : evaluated_.at(x);
  };
  std::vector<Tensor> operands;
  VisitDependencies(constant.get(), is_known, [&](const Instruction& x) {
    if (!IsFullyKnown(x.type.dims)) throw UnknownShape();
    operands.clear();
    operands.reserve(x.operands.size());
    for (const Instruction* operand : x.operands) operands.push_back(known(operand));
    evaluated_.emplace(&x, ir::Evaluate(x, operands));
  });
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
