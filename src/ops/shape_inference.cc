#include "ops/shape_inference.h"

#include <algorithm>

#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/state/resource.h"

namespace millrace {
namespace ops {
namespace {

// Enough for any shape or table of paddings.
constexpr int64_t kMostConstantElements = 2 * kMaxRank;

// Above the rank that any op's schema or data format fixes.
constexpr int kLeastRanksTried = 6;

// A compilation device on which nothing will ever run.
class ShapeDevice final : public CompilationDevice {
 public:
  Builder& builder() override { return builder_; }
  Tensor Known(Value value) override {
    if (!value.is_constant()) throw UnknownShape();
    return builder_.Evaluate(value);
  }
  Value Read(const VariablePtr& variable) override {
    if (!variable->declared_shape() || !kMovable.Has(variable->dtype())) throw UnknownShape();
    return builder_.Parameter({variable->dtype(), *variable->declared_shape()});
  }
  void Write(const VariablePtr& /*variable*/, Value /*value*/) override {}
  VariablePtr State(const std::string& key, const Tensor& initial) override {
    return std::make_shared<Variable>(key, initial.dtype(), initial.dims());
  }

  Expression ToExpression(const InferredValue& input, bool is_ref) {
    if (is_ref) return Handle(input.dtype, input.shape);
    if (input.dtype == DType::kResource && input.handle_dtype != DType::kInvalid) {
      return Handle(input.handle_dtype, input.handle_shape);
    }
    if (!kMovable.Has(input.dtype) || !input.shape) return {};
    return input.constant ? builder_.Constant(input.constant)
                          : builder_.Parameter({input.dtype, *input.shape});
  }

  void Describe(const Expression& expression, InferredValue& output) {
    if (const auto* value = std::get_if<Value>(&expression)) {
      output.shape = value->partial_dims();
      if (IsCheapConstant(*value)) output.constant = builder_.Evaluate(*value);
    } else if (const auto* list = std::get_if<DenseList>(&expression)) {
      output.shape = Dims();
      output.handle_dtype = list->dtype;
      output.handle_shape = list->element_shape;
    } else if (const auto* handle = std::get_if<Tensor>(&expression)) {
      const VariablePtr variable = ObjectOf<Variable>(*handle);
      const bool is_ref = output.dtype != DType::kResource;
      output.shape = is_ref ? variable->declared_shape() : Dims();
      output.handle_dtype = is_ref ? DType::kInvalid : variable->dtype();
      output.handle_shape = is_ref ? PartialShape() : variable->declared_shape();
    }
  }

 private:
  static Tensor Handle(DType dtype, const PartialShape& shape) {
    return Tensor::Holding(DType::kResource, std::make_shared<Variable>("", dtype, shape));
  }

  // Whether it is given, or is computed from nothing but small constants.
  static bool IsCheapConstant(Value value) {
    if (!value.is_constant()) return false;
    if (value->opcode == Opcode::kConstant) return true;
    std::vector<const Instruction*> pending = {value.get()};
    std::vector<bool> seen(value->id + 1);
    while (!pending.empty()) {
      const Instruction* next = pending.back();
      pending.pop_back();
      if (!IsFullyKnown(next->type.dims) || next->type.size() > kMostConstantElements) return false;
      for (const Instruction* operand : next->operands) {
        if (!seen[operand->id]) pending.push_back(operand);
        seen[operand->id] = true;
      }
    }
    return true;
  }

