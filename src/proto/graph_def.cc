#include "proto/graph_def.h"

#include <charconv>

#include "proto/merged_field.h"

namespace millrace {
namespace {

namespace node_field {
enum : uint32_t { kName = 1, kOp = 2, kInput = 3, kDevice = 4, kAttr = 5, kFullType = 7 };
}

namespace function_field {
enum : uint32_t {
  kSignature = 1,
  kNode = 3,
  kRet = 4,
  kAttr = 5,
  kControlRet = 6,
  kArgAttrs = 7,
  kArgAttr = 1,
};
}

namespace library_field {
enum : uint32_t { kFunction = 1, kGradient = 2 };
}

namespace version_field {
enum : uint32_t { kProducer = 1, kMinConsumer = 2, kBadConsumers = 3 };
}

namespace graph_field {
enum : uint32_t { kNode = 1, kLibrary = 2, kVersions = 4 };
}

// A GradientDef has the layout of such an entry too.
void ParseStringEntry(WireReader& reader, std::map<std::string, std::string>& map) {
  const WireReader::Entry entry = reader.MapEntry();
  map[std::string(entry.key)] = entry.value.rest();
}

void WriteStringMap(WireWriter& writer, uint32_t field, const std::map<std::string, std::string>& map) {
  for (const auto& [key, value] : map) writer.MapEntry(field, key, value);
}

void ParseArgAttrs(WireReader reader, std::map<uint32_t, AttrMap>& arg_attrs) {
  uint32_t position = 0;
  std::vector<AttrMap::Entry> attrs;
  while (reader.Next()) {
    if (reader.field() == kMapKey) position = reader.Int32();
    if (reader.field() != kMapValue) continue;
    for (WireReader value = reader.Message(); value.Next();) {
      if (value.field() == function_field::kArgAttr) attrs.push_back(ParseAttrEntry(value));
    }
  }
  arg_attrs[position] = AttrMap(std::move(attrs));
}

std::string FunctionName(std::string_view bytes) {
  MergedField signature;
  try {
    for (WireReader reader(bytes); reader.Next();) {
      if (reader.field() == function_field::kSignature) signature.Add(reader.Bytes());
    }
  } catch (const Error&) {
    // A damaged body matters only to a run that calls the function.
    if (signature.bytes().empty()) throw;
  }
  return ParseOpName(signature.bytes());
}

void AppendLibrary(std::string_view bytes, std::shared_ptr<const void> owner, LibraryDef& library) {
  if (owner == nullptr) {
    auto copy = std::make_shared<const std::string>(bytes);
    bytes = *copy;
    owner = std::move(copy);
  }
  for (WireReader reader(bytes); reader.Next();) {
    if (reader.field() == library_field::kGradient) ParseStringEntry(reader, library.gradients);
    if (reader.field() != library_field::kFunction) continue;
    const std::string_view function = reader.Bytes();
    library.functions.push_back({FunctionName(function), function, owner});
  }
}

}  // namespace

NodeDef ParseNodeDef(WireReader reader) {
  NodeDef node;
  std::vector<AttrMap::Entry> attrs;
  while (reader.Next()) {
    switch (reader.field()) {
      case node_field::kName: node.name = reader.Bytes(); break;
      case node_field::kOp: node.op = reader.Bytes(); break;
      case node_field::kInput: node.inputs.emplace_back(reader.Bytes()); break;
      case node_field::kDevice: node.device = reader.Bytes(); break;
      case node_field::kAttr: attrs.push_back(ParseAttrEntry(reader)); break;
      default: node.other_fields += reader.Verbatim();
    }
  }
  node.attrs = AttrMap(std::move(attrs));
  return node;
}

void Write(WireWriter& writer, const NodeDef& node) {
  writer.BytesIfSet(node_field::kName, node.name);
  writer.BytesIfSet(node_field::kOp, node.op);
  for (const std::string& input : node.inputs) writer.Bytes(node_field::kInput, input);
  writer.BytesIfSet(node_field::kDevice, node.device);
  WriteAttrs(writer, node_field::kAttr, node.attrs);
  writer.Verbatim(node.other_fields);
}

std::string WithFullType(std::string_view other_fields, std::string_view full_type) {
  WireWriter writer;
  for (WireReader reader(other_fields); reader.Next();) {
    if (reader.field() != node_field::kFullType) writer.Verbatim(reader.Verbatim());
  }
  writer.Bytes(node_field::kFullType, full_type);
  return writer.Take();
}

FunctionDef ParseFunctionDef(WireReader reader) {
  FunctionDef function;
  MergedField signature;
  std::vector<AttrMap::Entry> attrs;
  while (reader.Next()) {
    switch (reader.field()) {
      case function_field::kSignature: signature.Add(reader.Bytes()); break;
      case function_field::kNode: function.nodes.push_back(ParseNodeDef(reader.Message())); break;
      case function_field::kRet: ParseStringEntry(reader, function.ret); break;
      case function_field::kAttr: attrs.push_back(ParseAttrEntry(reader)); break;
      case function_field::kControlRet: ParseStringEntry(reader, function.control_ret); break;
      case function_field::kArgAttrs: ParseArgAttrs(reader.Message(), function.arg_attrs); break;
      default: function.other_fields += reader.Verbatim();
    }
  }
  function.signature = ParseOpDef(signature.bytes());
  function.attrs = AttrMap(std::move(attrs));
  return function;
}

void Write(WireWriter& writer, const FunctionDef& function) {
  WriteField(writer, function_field::kSignature, function.signature);
  for (const NodeDef& node : function.nodes) WriteField(writer, function_field::kNode, node);
  WriteStringMap(writer, function_field::kRet, function.ret);
  WriteAttrs(writer, function_field::kAttr, function.attrs);
  WriteStringMap(writer, function_field::kControlRet, function.control_ret);
  for (const auto& entry : function.arg_attrs) {
    writer.Nested(function_field::kArgAttrs, [&] {
      writer.Int(kMapKey, entry.first);
      writer.Nested(kMapValue, [&] { WriteAttrs(writer, function_field::kArgAttr, entry.second); });
    });
  }
  writer.Verbatim(function.other_fields);
}

SerializedFunction SerializedFunction::Of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {FunctionName(*owner), *owner, owner};
}

