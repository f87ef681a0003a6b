#include <algorithm>
#include <exception>
#include <forward_list>

#include "capi/attr_values.h"
#include "capi/eager/eager.h"
#include "graph/device_name.h"

using namespace millrace;
using namespace millrace::capi;

struct TFE_Op {
  TFE_Op(TFE_Context* context, const char* name)
      : context(context), operation(ContextOf(context).library(), TextOf(name)) {}

  // A copy that lasts as long as the op, whatever the op becomes.
  const char* Keep(const std::string& text) const {
    const auto found = std::find(kept.begin(), kept.end(), text);
    return (found != kept.end() ? *found : kept.emplace_front(text)).c_str();
  }

  TFE_Context* context;
  eager::Operation operation;
  // From a setter that has no status of its own.
  std::exception_ptr error;
  mutable std::forward_list<std::string> kept;
};

namespace {

eager::Operation& OperationOf(const TFE_Op* op) { return Deref(const_cast<TFE_Op*>(op), "op").operation; }

template <typename Maker>
void SetAttr(TFE_Op* op, const char* name, const Maker& make) noexcept {
  try {
    OperationOf(op).SetAttr(TextOf(name), make());
  } catch (...) {
    if (op != nullptr) op->error = std::current_exception();
  }
}

template <typename Maker>
void SetAttr(const TFE_Op* op, const char* name, TF_Status* status, const Maker& make) noexcept {
  Guard(status, [&] { OperationOf(op).SetAttr(TextOf(name), make()); });
}

FunctionAttr FunctionOf(const TFE_Op* op) { return {OperationOf(op).op_def().name, OperationOf(op).attrs()}; }

TF_AttrType TypeOfAttr(const eager::Operation& operation, std::string_view name, unsigned char* is_list) {
  const AttrDef* attr = operation.op_def().FindAttr(name);
  // Any call of a function may carry these two strings.
  const bool is_call_option = operation.is_function() && (name == "executor_type" || name == "config_proto");
  Require(attr != nullptr || is_call_option, "Attribute '{}' does not exist for this operation", name);
  const std::string_view type = attr != nullptr ? std::string_view(attr->type) : "string";
  Deref(is_list, "is_list") = type.starts_with("list(") ? 1 : 0;
  return AttrTypeOf(type);
}

void SetDevice(TFE_Op& op, const char* name) {
  op.operation.device = name != nullptr ? ToString(ParseDeviceName(name)) : "";
}

}  // namespace

