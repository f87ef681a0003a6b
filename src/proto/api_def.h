#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/op_def.h"
#include "proto/wire.h"

namespace millrace {

// How a generated binding should name and document an op.
struct ApiDef {
  // An input, output or attr.
  struct Part {
    std::string name;
    std::string rename_to;
    std::string description;
    AttrValue default_value;
  };

  std::string op;
  int visibility = 0;
  // Serialized.
  std::vector<std::string> endpoints;
  std::vector<Part> inputs;
  std::vector<Part> outputs;
  std::vector<Part> attrs;
  std::vector<std::string> input_order;
  std::string summary;
  std::string description;
  std::string description_prefix;
  std::string description_suffix;
};

// Everything under its own name.
ApiDef DefaultApiDef(const OpDef& op);
// An ApiDefs message in text form, where a string may also be written as lines between "<<END" and "END".
std::vector<ApiDef> ParseApiDefsText(std::string_view text);
// Throws FAILED_PRECONDITION where `changes` names a part that `base` lacks.
void MergeApiDef(ApiDef& base, const ApiDef& changes);
// Makes the documentation call each `part` by its new name.
void RenameInDocs(ApiDef& api);
void Write(WireWriter& writer, const ApiDef& api);

}  // namespace millrace
