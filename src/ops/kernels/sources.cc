// Ops that bring a value into a graph.

#include "ops/host_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

Tensor Const(HostContext& op) {
  const Tensor& value = op.attr("value").AsTensor();
  Require(value.dtype() == op.output_dtype(), "the value is {}, but the attr dtype is {}", value.dtype(),
          op.output_dtype());
  return value;
}

void ConstShape(ShapeContext& op) {
  const AttrValue& value = op.attr("value");
  op.Output(0).shape = value.TensorDims();
  if (ir::kMovable.Has(op.Output(0).dtype)) op.Output(0).constant = value.AsTensor();
}

// A placeholder that is fed never runs.
void Placeholder(HostContext& op) {
  Fail(Code::kInvalidArgument, "You must feed a value for placeholder tensor '{}' with dtype {} and shape {}",
       op.node_name(), op.output_dtype(), op.attr("shape").Shape());
}

const Registration kOps([](Registry& r) {
  r.Host({"Const", "HostConst"}, Const).Fixed().Shape(ConstShape);
  r.Host({"Placeholder", "PlaceholderV2"}, Placeholder).Shape(ShapeFromAttr);
});

}  // namespace
}  // namespace millrace::ops