TFE_Op* TFE_NewOp(TFE_Context* ctx, const char* op_or_function_name, TF_Status* status) {
  return Guard(status, [&] { return new TFE_Op(ctx, op_or_function_name); });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_OpReset(TFE_Op* op_to_reset, const char* op_or_function_name, const char* raw_device_name,
                 TF_Status* status) {
  Guard(status, [&] {
    TFE_Op fresh(Deref(op_to_reset, "op").context, op_or_function_name);
    SetDevice(fresh, raw_device_name);
    op_to_reset->operation = std::move(fresh.operation);
    op_to_reset->error = nullptr;
  });
}

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return Deref(op, "op").Keep(op->operation.op_def().name); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return Deref(op, "op").context; });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device_name, TF_Status* status) {
  Guard(status, [&] { SetDevice(Deref(op, "op"), device_name); });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return Deref(op, "op").Keep(op->operation.device); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Guard(status, [&] { OperationOf(op).AddInput(&HandleOf(input)); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs, TF_Status* status) {
  Guard(status, [&] {
    for (TFE_TensorHandle* input : ArrayOf(inputs, num_inputs)) HandleOf(input);
    OperationOf(op).AddInputList(HandlesOf(inputs, num_inputs));
  });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  return Guard(
      status, [&] { return static_cast<int>(OperationOf(op).inputs().size()); }, -1);
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return Guard(status, [&] {
    const eager::Handles& inputs = OperationOf(op).inputs();
    Require(static_cast<size_t>(index) < inputs.size(), "there is no input {}: the op has {}", index,
            inputs.size());
    return ToTfHandle(inputs[index]);
  });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* input_name, TF_Status* status) {
  const auto length = [&] {
    return InputRange(OperationOf(op).op_def(), OperationOf(op).AllAttrs(), TextOf(input_name)).size();
  };
  return Guard(status, length, -1);
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* output_name, TF_Status* status) {
  const auto length = [&] {
    return OutputRange(OperationOf(op).op_def(), OperationOf(op).AllAttrs(), TextOf(output_name)).size();
  };
  return Guard(status, length, -1);
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* attr_name, unsigned char* is_list, TF_Status* status) {
  return Guard(status, [&] { return TypeOfAttr(OperationOf(op), TextOf(attr_name), is_list); });
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context* ctx, const char* op_or_function_name, const char* attr_name,
                                  unsigned char* is_list, TF_Status* status) {
  return Guard(status, [&] {
    return TypeOfAttr(TFE_Op(ctx, op_or_function_name).operation, TextOf(attr_name), is_list);
  });
}

void TFE_OpSetAttrString(TFE_Op* op, const char* attr_name, const void* value, size_t length) {
  SetAttr(op, attr_name, [&] { return BytesOf(value, length); });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* attr_name, int64_t value) {
  SetAttr(op, attr_name, [&] { return value; });
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* attr_name, float value) {
  SetAttr(op, attr_name, [&] { return value; });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* attr_name, unsigned char value) {
  SetAttr(op, attr_name, [&] { return value != 0; });
}

void TFE_OpSetAttrType(TFE_Op* op, const char* attr_name, TF_DataType value) {
  SetAttr(op, attr_name, [&] { return ToDType(value); });
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* attr_name, const int64_t* dims, int num_dims,
                        TF_Status* out_status) {
  SetAttr(op, attr_name, out_status, [&] { return ShapeOf(dims, num_dims); });
}

void TFE_OpSetAttrFunction(TFE_Op* op, const char* attr_name, const TFE_Op* value) {
  SetAttr(op, attr_name, [&] { return FunctionOf(value); });
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* attr_name, const char* data, size_t length) {
  SetAttr(op, attr_name, [&] { return FunctionNameAttr(data, length); });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* attr_name, TF_Tensor* tensor, TF_Status* status) {
  SetAttr(op, attr_name, status, [&] { return CopyTensor(tensor); });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* attr_name, const void* const* values,
                             const size_t* lengths, int num_values) {
  SetAttr(op, attr_name, [&] { return StringListAttr(values, lengths, num_values); });
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* attr_name, const int64_t* values, int num_values) {
  SetAttr(op, attr_name, [&] { return IntListAttr(values, num_values); });
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* attr_name, const float* values, int num_values) {
  SetAttr(op, attr_name, [&] { return FloatListAttr(values, num_values); });
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* attr_name, const unsigned char* values, int num_values) {
  SetAttr(op, attr_name, [&] { return BoolListAttr(values, num_values); });
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* attr_name, const TF_DataType* values, int num_values) {
  SetAttr(op, attr_name, [&] { return TypeListAttr(values, num_values); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* attr_name, const int64_t** dims, const int* num_dims,
                            int num_values, TF_Status* out_status) {
  SetAttr(op, attr_name, out_status, [&] { return ShapeListAttr(dims, num_dims, num_values); });
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* attr_name, const TFE_Op** value, int num_values) {
  SetAttr(op, attr_name, [&] {
    std::vector<FunctionAttr> functions;
    for (const TFE_Op* function : ArrayOf(value, num_values)) functions.push_back(FunctionOf(function));
    return functions;
  });
}

void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name, const void* proto, size_t proto_len,
                             TF_Status* status) {
  SetAttr(op, attr_name, status, [&] { return ProtoAttr(proto, proto_len); });
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** retvals, int* num_retvals, TF_Status* status) {
  Guard(status, [&] {
    if (Deref(op, "op").error) std::rethrow_exception(op->error);
    const std::span<eager::Handle*> outputs = HandlesOf(retvals, Deref(num_retvals, "count of outputs"));
    *num_retvals = op->context->context.Execute(op->operation, outputs);
    op->operation.ClearInputs();
  });
}
