#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace millrace {

// Adds nodes that give, for each of `xs`, the gradient of the sum of `ys`, each weighted by its seed. A seed
// that is missing or has no node is all ones. A result has no node where every path to that x is cut off.
// Names start with `prefix`, which must be unused; if it is empty, with "gradients", "gradients_1" and so on.
// On an error the graph stays as it was.
std::vector<Output> AddGradients(Graph& graph, std::string_view prefix, std::span<const Output> ys,
                                 std::span<const Output> xs, std::span<const Output> seeds = {});

}  // namespace millrace
