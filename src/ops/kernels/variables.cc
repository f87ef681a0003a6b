// Resource variables and TF1 ref variables. A ref is a resource too, which its consumers read.

#include "ops/host_context.h"
#include "ops/kernels/resource_name.h"
#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

// The op Variable dates from when a shape with no axes also meant an unknown one.
PartialShape DeclaredShape(const NodeView& op) {
  const PartialShape& shape = op.attr("shape").Shape();
  return op.op_name() == "Variable" && shape && shape->empty() ? PartialShape() : shape;
}

ObjectPtr NewVariable(const NodeView& op, std::string_view name) {
  return std::make_shared<Variable>(std::string(name), op.attr("dtype").Type(), DeclaredShape(op));
}

Tensor VariableHandle(HostContext& op) {
  const std::string& shared_name = op.attr("shared_name").String();
  const std::string_view name = shared_name.empty() ? op.node_name() : shared_name;
  if (!IsNamed(op.attrs()) || name.empty()) {
    return Tensor::Holding(DType::kResource, NewVariable(op, op.attr_or("debug_name", "").String()));
  }
  const VariablePtr variable = op.run().resources.FindOrCreate<Variable>(
      op.attr("container").String(), name, [&] { return NewVariable(op, name); });
  Require(variable->dtype() == op.attr("dtype").Type(), "the variable '{}' exists with dtype {}, not {}",
          name, variable->dtype(), op.attr("dtype").Type());
  return Tensor::Holding(DType::kResource, variable);
}

Tensor TemporaryVariable(HostContext& op) {
  auto variable =
      std::make_shared<Variable>(op.attr("var_name").String(), op.output_dtype(), DeclaredShape(op));
  Require(variable->declared_shape().has_value(), "a temporary variable needs a known shape");
  variable->Assign(Tensor::Zeros(variable->dtype(), *variable->declared_shape()));
  return Tensor::Holding(DType::kResource, variable);
}

void RefShape(ShapeContext& op) { op.Output(0).shape = DeclaredShape(op); }

void HandleShape(ShapeContext& op) {
  op.Output(0) = {.dtype = DType::kResource,
                  .shape = Dims(),
                  .handle_dtype = op.attr("dtype").Type(),
                  .handle_shape = DeclaredShape(op)};
}

void RequireDType(const NodeView& op, const Variable& variable) {
  Require(variable.dtype() == op.attr("dtype").Type(), "the variable '{}' has dtype {}, not {}",
          variable.name(), variable.dtype(), op.attr("dtype").Type());
}

Value ReadVariable(OpContext& op) {
  const VariablePtr variable = op.InputVariable(0);
  RequireDType(op, *variable);
  return op.Read(variable);
}

Tensor ReadVariableOnHost(HostContext& op) {
  const VariablePtr variable = ObjectOf<Variable>(op.Input(0));
  RequireDType(op, *variable);
  return variable->Read();
}

void RequireAssignable(const NodeView& op, const Variable& variable, const Dims& dims) {
  Require(!op.attr("validate_shape").Bool() || AreCompatible(variable.declared_shape(), dims),
          "cannot assign shape {} to the variable '{}' of shape {}", dims, variable.name(),
          variable.declared_shape());
}

// The ref spellings give the variable back.
void Update(OpContext& op, const VariablePtr& variable, Value value) {
  op.Write(variable, value);
  if (op.num_outputs() > 0) op.SetOutput(0, op.InputExpression(0));
}

void Assign(OpContext& op) {
  const VariablePtr variable = op.InputVariable(0);
  RequireAssignable(op, *variable, op.Input(1).partial_dims());
  Update(op, variable, op.Input(1));
}

void AssignOnHost(HostContext& op) {
  const VariablePtr variable = ObjectOf<Variable>(op.Input(0));
  RequireAssignable(op, *variable, op.Input(1).dims());
  variable->Assign(op.run().Keep(op.Input(1)));
  if (op.num_outputs() > 0) op.SetOutput(0, op.Input(0));
}

