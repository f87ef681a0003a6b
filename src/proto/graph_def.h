#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proto/attr_value.h"
#include "proto/op_def.h"
#include "proto/wire.h"

namespace millrace {

// In all of these, `other_fields` holds serialized fields that only round trips need.

struct NodeDef {
  std::string name;
  std::string op;
  // "node", "node:1" or "^node"; inside a function, "argument", "node:output:0" or "^node".
  std::vector<std::string> inputs;
  std::string device;
  AttrMap attrs;
  std::string other_fields;
};

NodeDef ParseNodeDef(WireReader reader);
void Write(WireWriter& writer, const NodeDef& node);
// A NodeDef's `other_fields`, with its FullTypeDef replaced.
std::string WithFullType(std::string_view other_fields, std::string_view full_type);

struct FunctionDef {
  OpDef signature;
  std::vector<NodeDef> nodes;
  // From the name of an output to the tensor that it returns, and from a control output to its node.
  std::map<std::string, std::string> ret;
  std::map<std::string, std::string> control_ret;
  AttrMap attrs;
  // By the position of the argument in the signature.
  std::map<uint32_t, AttrMap> arg_attrs;
  std::string other_fields;
};

FunctionDef ParseFunctionDef(WireReader reader);
void Write(WireWriter& writer, const FunctionDef& function);

// A FunctionDef of which only the name has been read. Most of a SavedModel's functions never run.
struct SerializedFunction {
  std::string name;
  std::string_view bytes;
  std::shared_ptr<const void> owner;

  static SerializedFunction Of(std::string bytes);
};

struct LibraryDef {
  std::vector<SerializedFunction> functions;
  // From the name of a function to that of its gradient.
  std::map<std::string, std::string> gradients;
};

// The GraphDef version of TensorFlow 2.19.
inline constexpr int kGraphDefVersion = 2129;

struct VersionDef {
  int producer = 0;
  int min_consumer = 0;
  std::vector<int> bad_consumers;
};

VersionDef ParseVersionDef(WireReader reader);
void Write(WireWriter& writer, const VersionDef& versions);

struct GraphDef {
  std::vector<NodeDef> nodes;
  VersionDef versions;
  LibraryDef library;
};

// The result never borrows from the caller. Given the `owner` of the bytes, it may share that instead of
// copying the functions.
GraphDef ParseGraphDef(WireReader reader, const std::shared_ptr<const void>& owner = nullptr);
void Write(WireWriter& writer, const GraphDef& graph);

// A reference to a node's output, as a GraphDef or a signature spells it.
struct TensorName {
  static constexpr int kControl = -1;

  std::string_view node;
  int index = 0;
};

// "node", "node:1" or "^node".
TensorName ParseTensorName(std::string_view text);
std::string ToString(const TensorName& name);

}  // namespace millrace
