#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "proto/graph_def.h"

namespace millrace {

// The positions of NodeDefs, by name. Throws INVALID_ARGUMENT where two share one.
using NodeIndex = std::unordered_map<std::string_view, int>;
NodeIndex IndexByName(std::span<const NodeDef> nodes);

// The nodes' positions, each after those of its inputs, and otherwise as they came. `source_of` gives the
// position of the node that an input names, or -1 for one outside the list. The only cycles allowed close
// with a data edge from a NextIteration to a Merge, which the order ignores.
std::vector<int> DependencyOrder(std::span<const NodeDef> nodes,
                                 FunctionRef<int(std::string_view)> source_of);

}  // namespace millrace
