#include "proto/api_def.h"

#include "base/text.h"
#include "proto/text_format.h"

namespace millrace {
namespace {

using Part = ApiDef::Part;

enum Field : uint32_t {
  kOp = 1,
  kVisibility = 2,
  kEndpoint = 3,
  kInput = 4,
  kOutput = 5,
  kAttr = 6,
  kSummary = 7,
  kDescription = 8,
  kDescriptionPrefix = 9,
  kDescriptionSuffix = 10,
  kInputOrder = 11,
};

enum PartField : uint32_t {
  kName = 1,
  kRenameTo = 2,
  kArgDescription = 3,
  kAttrDefault = 3,
  kAttrDescription = 4
};

// Where a schema's documentation lies among its other fields.
enum SchemaField : uint32_t { kOpDefSummary = 5, kArgDefDescription = 2, kAttrDefDescription = 4 };

constexpr int kVisible = 1;

std::string FindText(std::string_view fields, uint32_t field) {
  std::string_view text;
  for (WireReader reader(fields); reader.Next();) {
    if (reader.field() == field) text = reader.Bytes();
  }
  return std::string(text);
}

Part ParsePart(WireReader reader, bool is_attr) {
  Part part;
  while (reader.Next()) {
    if (reader.field() == kName) part.name = reader.Bytes();
    if (reader.field() == kRenameTo) part.rename_to = reader.Bytes();
    if (reader.field() == (is_attr ? kAttrDescription : kArgDescription)) part.description = reader.Bytes();
    if (is_attr && reader.field() == kAttrDefault) part.default_value = ParseAttrValue(reader.Message());
  }
  return part;
}

void WriteParts(WireWriter& writer, uint32_t field, const std::vector<Part>& parts) {
  for (const Part& part : parts) {
    writer.Nested(field, [&] {
      writer.BytesIfSet(kName, part.name);
      writer.BytesIfSet(kRenameTo, part.rename_to);
      if (part.default_value != AttrValue()) WriteField(writer, kAttrDefault, part.default_value);
      writer.BytesIfSet(field == kAttr ? kAttrDescription : kArgDescription, part.description);
    });
  }
}

ApiDef ParseApiDef(WireReader reader) {
  ApiDef api;
  while (reader.Next()) {
    switch (reader.field()) {
      case kOp: api.op = reader.Bytes(); break;
      case kVisibility: api.visibility = reader.Int32(); break;
      case kEndpoint: api.endpoints.emplace_back(reader.Bytes()); break;
      case kInput: api.inputs.push_back(ParsePart(reader.Message(), false)); break;
      case kOutput: api.outputs.push_back(ParsePart(reader.Message(), false)); break;
      case kAttr: api.attrs.push_back(ParsePart(reader.Message(), true)); break;
      case kSummary: api.summary = reader.Bytes(); break;
      case kDescription: api.description = reader.Bytes(); break;
      case kDescriptionPrefix: api.description_prefix = reader.Bytes(); break;
      case kDescriptionSuffix: api.description_suffix = reader.Bytes(); break;
      case kInputOrder: api.input_order.emplace_back(reader.Bytes()); break;
      default: break;
    }
  }
  return api;
}

// Turns each `field: <<END`, its lines and the closing `END` into a field with an ordinary string.
std::string QuoteBlocks(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, '\n');
    const size_t colon = line.find(':');
    const size_t value = colon == line.npos ? colon : line.find_first_not_of(' ', colon + 1);
    if (value != line.npos && line.substr(value).starts_with("<<")) {
      const std::string_view end = line.substr(value + 2);
      plain.append(line.substr(0, value)) += '"';
      for (const char* separator = ""; !text.empty() && !text.starts_with(end); separator = "\\n") {
        plain += separator;
        for (const char c : TakeUntil(text, '\n')) (c == '"' || c == '\\' ? plain += '\\' : plain) += c;
      }
      plain += '"';
      line = TakeUntil(text, '\n');
      line.remove_prefix(std::min(line.size(), end.size()));
    }
    plain.append(line) += '\n';
  }
  return plain;
}

