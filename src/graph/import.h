#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace millrace {

// A list of "loc:@name": the nodes that must share a node's device.
inline constexpr std::string_view kColocationAttr = "_class";
inline constexpr std::string_view kColocationPrefix = "loc:@";

// A node's name in a GraphDef, and an output index or TensorName::kControl.
using ImportedName = std::pair<std::string, int>;

struct ImportOptions {
  // Goes before every name, with a slash.
  std::string prefix;
  // For nodes that ask for no device.
  std::string default_device;
  // Whether a name, or the prefix, that the graph already uses gets a suffix rather than being refused.
  bool uniquify_names = false;
  bool uniquify_prefix = false;
  // Whether a node may be colocated only with nodes that exist.
  bool validate_colocation = true;
  // Tensors of the GraphDef, and the existing ones that their consumers read instead.
  std::map<ImportedName, Output> input_map;
  // Existing nodes that run before all imported ones.
  std::vector<Node*> control_dependencies;
  std::vector<ImportedName> return_outputs;
  std::vector<std::string> return_nodes;
};

struct ImportResults {
  std::vector<Output> outputs;
  std::vector<Node*> nodes;
  // Keys of the input map that name nothing in the GraphDef and that no node read.
  std::vector<ImportedName> missing_unused_inputs;
};

// Adds the nodes, in any order, and the functions. It infers no shapes. On an error no node is added.
ImportResults ImportGraphDef(GraphDef definition, Graph& graph, const ImportOptions& options = {});

bool IsValidNodeName(std::string_view name);

}  // namespace millrace
