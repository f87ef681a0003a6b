#include "ir/verifier.h"

#include <algorithm>

#include "ir/shape_rules.h"

namespace millrace::ir {
namespace {

constexpr int kDeepestCall = 128;
// Counted as if every call were written out.
constexpr int64_t kMostInstructions = int64_t{1} << 28;

bool IsBefore(const Computation& computation, const Instruction* x, size_t end) {
  return x != nullptr && static_cast<size_t>(x->id) < end && &computation[x->id] == x;
}

void VerifyMessage(const Instruction& check) {
  const std::string& message = check.attributes.message;
  size_t fields = 0;
  for (size_t at = 0; (at = message.find("{}", at)) != std::string::npos; ++at) ++fields;
  Require(fields < check.operands.size(), "its message does not fit its details: it has {} fields", fields);
}

void VerifyInstruction(const Computation& computation, size_t id) {
  const Instruction& x = computation[id];
  const auto& callees = x.attributes.callees;
  Require(x.id == id, "its id is {}", x.id);
  for (const Instruction* operand : x.operands) {
    Require(IsBefore(computation, operand, id), "an operand does not come before it");
  }
  Require(x.is_constant == IsConstant(x), "it is wrongly marked as constant or not");
  Require(bool{x.literal} == (x.opcode == Opcode::kConstant), "a literal belongs to a constant");
  Require(callees.empty() || x.opcode == Opcode::kWhile || x.opcode == Opcode::kConditional,
          "it cannot have callees");
  const Type inferred = InferType(x);
  Require(inferred == x.type, "its type is {}, and should be {}", x.type, inferred);
  Require(IsFullyKnown(x.type.dims), "its shape {} is not known", x.type.dims);
  if (x.opcode == Opcode::kCheck) VerifyMessage(x);
}

}  // namespace

Verifier::Reach Verifier::Visit(const Computation& computation, int depth) {
  if (const auto found = seen_.find(&computation); found != seen_.end()) return found->second;
  Reach reach = {.instructions = static_cast<int64_t>(computation.size())};
  for (size_t id = 0; id < computation.size(); ++id) {
    for (const ComputationPtr& callee : computation[id].attributes.callees) {
      Require(callee != nullptr, "instruction {} lacks a callee", id);
      const Reach inner = depth < kDeepestCall ? Visit(*callee, depth + 1) : Reach{.depth = kDeepestCall};
      reach = {std::max(reach.depth, inner.depth + 1), reach.instructions + inner.instructions};
      Require(reach.depth <= kDeepestCall, "calls are nested more than {} deep", kDeepestCall);
      Require(reach.instructions <= kMostInstructions, "calls reach more than {} instructions",
              kMostInstructions);
    }
    try {
      VerifyInstruction(computation, id);
    } catch (const Error& error) {
      throw error.Within(fmt::format("instruction {} ({})", id, InfoOf(computation[id].opcode).text));
    }
  }
  for (const Instruction* result : computation.results()) {
    Require(IsBefore(computation, result, computation.size()) && result->type.dtype != DType::kInvalid,
            "a result is not a value of the computation");
  }
  return seen_[&computation] = reach;
}

}  // namespace millrace::ir
