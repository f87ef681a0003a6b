// Adding a node.

#include <set>

#include "capi/attr_values.h"
#include "capi/graph.h"
#include "graph/import.h"
#include "graph/shapes.h"
#include "proto/tensor_proto.h"

using namespace millrace;
using namespace millrace::capi;

struct TF_OperationDescription {
  // What one call of TF_AddInput or TF_AddInputList added.
  struct Argument {
    bool is_list;
    size_t count;
  };

  std::shared_ptr<Graph> graph;
  NodeSpec spec;
  std::vector<Argument> arguments;
  // The first mistake of a call that has no status.
  TF_Status mistake;
};

namespace {

void Record(TF_OperationDescription* desc, FunctionRef<void()> step) {
  if (desc != nullptr && desc->mistake.code == TF_OK) Guard(&desc->mistake, step);
}

void SetAttr(TF_OperationDescription* desc, const char* name, FunctionRef<AttrValue()> make) {
  Record(desc, [&] {
    AttrValue value = make();
    const AttrValue* earlier = desc->spec.attrs.Find(TextOf(name));
    if (earlier != nullptr && name != kColocationAttr && *earlier != value) {
      Fail(Code::kInvalidArgument, "Inconsistent values for attr '{}': {} vs. {}", name, *earlier, value);
    }
    desc->spec.attrs.Set(name, std::move(value));
  });
}

void SetAttr(TF_OperationDescription* desc, const char* name, TF_Status* status,
             FunctionRef<AttrValue()> make) {
  Guard(status, [&] {
    const AttrValue value = make();
    SetAttr(desc, name, [&] { return value; });
  });
}

void AddArgument(TF_OperationDescription* desc, const TF_Output* inputs, int count, bool is_list) {
  Record(desc, [&] {
    for (const Output input : OutputsOf(inputs, count)) desc->spec.inputs.push_back(input);
    desc->arguments.push_back({is_list, static_cast<size_t>(count)});
  });
}

void InferAttrs(TF_OperationDescription& desc) {
  const auto function = desc.graph->library().Find(desc.spec.op);
  const OpDef& op = function != nullptr ? function->signature : GetOpDef(desc.spec.op);
  Require(desc.arguments.size() == op.inputs.size(), "{} inputs specified of {} inputs in Op",
          desc.arguments.size(), op.inputs.size());
  const Output* input = desc.spec.inputs.data();
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const ArgDef& arg = op.inputs[i];
    Require(desc.arguments[i].is_list == arg.is_list(), "the input '{}' takes {}", arg.name,
            arg.is_list() ? "a list, not a single tensor" : "a single tensor, not a list");
    std::vector<DType> dtypes;
    for (; dtypes.size() < desc.arguments[i].count; ++input) {
      desc.graph->CheckOutput(*input);
      dtypes.push_back(input->dtype());
    }
    InferAttrsFromArg(arg, dtypes, desc.spec.attrs);
    const int length = ArgLength(arg, desc.spec.attrs);
    Require(length == std::ssize(dtypes), "the input '{}' has {} tensors, but its attr says {}", arg.name,
            dtypes.size(), length);
  }
}

TF_Operation* Finish(TF_OperationDescription* description, TF_Status* status, bool takes_lock) {
  const std::unique_ptr<TF_OperationDescription> desc(description);
  return Guard(status, [&] {
    std::unique_lock lock(Deref(desc.get(), "description").graph->mutex(), std::defer_lock);
    if (takes_lock) lock.lock();
    try {
      if (desc->mistake.code != TF_OK)
        throw Error(static_cast<Code>(desc->mistake.code), desc->mistake.message);
      InferAttrs(*desc);
    } catch (const Error& error) {
      const Code code = error.code() == Code::kOutOfRange ? Code::kInvalidArgument : error.code();
      Fail(code, "node '{}' ({}): {}", desc->spec.name, desc->spec.op, error.message());
    }
    return ToOperation(AddCheckedNode(*desc->graph, std::move(desc->spec)));
  });
}

}  // namespace

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* oper_name) {
  return Guard(nullptr, [&] {
    NodeSpec spec{.name = std::string(TextOf(oper_name)), .op = std::string(TextOf(op_type))};
    return new TF_OperationDescription{Deref(graph, "graph").graph, std::move(spec)};
  });
}

TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type, const char* oper_name) {
  return TF_NewOperation(graph, op_type, oper_name);
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status) {
  return Finish(desc, status, true);
}
TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* desc, TF_Status* status) {
  return Finish(desc, status, false);
}

