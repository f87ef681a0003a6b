#include "gpu/kernels/kernels.h"

namespace millrace::gpu {
namespace {

// Below this, one position a thread still leaves most of a GPU idle.
constexpr int64_t kLeastForLanes = 4096;

}  // namespace

int64_t LanesFor(Scope& scope, const Group& group, int64_t size) {
  if (size < kLeastForLanes) return 1;
  size_t widest = 1;
  for (const Instruction* x : group.outputs) widest = std::max(widest, ElementSize(x->type.dtype));
  for (const Instruction* x : group.members) {
    for (const Instruction* operand : x->operands) {
      if (operand->type.size() * kVectorBytes >= size && scope.Find(operand) != nullptr) {
        widest = std::max(widest, ElementSize(operand->type.dtype));
      }
    }
  }
  int64_t lanes = kVectorBytes / static_cast<int64_t>(widest);
  while (lanes > 1 && lanes * group.weight > kMostOperations) lanes /= 2;
  return lanes;
}

void EmitMap(Scope& scope, const Group& group) {
  Kernel kernel(scope);
  kernel.ForEachPosition(group.size, LanesFor(scope, group, group.size), [&](const Indices& positions) {
    kernel.StoreOutputs(group, group.size, positions);
  });
  kernel.Launch(group.size * (group.weight - std::ssize(group.outputs)));
}

void Materialize(Scope& scope, const Instruction* x) {
  EmitMap(scope, {.root = x, .outputs = {x}, .size = x->type.size(), .weight = 1});
}

void EmitCheck(Scope& scope, const Group& group) {
  const Instruction& x = *group.root;
  if (group.size == 0) return;
  const auto failure = std::make_shared<Failure>(Failure{{.type = x.operand_type(0)}, x});
  failure->check.operands = {&failure->predicate};
  for (const Instruction* detail : std::span(x.operands).subspan(1)) {
    if (detail->literal) {
      failure->details.emplace_back(detail->literal);
    } else {
      failure->details.emplace_back(scope.Stored(detail));
    }
  }
  for (const auto& detail : failure->details) {
    if (const View* view = std::get_if<View>(&detail)) scope.plan.Uses(*view);
  }
  Kernel kernel(scope);
  const std::string status = kernel.Pointer(scope.plan.Status());
  kernel.ForEachPosition(group.size, LanesFor(scope, group, group.size), [&](const Indices& positions) {
    Names holds;
    for (const Index& position : positions) holds.push_back(kernel.Element(x.operands[0], position));
    for (size_t i = 0; i < holds.size(); ++i) {
      kernel.Line("if (!{}) ATOMIC_MIN({}, (u64){});", holds[i], status, kernel.Text(positions[i]));
    }
  });
  kernel.set_failure(failure);
  kernel.Launch();
}

}  // namespace millrace::gpu
