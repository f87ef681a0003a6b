#include "proto/op_def.h"

#include "proto/merged_field.h"
#include "proto/wire.h"

namespace millrace {
namespace {

namespace arg_field {
enum : uint32_t { kName = 1, kType = 3, kTypeAttr = 4, kNumberAttr = 5, kTypeListAttr = 6, kIsRef = 16 };
}

namespace attr_field {
enum : uint32_t { kName = 1, kType = 2, kDefault = 3, kHasMinimum = 5, kMinimum = 6, kAllowed = 7 };
}

namespace op_field {
enum : uint32_t {
  kName = 1,
  kInput = 2,
  kOutput = 3,
  kAttr = 4,
  kDescription = 6,
  kDeprecation = 8,
  kIsAggregate = 16,
  kIsStateful = 17,
  kIsCommutative = 18,
  kAllowsUninitializedInput = 19,
  kControlOutput = 20,
  kIsDistributedCommunication = 21,
  kDeprecationVersion = 1,
};
}

ArgDef ParseArgDef(WireReader reader) {
  ArgDef arg;
  while (reader.Next()) {
    switch (reader.field()) {
      case arg_field::kName: arg.name = reader.Bytes(); break;
      case arg_field::kType: arg.type = static_cast<DType>(reader.Int32()); break;
      case arg_field::kTypeAttr: arg.type_attr = reader.Bytes(); break;
      case arg_field::kNumberAttr: arg.number_attr = reader.Bytes(); break;
      case arg_field::kTypeListAttr: arg.type_list_attr = reader.Bytes(); break;
      case arg_field::kIsRef: arg.is_ref = reader.Bool(); break;
      default: arg.other_fields += reader.Verbatim();
    }
  }
  return arg;
}

void WriteArgDef(WireWriter& writer, uint32_t field, const ArgDef& arg) {
  writer.Nested(field, [&] {
    writer.BytesIfSet(arg_field::kName, arg.name);
    writer.IntIfSet(arg_field::kType, static_cast<int>(arg.type));
    writer.BytesIfSet(arg_field::kTypeAttr, arg.type_attr);
    writer.BytesIfSet(arg_field::kNumberAttr, arg.number_attr);
    writer.BytesIfSet(arg_field::kTypeListAttr, arg.type_list_attr);
    writer.IntIfSet(arg_field::kIsRef, arg.is_ref);
    writer.Verbatim(arg.other_fields);
  });
}

AttrDef ParseAttrDef(WireReader reader) {
  AttrDef attr;
  MergedField default_value;
  MergedField allowed_values;
  bool has_minimum = false;
  int64_t minimum = 0;
  while (reader.Next()) {
    switch (reader.field()) {
      case attr_field::kName: attr.name = reader.Bytes(); break;
      case attr_field::kType: attr.type = reader.Bytes(); break;
      case attr_field::kDefault: default_value.Add(reader.Bytes()); break;
      case attr_field::kHasMinimum: has_minimum = reader.Bool(); break;
      case attr_field::kMinimum: minimum = reader.Int(); break;
      case attr_field::kAllowed: allowed_values.Add(reader.Bytes()); break;
      default: attr.other_fields += reader.Verbatim();
    }
  }
  attr.default_value = ParseAttrValue(default_value.bytes());
  attr.allowed_values = ParseAttrValue(allowed_values.bytes());
  if (has_minimum) attr.minimum = minimum;
  return attr;
}

void WriteAttrDef(WireWriter& writer, const AttrDef& attr) {
  writer.BytesIfSet(attr_field::kName, attr.name);
  writer.BytesIfSet(attr_field::kType, attr.type);
  if (attr.has_default()) WriteField(writer, attr_field::kDefault, attr.default_value);
  writer.IntIfSet(attr_field::kHasMinimum, attr.minimum.has_value());
  writer.IntIfSet(attr_field::kMinimum, attr.minimum.value_or(0));
  if (attr.allowed_values.is_list()) WriteField(writer, attr_field::kAllowed, attr.allowed_values);
  writer.Verbatim(attr.other_fields);
}

int ParseDeprecation(WireReader reader) {
  int version = 0;
  while (reader.Next()) {
    if (reader.field() == op_field::kDeprecationVersion) version = reader.Int32();
  }
  return version;
}

}  // namespace

const AttrDef* OpDef::FindAttr(std::string_view attr_name) const {
  for (const AttrDef& attr : attrs) {
    if (attr.name == attr_name) return &attr;
  }
  return nullptr;
}

OpDef ParseOpDef(WireReader reader) {
  OpDef op;
  MergedField deprecation;
  while (reader.Next()) {
    switch (reader.field()) {
      case op_field::kName: op.name = reader.Bytes(); break;
      case op_field::kInput: op.inputs.push_back(ParseArgDef(reader.Message())); break;
      case op_field::kOutput: op.outputs.push_back(ParseArgDef(reader.Message())); break;
      case op_field::kAttr: op.attrs.push_back(ParseAttrDef(reader.Message())); break;
      case op_field::kDescription: op.description = reader.Bytes(); break;
      case op_field::kDeprecation: deprecation.Add(reader.Bytes()); break;
      case op_field::kIsAggregate: op.is_aggregate = reader.Bool(); break;
      case op_field::kIsStateful: op.is_stateful = reader.Bool(); break;
      case op_field::kIsCommutative: op.is_commutative = reader.Bool(); break;
      case op_field::kAllowsUninitializedInput: op.allows_uninitialized_input = reader.Bool(); break;
      case op_field::kControlOutput: op.control_outputs.emplace_back(reader.Bytes()); break;
      case op_field::kIsDistributedCommunication: op.is_distributed_communication = reader.Bool(); break;
      default: op.other_fields += reader.Verbatim();
    }
  }
  op.deprecated_since = ParseDeprecation(deprecation.bytes());
  return op;
}

std::string ParseOpName(WireReader reader) {
  std::string_view name;
  while (reader.Next()) {
    if (reader.field() == op_field::kName) name = reader.Bytes();
  }
  return std::string(name);
}

void Write(WireWriter& writer, const OpDef& op) {
  writer.BytesIfSet(op_field::kName, op.name);
  for (const ArgDef& arg : op.inputs) WriteArgDef(writer, op_field::kInput, arg);
  for (const ArgDef& arg : op.outputs) WriteArgDef(writer, op_field::kOutput, arg);
  for (const AttrDef& attr : op.attrs) writer.Nested(op_field::kAttr, [&] { WriteAttrDef(writer, attr); });
  writer.BytesIfSet(op_field::kDescription, op.description);
  if (op.deprecated_since != 0) {
    writer.Nested(op_field::kDeprecation,
                  [&] { writer.Int(op_field::kDeprecationVersion, op.deprecated_since); });
  }
  writer.IntIfSet(op_field::kIsAggregate, op.is_aggregate);
  writer.IntIfSet(op_field::kIsStateful, op.is_stateful);
  writer.IntIfSet(op_field::kIsCommutative, op.is_commutative);
  writer.IntIfSet(op_field::kAllowsUninitializedInput, op.allows_uninitialized_input);
  for (const std::string& name : op.control_outputs) writer.Bytes(op_field::kControlOutput, name);
  writer.IntIfSet(op_field::kIsDistributedCommunication, op.is_distributed_communication);
  writer.Verbatim(op.other_fields);
}

}  // namespace millrace
