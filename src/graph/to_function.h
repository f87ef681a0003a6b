#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace millrace {

// Which part of a graph becomes a function.
struct FunctionOutline {
  std::string name;
  // Each may read only the inputs and the others.
  std::vector<const Node*> body;
  std::vector<Output> inputs;
  std::vector<Output> outputs;
  std::vector<const Node*> control_outputs;
  // Either a name for each, or none, and then they are named after their nodes.
  std::vector<std::string> output_names;
  std::vector<std::string> control_output_names;
};

FunctionDef GraphToFunction(const Graph& graph, const FunctionOutline& outline);

}  // namespace millrace
