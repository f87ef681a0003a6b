#include "runtime/tracer.h"

#include <algorithm>

#include "ops/op_context.h"
#include "ops/state/node_state.h"
#include "runtime/executor.h"

namespace millrace::runtime {
namespace {

using ops::Role;

// Past this, recursion is driven from the host.
constexpr int kMostTraceDepth = 16;
// Nested branches and loops multiply, and a trace heeds no timeout. Past this, which takes about half a
// second, they too are driven from the host.
constexpr size_t kMostInlinedSteps = 1 << 18;

void RequireDeclaredTypes(const Step& step, std::span<const ops::Expression> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    Invariant(outputs[i].index() != 0, "a lowering sets all its outputs");
    const auto* value = std::get_if<ir::Value>(&outputs[i]);
    const DType declared = step.node->output_types()[i].dtype;
    Require(value == nullptr || value->dtype() == declared, "output {} is {}, but the node declares {}", i,
            value != nullptr ? value->dtype() : declared, declared);
  }
}

}  // namespace

ops::VariablePtr Tracer::State(const std::string& key, const Tensor& initial) {
  return ops::FindOrCreateNodeState(engine_.node_states(), key, [&] { return initial; });
}

ops::Expression Tracer::ExpressionOf(const Tensor& constant) {
  if (IsObject(constant.dtype())) return constant;
  return builder_.Constant(constant);
}

const Traced& Tracer::Lookup(Environment& environment, int operand) {
  const auto [found, is_new] = environment.values.try_emplace(operand);
  if (is_new && IsSlot(operand)) found->second.slot = operand;
  if (is_new && !IsSlot(operand))
    found->second.expression = ExpressionOf(environment.program.constants[~operand]);
  return found->second;
}

void Tracer::TraceStep(Environment& environment, const Step& step) {
  bool ran = std::none_of(step.conditions.begin(), step.conditions.end(),
                          [&](int condition) { return IsDead(Lookup(environment, condition)); });
  // They are dead unless they are set below.
  SmallVector<Traced*, 4> outputs;
  for (int i = 0; i < step.num_outputs; ++i) outputs.push_back(&environment.values[step.first_output + i]);
  if (ran) {
    SmallVector<const Traced*, 8> inputs;
    for (const int input : step.inputs) inputs.push_back(&Lookup(environment, input));
    builder_.set_origin(step.origin);
    if (step.role == Role::kCompute) {
      Lower(step, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i]->expression = std::move(lowered_[i]);
    } else {
      std::vector<Traced> routed = Route(step, inputs);
      for (size_t i = 0; i < std::min(outputs.size(), routed.size()); ++i) *outputs[i] = std::move(routed[i]);
      ran = step.role != Role::kMerge || !routed.empty();
    }
  }
  if (step.token >= 0) {
    if (ran && !token_) token_ = builder_.Constant(Tensor::Scalar(true));
    environment.values[step.token] = ran ? Traced{token_} : Traced{};
  }
}

std::vector<Traced> Tracer::TraceProgram(const Program& program, std::span<const Traced> arguments) {
  if (!program.can_be_inlined) throw NeverLowerable();
  if (depth_ > 0) *inlined_steps_ += program.steps.size();
  if (depth_ >= kMostTraceDepth || *inlined_steps_ > kMostInlinedSteps) throw ops::NotLowerable();
  Environment environment = {program};
  for (int i = 0; i < program.num_arguments; ++i) environment.values[i] = arguments[i];
  ++depth_;
  for (const Step& step : program.steps) TraceStep(environment, step);
  --depth_;
  std::vector<Traced> results;
  for (const int result : program.results) {
    results.push_back(Lookup(environment, result));
    if (results.back().slot < 0 && IsDead(results.back())) throw ops::NotLowerable();
  }
  return results;
}

std::vector<Traced> Tracer::Route(const Step& step, Inputs inputs) {
  switch (step.role) {
    case Role::kSwitch: return Switch(step, inputs);
    case Role::kMerge: return Merge(inputs);
    case Role::kIf:
    case Role::kCase: return Branch(step, inputs);
    case Role::kWhile: return TraceLoop(*this, step, inputs);
    default: break;
  }
  std::vector<Traced> outputs;
  for (const Traced* input : inputs) outputs.push_back(*input);
  return outputs;
}

void Tracer::Lower(const Step& step, Inputs inputs) {
  lowered_.clear();
  lowered_.resize(step.num_outputs);
  try {
    SmallVector<const ops::Expression*, 8> arguments;
    for (const Traced* input : inputs) arguments.push_back(&Resolve(*input));
    lowering_start_ = builder_.size();
    if (step.kernel == nullptr) {
      const auto* ref = std::get_if<Tensor>(arguments[0]);
      Require(ref != nullptr, "a fed tensor cannot stand for a variable that is updated");
      lowered_[0] = Read(ops::ObjectOf<ops::Variable>(*ref));
      return;
    }
    ops::OpContext context(step.view(), *this, arguments, lowered_);
    step.kernel->Lower(context);
    RequireDeclaredTypes(step, lowered_);
  } catch (const Error& error) {
    throw ir::AtOrigin(error, step.origin.get());
  }
}

Tensor Tracer::KnownSelector(const Traced& selector) {
  const auto* value = std::get_if<ir::Value>(&Resolve(selector));
  Require(value != nullptr, "a resource or variant cannot choose a branch");
  lowering_start_ = builder_.size();
  return Known(*value);
}

std::vector<Traced> Tracer::Switch(const Step& step, Inputs inputs) {
  const Tensor predicate = KnownSelector(*inputs[1]);
  Require(predicate.rank() == 0, "the predicate of '{}' must be a scalar, got shape {}", step.origin->node,
          predicate.dims());
  std::vector<Traced> outputs(2);
  outputs[predicate.item<bool>() ? 1 : 0] = *inputs[0];
  return outputs;
}

std::vector<Traced> Tracer::Merge(Inputs inputs) {
  for (int32_t i = 0; i < std::ssize(inputs); ++i) {
    if (!IsDead(*inputs[i])) return {*inputs[i], {builder_.Constant(Tensor::Scalar(i))}};
  }
  return {};
}

std::vector<Traced> Tracer::Branch(const Step& step, Inputs inputs) {
  const Program& branch = engine_.ProgramOf(step, ChosenBranch(step, KnownSelector(*inputs[0])));
  std::vector<Traced> arguments;
  for (const Traced* input : inputs.subspan(1)) arguments.push_back(*input);
  try {
    return TraceProgram(branch, arguments);
  } catch (const NeedsValue&) {
    // Only as a program of its own can the branch be split into segments.
    throw ops::NotLowerable();
  } catch (const NeverLowerable&) {
    // Another branch may fare better.
    throw ops::NotLowerable();
  }
}

}  // namespace millrace::runtime