void MergeParts(std::vector<Part>& parts, const std::vector<Part>& changes, std::string_view op) {
  for (const Part& change : changes) {
    const auto part =
        std::find_if(parts.begin(), parts.end(), [&](const Part& p) { return p.name == change.name; });
    if (part == parts.end())
      Fail(Code::kFailedPrecondition, "{} has no such argument or attr as '{}'", op, change.name);
    if (!change.rename_to.empty()) part->rename_to = change.rename_to;
    if (!change.description.empty()) part->description = change.description;
    if (change.default_value != AttrValue()) part->default_value = change.default_value;
  }
}

void ReplaceAll(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size())
    text.replace(at, from.size(), to);
}

}  // namespace

ApiDef DefaultApiDef(const OpDef& op) {
  ApiDef api{.op = op.name,
             .visibility = kVisible,
             .summary = FindText(op.other_fields, kOpDefSummary),
             .description = op.description};
  WireWriter endpoint;
  endpoint.Bytes(kName, op.name);
  api.endpoints.push_back(endpoint.Take());
  const auto part_of = [](const ArgDef& arg) {
    return Part{arg.name, arg.name, FindText(arg.other_fields, kArgDefDescription)};
  };
  for (const ArgDef& arg : op.inputs) api.input_order.push_back(api.inputs.emplace_back(part_of(arg)).name);
  for (const ArgDef& arg : op.outputs) api.outputs.push_back(part_of(arg));
  for (const AttrDef& attr : op.attrs) {
    api.attrs.push_back(
        {attr.name, attr.name, FindText(attr.other_fields, kAttrDefDescription), attr.default_value});
  }
  return api;
}

std::vector<ApiDef> ParseApiDefsText(std::string_view text) {
  const std::string bytes = TextToWire(QuoteBlocks(text), "ApiDefs");
  std::vector<ApiDef> apis;
  for (WireReader reader(bytes); reader.Next();) apis.push_back(ParseApiDef(reader.Message()));
  return apis;
}

void MergeApiDef(ApiDef& base, const ApiDef& changes) {
  if (changes.visibility != 0) base.visibility = changes.visibility;
  if (!changes.endpoints.empty()) base.endpoints = changes.endpoints;
  MergeParts(base.inputs, changes.inputs, base.op);
  MergeParts(base.outputs, changes.outputs, base.op);
  MergeParts(base.attrs, changes.attrs, base.op);
  if (const std::vector<std::string>& order = changes.input_order; !order.empty()) {
    if (!std::is_permutation(order.begin(), order.end(), base.input_order.begin(), base.input_order.end())) {
      Fail(Code::kFailedPrecondition, "the arg_order of {} must name each of its inputs once", base.op);
    }
    base.input_order = order;
  }
  if (!changes.summary.empty()) base.summary = changes.summary;
  if (!changes.description.empty()) base.description = changes.description;
  if (!changes.description_prefix.empty())
    base.description = changes.description_prefix + '\n' + base.description;
  if (!changes.description_suffix.empty()) base.description += '\n' + changes.description_suffix;
}

void RenameInDocs(ApiDef& api) {
  std::vector<std::string*> docs = {&api.summary, &api.description};
  std::vector<const Part*> renamed;
  for (std::vector<Part>* parts : {&api.inputs, &api.outputs, &api.attrs}) {
    for (Part& part : *parts) {
      docs.push_back(&part.description);
      if (part.rename_to != part.name) renamed.push_back(&part);
    }
  }
  for (const Part* part : renamed) {
    for (std::string* doc : docs) ReplaceAll(*doc, '`' + part->name + '`', '`' + part->rename_to + '`');
  }
}

void Write(WireWriter& writer, const ApiDef& api) {
  writer.BytesIfSet(kOp, api.op);
  writer.IntIfSet(kVisibility, api.visibility);
  for (const std::string& endpoint : api.endpoints) writer.Bytes(kEndpoint, endpoint);
  WriteParts(writer, kInput, api.inputs);
  WriteParts(writer, kOutput, api.outputs);
  WriteParts(writer, kAttr, api.attrs);
  writer.BytesIfSet(kSummary, api.summary);
  writer.BytesIfSet(kDescription, api.description);
  for (const std::string& name : api.input_order) writer.Bytes(kInputOrder, name);
}

}  // namespace millrace
