// The op SymbolicGradient. Its attr f names an op. It takes that op's inputs and the gradients of its
// outputs, and gives the gradients of its inputs, by differentiating the op's lowering.

#include "gradients/symbolic/reverse_mode.h"
#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::gradients {
namespace {

using namespace ops;

// Each order multiplies the instructions several times over.
constexpr int kHighestOrder = 6;

// Lets the forward op be traced within the trace of its gradient.
class InnerDevice final : public CompilationDevice {
 public:
  explicit InnerDevice(const OpContext& outer) : outer_(outer) {}

  Builder& builder() override { return outer_.builder(); }
  Tensor Known(Value value) override { return outer_.Known(value); }
  Value Read(const VariablePtr& /*variable*/) override { Refuse(); }
  void Write(const VariablePtr& /*variable*/, Value /*value*/) override { Refuse(); }
  VariablePtr State(const std::string& /*key*/, const Tensor& /*initial*/) override { Refuse(); }

 private:
  [[noreturn]] static void Refuse() {
    Fail(Code::kUnimplemented, "an op that has state has no symbolic gradient");
  }

  const OpContext& outer_;
};

// The forward op, with its attrs complete and checked.
class ForwardOp {
 public:
  explicit ForwardOp(const OpContext& op)
      : op_(op), function_(op.attr("f").Func()), schema_(FindOpDef(function_.name)) {
    RequireLowOrder();
    if (schema_ != nullptr) {
      FillDefaultAttrs(*schema_, function_.attrs);
      ValidateAttrs(*schema_, function_.attrs);
      kernel_ = FindKernel(function_.name, function_.attrs);
    }
    if (kernel_ == nullptr || !kernel_->has_lowering()) Refuse();
    const ArgTypes inputs = InputTypes(*schema_, function_.attrs);
    const ArgTypes outputs = OutputTypes(*schema_, function_.attrs);
    Require(InputTypes(op.op_def(), op.attrs()) == inputs + outputs &&
                OutputTypes(op.op_def(), op.attrs()) == inputs,
            "Tin must list the inputs and outputs of {}, and Tout its inputs", function_.name);
  }

  Values Trace(const Values& inputs) const {
    const std::vector<Expression> given(inputs.begin(), inputs.end());
    std::vector<const Expression*> arguments;
    for (const Expression& input : given) arguments.push_back(&input);
    std::vector<Expression> outputs(op_.num_inputs() - op_.num_outputs());
    InnerDevice device(op_);
    const NodeView node(*schema_, function_.attrs, op_.node_name(), op_.num_outputs(),
                        static_cast<int>(outputs.size()));
    OpContext context(node, device, arguments, outputs);
    kernel_->Lower(context);
    Values results;
    for (const Expression& output : outputs) {
      if (!std::holds_alternative<Value>(output)) Refuse();
      results.push_back(std::get<Value>(output));
    }
    return results;
  }

 private:
  [[noreturn]] void Refuse() const {
    Fail(Code::kUnimplemented, "f must name an op that is compiled and gives plain tensors, got {}",
         function_.name);
  }

  void RequireLowOrder() const {
    int order = 1;
    for (const FunctionAttr* inner = &function_; inner->name == op_.op_name();
         inner = &inner->attrs.Get("f").Func())
      Require(++order <= kHighestOrder, "symbolic gradients go up to order {}", kHighestOrder);
  }

  const OpContext& op_;
  FunctionAttr function_;
  const OpDef* schema_;
  const Kernel* kernel_ = nullptr;
};

// What ZerosLike gives. It stands for an output that no gradient reached.
bool IsZeros(Value x) {
  if (x->opcode == Opcode::kBroadcast) x = x.operand(0);
  return x->literal && x.rank() == 0 && Identical(x->literal, Tensor::Zeros(x.dtype(), {}));
}

Values SymbolicGradient(OpContext& op) {
  const ForwardOp forward(op);
  const Values all = op.InputList("input");
  for (const Value value : all) {
    if (!IsFullyKnown(value.partial_dims())) throw UnknownShape();
  }
  Values seeds(all.begin() + op.num_outputs(), all.end());
  for (Value& seed : seeds) {
    if (!kInexact.Has(seed.dtype()) || IsZeros(seed)) seed = {};
  }
  return PullBack({all.begin(), all.begin() + op.num_outputs()}, seeds, [&](const Values& inputs) {
    Values results = forward.Trace(inputs);
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (!seeds[i]) continue;
      Require(seeds[i].dims() == results[i].dims(), "the gradient of output {} must have shape {}, got {}", i,
              results[i].dims(), seeds[i].dims());
    }
    return results;
  });
}

void ShapesOfInputs(ShapeContext& op) {
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i).shape = op.Input(i).shape;
}

const Registration kOps([](Registry& r) {
  r.Lower("SymbolicGradient", SymbolicGradient).Shape(ShapesOfInputs);
});

}  // namespace
}  // namespace millrace::gradients
