#include <cstring>

#include "cpu/kernels/strided_copy.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {
namespace {

using ir::Instruction;

// Leaves each value in its target, made there directly where the target's old contents are dead by then.
// Values may be views of any of the targets, so every read of those is listed before the first write.
void Deliver(PlanBuilder& plan, std::vector<View> values, std::span<const View> targets) {
  plan.BeginGroup(ir::Opcode::kReshape);
  Memory& memory = plan.memory();
  std::vector<size_t> pending;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_there = memory.IsWhole(values[i]) && values[i].base.buffer == targets[i].base.buffer;
    if (is_there || values[i].size() == 0) continue;
    values[i] = plan.Reserve(values[i]);
    pending.push_back(i);
  }
  for (const size_t i : pending) {
    const BufferId target = targets[i].base.buffer;
    if (!memory.Claim(target, values[i].base.buffer, target)) plan.Copy(targets[i], values[i]);
  }
}

Kernel Jump(size_t target) {
  return [target](Frame& frame) { frame.next = target; };
}

void UseAll(PlanBuilder& plan, std::span<const View> views) {
  for (const View& view : views) plan.memory().Touch(view.base.buffer);
}

// The parameter that some branch gives as this result, or -1.
int64_t PassedThrough(const Instruction& conditional, size_t result) {
  for (const ir::ComputationPtr& branch : conditional.attributes.callees) {
    const Instruction& x = *branch->results()[result];
    if (x.opcode == ir::Opcode::kParameter) return x.attributes.number;
  }
  return -1;
}

// A check as its error needs it, apart from the computation and the constants in that.
class Failure {
 public:
  Failure(const Instruction& check, std::vector<View> details)
      : predicate_{.type = check.operand_type(0)}, check_(check), details_(std::move(details)) {
    check_.operands = {&predicate_};
  }
  Failure(const Failure&) = delete;

  [[noreturn]] void Throw(const Frame& frame, int64_t index) const {
    std::vector<Tensor> tensors;
    for (const View& view : details_) {
      // Not the tensor's own allocation, which would destroy the strings that this only borrows.
      const Tensor& tensor =
          tensors.emplace_back(view.dtype, view.dims(), Buffer::Allocate(view.byte_size()));
      if (view.size() == 0) continue;
      StridedCopy(Layout::Dense(view.dims()), view.layout, view.element_size())
          .Run(tensor.bytes(), frame[view.address()], frame.workers);
    }
    throw ir::CheckFailure(check_, index, tensors);
  }

 private:
  Instruction predicate_;
  Instruction check_;
  std::vector<View> details_;
};

}  // namespace

void LowerWhile(Scope& scope, const Instruction& x) {
  PlanBuilder& plan = scope.plan;
  const ir::Computation& body = *x.attributes.callees[1];
  std::vector<View> arguments;
  for (size_t i = 0; i < x.operands.size(); ++i) {
    const View view = scope.Operand(x, i);
    // Strides that every iteration would pay for are worth one copy, but a constant should stay one.
    const bool stays = view.literal != nullptr || view.layout.is_dense() || view.layout.is_splat();
    arguments.push_back(i >= body.results().size() && stays ? view : plan.Clone(view));
  }
  const std::span<const View> state = std::span(arguments).first(body.results().size());

  const size_t start = plan.position();
  const Memory::Region region = plan.memory().Enter();
  const View verdict = LowerComputation(plan, *x.attributes.callees[0], arguments)[0];
  plan.BeginGroup(x.opcode);
  const size_t test = plan.Emit({}, {&verdict});
  Deliver(plan, LowerComputation(plan, body, arguments), state);
  plan.BeginGroup(x.opcode);
  UseAll(plan, state);
  plan.memory().NoteMayFail();
  plan.Emit([start](Frame& frame) {
    frame.cancellation.ThrowIfStopped();
    frame.next = start;
  });
  plan.memory().Leave(region);
  plan.memory().Repeat(region);
  plan.Replace(test, [holds = verdict.address(), end = plan.position()](Frame& frame) {
    if (*frame.At<uint8_t>(holds) == 0) frame.next = end;
  });
  scope.tuples[&x].assign(state.begin(), state.end());
}

void LowerConditional(Scope& scope, const Instruction& x) {
  PlanBuilder& plan = scope.plan;
  std::vector<View> arguments;
  for (size_t i = 1; i < x.operands.size(); ++i) arguments.push_back(scope.Operand(x, i));
  std::vector<View> outputs;
  std::vector<bool> is_output(arguments.size());
  for (const Instruction* result : x.attributes.callees[0]->results()) {
    // What one branch passes through, the others mostly update, so it is kept in one place like a loop's
    // state.
    const int64_t source = PassedThrough(x, outputs.size());
    if (source >= 0 && !is_output[source]) {
      is_output[source] = true;
      outputs.push_back(arguments[source] = plan.Clone(arguments[source]));
    } else {
      outputs.push_back(plan.Allocate(result->type.dtype, result->type.dims));
    }
  }
  const View index = scope.Operand(x, 0);
  UseAll(plan, outputs);
  const size_t choice = plan.Emit({}, {&index});
  std::vector<size_t> starts;
  std::vector<size_t> exits;
  for (const ir::ComputationPtr& branch : x.attributes.callees) {
    starts.push_back(plan.position());
    const Memory::Region region = plan.memory().Enter();
    Deliver(plan, LowerComputation(plan, *branch, arguments), outputs);
    plan.memory().Leave(region);
    plan.BeginGroup(x.opcode);
    UseAll(plan, outputs);
    exits.push_back(plan.Emit({}));
  }
  for (const size_t exit : exits) plan.Replace(exit, Jump(plan.position()));
  plan.Replace(choice, [starts = std::move(starts), chosen = index.address()](Frame& frame) {
    frame.next = starts[std::min<size_t>(*frame.At<uint32_t>(chosen), starts.size() - 1)];
  });
  scope.tuples[&x] = std::move(outputs);
}

void LowerCheck(Scope& scope, const Instruction& x) {
  if (scope.accesses[x.operands[0]].size == 0) return;
  const View holds = scope.DenseOperand(x, 0);
  std::vector<View> details;
  for (size_t i = 1; i < x.operands.size(); ++i) details.push_back(scope.Operand(x, i));
  UseAll(scope.plan, details);
  scope.plan.memory().NoteMayFail();
  scope.plan.Emit(
      [failure = std::make_shared<const Failure>(x, std::move(details)), address = holds.address(),
       count = holds.size()](Frame& frame) {
        const std::byte* bools = frame[address];
        const void* first_false = std::memchr(bools, 0, count);
        if (first_false != nullptr) failure->Throw(frame, static_cast<const std::byte*>(first_false) - bools);
      },
      {&holds});
}

}  // namespace millrace::cpu