void AssignShape(ShapeContext& op) {
  if (!op.attr("validate_shape").Bool() || !op.Output(0).shape) op.Output(0).shape = op.Input(1).shape;
}

template <Opcode kOpcode>
void AssignCombined(OpContext& op) {
  const VariablePtr variable = op.InputVariable(0);
  const Value old = op.Read(variable);
  const Value delta = op.Input(1);
  Require(MergeDims(old.partial_dims(), delta.partial_dims()).has_value(),
          "cannot update the variable '{}' of shape {} by a tensor of shape {}", variable->name(),
          old.partial_dims(), delta.partial_dims());
  Update(op, variable, Binary(kOpcode, old, delta));
}

Value CountUpTo(OpContext& op) {
  const VariablePtr variable = op.InputVariable(0);
  const Value count = op.Read(variable);
  const int64_t limit = op.attr("limit").Int();
  Require(count.rank() == 0, "the counter must be a scalar, got shape {}", count.partial_dims());
  Check(Cast(count, DType::kI64) < limit, Code::kOutOfRange, fmt::format("Reached limit of {}", limit));
  op.Write(variable, count + 1);
  return count;
}

Value VariableShape(OpContext& op) {
  return op.builder().Ints(op.output_dtype(), op.Read(op.InputVariable(0)).dims());
}

Tensor IsInitialized(HostContext& op) {
  return Tensor::Scalar(ObjectOf<Variable>(op.Input(0))->is_initialized());
}

// Prepared graphs keep their handles, so a variable keeps its name and only gives up its memory.
void DestroyResource(HostContext& op) {
  const ObjectPtr& resource = op.Input(0).item<ObjectPtr>();
  Require(resource != nullptr, "the handle holds no resource");
  if (auto* variable = dynamic_cast<Variable*>(resource.get())) {
    if (!variable->is_initialized() && !op.attr("ignore_lookup_error").Bool()) {
      Fail(Code::kNotFound, "the variable '{}' does not exist", variable->name());
    }
    variable->Assign(Tensor());
  } else {
    op.run().resources.Erase(*resource);
  }
}

const Registration kOps([](Registry& r) {
  r.Host("VarHandleOp", VariableHandle).Fixed(IsNamed).Shape(HandleShape);
  r.Host({"Variable", "VariableV2"}, VariableHandle).Fixed().Shape(RefShape);
  r.Host("TemporaryVariable", TemporaryVariable).Shape(RefShape);
  r.Host("DestroyTemporaryVariable", [](HostContext& op) {
     return ObjectOf<Variable>(op.Input(0))->Read();
   }).Shape(ShapeOfFirstInput);
  r.Host({"VarIsInitializedOp", "IsVariableInitialized"}, IsInitialized).Shape(ScalarShape);
  r.Host("DestroyResourceOp", DestroyResource);
  r.Lower("ReadVariableOp", ReadVariable).OrOnHost(ReadVariableOnHost);
  r.Lower("AssignVariableOp", Assign).OrOnHost(AssignOnHost);
  r.Lower("Assign", Assign).OrOnHost(AssignOnHost).Shape(AssignShape);
  r.Lower({"AssignAdd", "AssignAddVariableOp"}, AssignCombined<Opcode::kAdd>);
  r.Lower({"AssignSub", "AssignSubVariableOp"}, AssignCombined<Opcode::kSubtract>);
  r.Lower({"CountUpTo", "ResourceCountUpTo"}, CountUpTo);
  r.Lower("VariableShape", VariableShape).Shape([](ShapeContext& op) {
    const PartialShape& shape = op.Input(0).handle_shape;
    op.Output(0).shape = Dims{shape ? std::ssize(*shape) : kUnknownDim};
  });
  // Reads never copy here, so there is nothing to switch off.
  r.Lower("DisableCopyOnRead", [](OpContext&) {});
});

}  // namespace
}  // namespace millrace::ops