  Builder builder_;
};

// Returns whether the lowering ran to its end.
bool TraceShapes(const Kernel& kernel, const NodeView& node, ShapeDevice& device,
                 std::span<const InferredValue> inputs, std::span<InferredValue> outputs) {
  bool is_complete = false;
  const ArgTypes types = InputTypes(node.op_def(), node.attrs());
  Require(types.size() == inputs.size(), "{} takes {} inputs, got {}", node.op_name(), types.size(),
          inputs.size());
  std::vector<Expression> expressions(inputs.size());
  std::vector<const Expression*> arguments;
  std::vector<Expression> results(outputs.size());
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      expressions[i] = device.ToExpression(inputs[i], types[i].is_ref);
      arguments.push_back(&expressions[i]);
    }
    OpContext op(node, device, arguments, results);
    kernel.Lower(op);
    is_complete = true;
  } catch (const UnknownShape&) {
    // The outputs that were set by then still hold.
  } catch (const NotLowerable&) {
  } catch (const Error& error) {
    // What cannot run here may still be part of a graph that is saved, or of which that part is never run.
    if (error.code() != Code::kUnimplemented && error.code() != Code::kResourceExhausted) throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) device.Describe(results[i], outputs[i]);
  return is_complete;
}

// For one input of unknown rank: gives it each rank in turn, and keeps what holds for all that the op takes.
void TraceEachRank(const Kernel& kernel, const NodeView& node, std::span<const InferredValue> given,
                   std::span<InferredValue> outputs) {
  const auto lacks_rank = [](const InferredValue& value) { return !value.shape; };
  if (std::count_if(given.begin(), given.end(), lacks_rank) != 1) return;
  std::vector<InferredValue> inputs(given.begin(), given.end());
  PartialShape& guess = std::find_if(inputs.begin(), inputs.end(), lacks_rank)->shape;
  // The last is above every other input's rank and above the first that fits, so it stands for all higher
  // ones.
  int last = kLeastRanksTried;
  for (const InferredValue& input : given) {
    if (input.shape) last = std::max(last, static_cast<int>(input.shape->size()) + 1);
  }
  std::vector<InferredValue> common;
  for (int rank = 0; rank <= last; ++rank) {
    guess = Dims(rank, kUnknownDim);
    std::vector<InferredValue> traced(outputs.begin(), outputs.end());
    try {
      ShapeDevice device;
      TraceShapes(kernel, node, device, inputs, traced);
    } catch (const Error&) {
      continue;
    }
    if (common.empty()) {
      common = traced;
      last = std::max(last, rank + 1);
    }
    for (size_t i = 0; i < common.size(); ++i) KeepCommon(common[i].shape, traced[i].shape);
    if (std::all_of(common.begin(), common.end(), lacks_rank)) return;
  }
  for (size_t i = 0; i < common.size(); ++i) outputs[i].shape = common[i].shape;
}

void SetAll(ShapeContext& op, const PartialShape& shape) {
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i).shape = shape;
}

}  // namespace

void ScalarShape(ShapeContext& op) { SetAll(op, Dims()); }
void VectorShape(ShapeContext& op) { SetAll(op, Dims{kUnknownDim}); }
void ShapeOfFirstInput(ShapeContext& op) { SetAll(op, op.Input(0).shape); }
void ShapeFromAttr(ShapeContext& op) { SetAll(op, op.attr("shape").Shape()); }

}  // namespace ops

void KeepCommon(PartialShape& shape, const PartialShape& other) {
  if (!shape || !other || shape->size() != other->size()) return shape.reset();
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    if ((*shape)[axis] != (*other)[axis]) (*shape)[axis] = kUnknownDim;
  }
}

std::vector<InferredValue> InferOutputs(const OpDef& op, const AttrMap& attrs,
                                        std::span<const InferredValue> inputs) {
  std::vector<InferredValue> outputs;
  for (const ArgType type : OutputTypes(op, attrs)) outputs.push_back({.dtype = type.dtype});
  const ops::Kernel* kernel = ops::FindKernel(op.name, attrs);
  if (kernel == nullptr) return outputs;
  const ops::NodeView node(op, attrs, "", static_cast<int>(inputs.size()), static_cast<int>(outputs.size()));
  if (ops::ShapeDevice device;
      kernel->has_lowering() && !ops::TraceShapes(*kernel, node, device, inputs, outputs)) {
    ops::TraceEachRank(*kernel, node, inputs, outputs);
  }
  if (kernel->shape_rule != nullptr) {
    ops::ShapeContext context(node, inputs, outputs);
    kernel->shape_rule(context);
  }
  return outputs;
}

bool IsElementwiseOp(const OpDef& op, const AttrMap& attrs) {
  const ops::Kernel* kernel = ops::FindKernel(op.name, attrs);
  if (kernel == nullptr || !kernel->has_lowering() || op.is_stateful) return false;
  std::vector<InferredValue> inputs;
  for (const ArgType type : InputTypes(op, attrs)) inputs.push_back({type.dtype, Dims(2, kUnknownDim)});
  std::vector<InferredValue> outputs(OutputTypes(op, attrs).size());
  const ops::NodeView node(op, attrs, "", static_cast<int>(inputs.size()), static_cast<int>(outputs.size()));
  ops::ShapeDevice device;
  try {
    if (!ops::TraceShapes(*kernel, node, device, inputs, outputs)) return false;
  } catch (const Error&) {
    return false;
  }
  const ir::ComputationPtr traced = device.builder().Finish({});
  return std::all_of(traced->instructions().begin(), traced->instructions().end(), [](const auto& x) {
    return ir::IsElementwise(x->opcode) || x->operands.empty() || x->opcode == ir::Opcode::kBroadcast ||
           x->opcode == ir::Opcode::kCheck;
  });
}

}  // namespace millrace
