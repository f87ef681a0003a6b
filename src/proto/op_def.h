#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/attr_value.h"

namespace millrace {

// An input or output. It is one tensor, `number_attr` tensors of one dtype, or one for each dtype in
// `type_list_attr`.
struct ArgDef {
  std::string name;
  DType type = DType::kInvalid;
  std::string type_attr;
  std::string number_attr;
  std::string type_list_attr;
  bool is_ref = false;
  std::string other_fields;

  bool is_list() const { return !number_attr.empty() || !type_list_attr.empty(); }
};

struct AttrDef {
  std::string name;
  // "int", "list(type)" and so on.
  std::string type;
  // These two are of kind kNone where the schema has none.
  AttrValue default_value;
  AttrValue allowed_values;
  // The least value of an int, or the least length of a list.
  std::optional<int64_t> minimum;
  std::string other_fields;

  bool has_default() const { return default_value.kind() != AttrValue::Kind::kNone; }
};

// The schema of an op, or the signature of a function. `other_fields` holds serialized fields that only
// round trips need.
struct OpDef {
  std::string name;
  std::vector<ArgDef> inputs;
  std::vector<ArgDef> outputs;
  std::vector<AttrDef> attrs;
  std::vector<std::string> control_outputs;
  std::string description;
  // The GraphDef version from which the op is refused, or 0.
  int deprecated_since = 0;
  bool is_stateful = false;
  bool is_commutative = false;
  bool is_aggregate = false;
  bool allows_uninitialized_input = false;
  bool is_distributed_communication = false;
  std::string other_fields;

  const AttrDef* FindAttr(std::string_view attr_name) const;
};

OpDef ParseOpDef(WireReader reader);
// Reads no further than the name.
std::string ParseOpName(WireReader reader);
void Write(WireWriter& writer, const OpDef& op);

// The schema of a TensorFlow op, or null. It is decoded on first use and lives as long as the process.
const OpDef* FindOpDef(std::string_view name);
// Throws NOT_FOUND instead.
const OpDef& GetOpDef(std::string_view name);
// In order, with the hidden ops, whose names start with an underscore.
std::vector<std::string_view> AllOpNames();

// The type of one tensor that goes into or out of a node.
struct ArgType {
  DType dtype = DType::kInvalid;
  bool is_ref = false;

  friend bool operator==(const ArgType& a, const ArgType& b) = default;
};
using ArgTypes = SmallVector<ArgType, 3>;

// Protos and the C API spell a ref type as its dtype plus 100.
ArgType DecodeRefType(DType number);
DType EncodeRefType(ArgType type);

// Positions [first, last) among a node's flat inputs or outputs.
struct ArgRange {
  int first = 0;
  int last = 0;

  int size() const { return last - first; }
};

// Far above any real model, and low enough that a made-up length attr cannot exhaust memory.
inline constexpr int kMaxArgumentCount = 1 << 20;

// The functions below throw INVALID_ARGUMENT where the attrs do not fit the schema.

void FillDefaultAttrs(const OpDef& op, AttrMap& attrs);
// Checks presence, kinds, minimums and allowed values. Attrs that the schema lacks are let through, so
// that graphs from a newer TensorFlow load.
void ValidateAttrs(const OpDef& op, const AttrMap& attrs);
void ValidateAttr(const AttrDef& attr, const AttrValue& value);

// How many tensors an argument stands for.
int ArgLength(const ArgDef& arg, const AttrMap& attrs);
ArgTypes InputTypes(const OpDef& op, const AttrMap& attrs);
ArgTypes OutputTypes(const OpDef& op, const AttrMap& attrs);
ArgRange InputRange(const OpDef& op, const AttrMap& attrs, std::string_view name);
ArgRange OutputRange(const OpDef& op, const AttrMap& attrs, std::string_view name);

// Sets the type and length attrs that follow from passing tensors of `dtypes` as `arg`. An attr that is
// already set stays.
void InferAttrsFromArg(const ArgDef& arg, std::span<const DType> dtypes, AttrMap& attrs);

}  // namespace millrace
