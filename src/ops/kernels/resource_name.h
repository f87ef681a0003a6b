#pragma once

#include <string>

#include "ops/node_view.h"
#include "ops/state/resource.h"

namespace millrace::ops {

inline bool IsNamed(const AttrMap& attrs) { return attrs.Get("shared_name").String() != kAnonymousName; }

// The name under which the store keeps the table or iterator that a node gives. Empty where each execution
// makes a new one.
inline std::string ResourceName(const NodeView& op) {
  const std::string& shared = op.attr("shared_name").String();
  if (!shared.empty() || op.node_name().empty()) return shared == kAnonymousName ? "" : shared;
  // With no shared name it belongs to its node alone. Shared names cannot start with an underscore.
  return (op.attr_or("use_node_name_sharing", false).Bool() ? "" : "_") + std::string(op.node_name());
}

}  // namespace millrace::ops
