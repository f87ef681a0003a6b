#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace millrace {

// A loop's condition or body, in a graph of its own. `inputs` stand for the loop variables.
struct LoopPart {
  const Graph& graph;
  std::span<const Output> inputs;
  std::span<const Output> outputs;
};

// Adds a frame of Enter, Merge, Switch, NextIteration and Exit nodes around copies of the two parts, with
// names under `name`. Returns the variables' last values. On an error no node is added.
std::vector<Output> AddWhileLoop(Graph& graph, const std::string& name, std::span<const Output> initial,
                                 const LoopPart& condition, const LoopPart& body);

}  // namespace millrace
