// The ops that shape a graph. The runtime carries them out, so most need only a shape rule here.

#include <algorithm>

#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

void SameAsInputs(ShapeContext& op) {
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i) = op.Input(i);
}

InferredValue WithoutElements(InferredValue value) {
  value.constant = Tensor();
  return value;
}

// A loop variable has its initial value only in the first iteration.
void LoopVariableShape(ShapeContext& op) { op.Output(0) = WithoutElements(op.Input(0)); }

void DefaultedPlaceholderShape(ShapeContext& op) {
  const PartialShape& declared = op.attr("shape").Shape();
  Require(AreCompatible(declared, op.Input(0).shape), "the default has shape {}, but the attr shape is {}",
          op.Input(0).shape, declared);
  op.Output(0).shape = declared;
}

void SwitchShape(ShapeContext& op) {
  Require(AreCompatible(op.Input(1).shape, Dims()), "pred must be a scalar, got shape {}", op.Input(1).shape);
  op.Output(0) = op.Output(1) = WithoutElements(op.Input(0));
}

void MergeShape(ShapeContext& op) {
  PartialShape shape = op.Input(0).shape;
  for (int i = 1; i < op.num_inputs(); ++i) KeepCommon(shape, op.Input(i).shape);
  op.Output(0).shape = shape;
  op.Output(1).shape = Dims();
}

Value ToBool(OpContext& op) {
  const Value x = op.Input(0);
  return x.rank() == 0 ? NotEqual(x, ZerosLike(x)) : op.builder().Full(DType::kBool, {}, x.size() > 0);
}

// Stands in one branch for a result that only the other computes. Nothing reads it.
Value FakeParam(OpContext& op) {
  Dims dims = op.attr("shape").Shape().value_or(Dims());
  std::replace(dims.begin(), dims.end(), kUnknownDim, int64_t{0});
  return op.builder().Zeros(op.output_dtype(), dims);
}

// The process is not Millrace's to end.
void Abort(OpContext& op) {
  Builder& builder = op.builder();
  Check(builder.Full(DType::kBool, {}, false), Code::kAborted, "the graph asked to abort: {}",
        {builder.Constant(Tensor::String(op.attr("error_msg").String()))});
}

const Registration kOps([](Registry& r) {
  r.Structural({"Identity", "RefIdentity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient",
                "GuaranteeConst", "DeepCopy", "DebugGradientIdentity", "DebugGradientRefIdentity",
                "XlaOptimizationBarrier", "_EagerConst", "NoOp", "ControlTrigger"},
               Role::kForward)
      .Shape(SameAsInputs);
  r.Structural("PlaceholderWithDefault", Role::kForward).Shape(DefaultedPlaceholderShape);

  r.Structural({"Switch", "RefSwitch"}, Role::kSwitch).Shape(SwitchShape).HostMemory({"pred"});
  r.Structural({"Merge", "RefMerge"}, Role::kMerge).Shape(MergeShape);
  r.Structural({"Enter", "RefEnter"}, Role::kEnter).Shape(LoopVariableShape);
  r.Structural({"Exit", "RefExit"}, Role::kExit).Shape(LoopVariableShape);
  r.Structural({"NextIteration", "RefNextIteration"}, Role::kNextIteration).Shape(LoopVariableShape);
  r.Structural("LoopCond", Role::kLoopCond).Shape(ScalarShape);

  // BatchFunction may gather the requests of several callers, but need not.
  r.Structural({"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"}, Role::kCall);
  r.Structural({"If", "StatelessIf", "_If"}, Role::kIf).HostMemory({"cond"});
  r.Structural({"Case", "StatelessCase"}, Role::kCase).HostMemory({"branch_index"});
  r.Structural({"While", "StatelessWhile", "_While"}, Role::kWhile);

  r.Lower("ToBool", ToBool);
  r.Lower("FakeParam", FakeParam).Shape(ShapeFromAttr);
  r.Lower("Abort", Abort);
});

}  // namespace
}  // namespace millrace::ops