VersionDef ParseVersionDef(WireReader reader) {
  VersionDef versions;
  while (reader.Next()) {
    if (reader.field() == version_field::kProducer) versions.producer = reader.Int32();
    if (reader.field() == version_field::kMinConsumer) versions.min_consumer = reader.Int32();
    if (reader.field() != version_field::kBadConsumers) continue;
    reader.EachInt([&](int64_t version) { versions.bad_consumers.push_back(static_cast<int>(version)); });
  }
  return versions;
}

void Write(WireWriter& writer, const VersionDef& versions) {
  writer.IntIfSet(version_field::kProducer, versions.producer);
  writer.IntIfSet(version_field::kMinConsumer, versions.min_consumer);
  writer.PackedInts(version_field::kBadConsumers, versions.bad_consumers);
}

GraphDef ParseGraphDef(WireReader reader, const std::shared_ptr<const void>& owner) {
  const size_t total = reader.rest().size();
  GraphDef graph;
  MergedField versions;
  while (reader.Next()) {
    if (reader.field() == graph_field::kNode) graph.nodes.push_back(ParseNodeDef(reader.Message()));
    if (reader.field() == graph_field::kVersions) versions.Add(reader.Bytes());
    if (reader.field() != graph_field::kLibrary) continue;
    const std::string_view library = reader.Bytes();
    // A small library must not keep alive the bytes of weights that the nodes have copied.
    AppendLibrary(library, library.size() > total / 2 ? owner : nullptr, graph.library);
  }
  graph.versions = ParseVersionDef(versions.bytes());
  return graph;
}

void Write(WireWriter& writer, const GraphDef& graph) {
  for (const NodeDef& node : graph.nodes) WriteField(writer, graph_field::kNode, node);
  writer.Nested(graph_field::kLibrary, [&] {
    for (const SerializedFunction& function : graph.library.functions) {
      writer.Bytes(library_field::kFunction, function.bytes);
    }
    WriteStringMap(writer, library_field::kGradient, graph.library.gradients);
  });
  WriteField(writer, graph_field::kVersions, graph.versions);
}

TensorName ParseTensorName(std::string_view text) {
  if (text.starts_with('^')) return {text.substr(1), TensorName::kControl};
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {text, 0};
  const char* end = text.data() + text.size();
  int index = 0;
  const std::from_chars_result read = std::from_chars(text.data() + colon + 1, end, index);
  if (read.ec != std::errc() || read.ptr != end || index < 0) return {text, 0};
  return {text.substr(0, colon), index};
}

std::string ToString(const TensorName& name) {
  if (name.index == TensorName::kControl) return fmt::format("^{}", name.node);
  return name.index == 0 ? std::string(name.node) : fmt::format("{}:{}", name.node, name.index);
}

}  // namespace millrace
