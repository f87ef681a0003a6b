#include "graph/export.h"

namespace millrace {

NodeDef ToNodeDef(const Node& node) {
  NodeDef definition{node.name(), node.op(), {}, node.device(), node.attrs(), node.spec().other_fields};
  for (const Output& input : node.inputs()) {
    definition.inputs.push_back(
        input.node == nullptr ? "" : ToString(TensorName{input.node->name(), input.index}));
  }
  for (const Node* source : node.control_inputs()) definition.inputs.push_back('^' + source->name());
  return definition;
}

GraphDef ToGraphDef(const Graph& graph) {
  GraphDef definition{{}, graph.versions(), graph.library().ToLibraryDef()};
  for (const Node* node : graph.nodes()) definition.nodes.push_back(ToNodeDef(*node));
  return definition;
}

}  // namespace millrace
