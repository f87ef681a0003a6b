#pragma once

#include "graph/graph.h"

namespace millrace {

NodeDef ToNodeDef(const Node& node);
GraphDef ToGraphDef(const Graph& graph);

}  // namespace millrace
