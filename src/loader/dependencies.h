#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace millrace {

// The roots, and every node that they need when the tensors `fed` are given.
std::vector<const Node*> Dependencies(std::span<const Node* const> roots, std::span<const Output> fed = {});

}  // namespace millrace
