#pragma once

#include <string>

#include "ops/node_view.h"
#include "ops/state/resource.h"
#include "ops/state/variable.h"

namespace millrace::ops {

// The hidden variable of a stateful node, such as a random counter, for lowerings and host kernels alike.
// Eager ops have no name, so those with equal attrs share one.
inline std::string NodeStateKey(const NodeView& node) {
  return fmt::format("{}/{}/{}", node.op_name(), node.node_name(), node.attrs().Hash());
}

inline VariablePtr FindOrCreateNodeState(ResourceStore& node_states, const std::string& key,
                                         FunctionRef<Tensor()> initial) {
  return node_states.FindOrCreate<Variable>("", key, [&] {
    const Tensor value = initial();
    auto variable = std::make_shared<Variable>(key, value.dtype(), value.dims());
    variable->Assign(value);
    return variable;
  });
}

}  // namespace millrace::ops