void TF_AddInput(TF_OperationDescription* desc, TF_Output input) { AddArgument(desc, &input, 1, false); }

void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs, int num_inputs) {
  AddArgument(desc, inputs, num_inputs, true);
}

void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* input) {
  Record(desc, [&] { desc->spec.control_inputs.push_back(ToNode(input)); });
}

void TF_SetDevice(TF_OperationDescription* desc, const char* device) {
  Record(desc, [&] { desc->spec.device = TextOf(device); });
}

void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* op) {
  SetAttr(desc, kColocationAttr.data(), [&] {
    std::set<std::string> groups = {std::string(kColocationPrefix) + NodeOf(op).name()};
    if (const AttrValue* earlier = desc->spec.attrs.Find(kColocationAttr)) {
      groups.insert(earlier->Strings().begin(), earlier->Strings().end());
    }
    return std::vector<std::string>(groups.begin(), groups.end());
  });
}

void TF_SetAttrString(TF_OperationDescription* desc, const char* attr_name, const void* value,
                      size_t length) {
  SetAttr(desc, attr_name, [&] { return BytesOf(value, length); });
}

void TF_SetAttrStringList(TF_OperationDescription* desc, const char* attr_name, const void* const* values,
                          const size_t* lengths, int num_values) {
  SetAttr(desc, attr_name, [&] { return StringListAttr(values, lengths, num_values); });
}

void TF_SetAttrInt(TF_OperationDescription* desc, const char* attr_name, int64_t value) {
  SetAttr(desc, attr_name, [&] { return value; });
}

void TF_SetAttrIntList(TF_OperationDescription* desc, const char* attr_name, const int64_t* values,
                       int num_values) {
  SetAttr(desc, attr_name, [&] { return IntListAttr(values, num_values); });
}

void TF_SetAttrFloat(TF_OperationDescription* desc, const char* attr_name, float value) {
  SetAttr(desc, attr_name, [&] { return value; });
}

void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* attr_name, const float* values,
                         int num_values) {
  SetAttr(desc, attr_name, [&] { return FloatListAttr(values, num_values); });
}

void TF_SetAttrBool(TF_OperationDescription* desc, const char* attr_name, unsigned char value) {
  SetAttr(desc, attr_name, [&] { return value != 0; });
}

void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* attr_name, const unsigned char* values,
                        int num_values) {
  SetAttr(desc, attr_name, [&] { return BoolListAttr(values, num_values); });
}

void TF_SetAttrType(TF_OperationDescription* desc, const char* attr_name, TF_DataType value) {
  SetAttr(desc, attr_name, [&] { return ToDType(value); });
}

void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* attr_name, const TF_DataType* values,
                        int num_values) {
  SetAttr(desc, attr_name, [&] { return TypeListAttr(values, num_values); });
}

void TF_SetAttrShape(TF_OperationDescription* desc, const char* attr_name, const int64_t* dims,
                     int num_dims) {
  SetAttr(desc, attr_name, [&] { return ShapeOf(dims, num_dims); });
}

void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* attr_name, const int64_t* const* dims,
                         const int* num_dims, int num_shapes) {
  SetAttr(desc, attr_name, [&] { return ShapeListAttr(dims, num_dims, num_shapes); });
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* attr_name, const void* proto,
                                size_t proto_len, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return ParseShape(BytesOf(proto, proto_len)); });
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* desc, const char* attr_name,
                                    const void* const* protos, const size_t* proto_lens, int num_shapes,
                                    TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return ShapeProtoListAttr(protos, proto_lens, num_shapes); });
}

void TF_SetAttrTensor(TF_OperationDescription* desc, const char* attr_name, TF_Tensor* value,
                      TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return CopyTensor(value); });
}

void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* attr_name, TF_Tensor* const* values,
                          int num_values, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return TensorListAttr(values, num_values); });
}

void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* attr_name, const char* value,
                        size_t length) {
  SetAttr(desc, attr_name, [&] { return FunctionNameAttr(value, length); });
}

void TF_SetAttrPlaceholder(TF_OperationDescription* desc, const char* attr_name, const char* placeholder) {
  SetAttr(desc, attr_name, [&] { return AttrValue::OfPlaceholder(std::string(TextOf(placeholder))); });
}

void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* attr_name, const void* proto,
                          size_t proto_len, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return ProtoAttr(proto, proto_len); });
}
