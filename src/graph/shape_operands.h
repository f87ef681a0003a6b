#pragma once

#include "base/function_ref.h"
#include "graph/graph.h"
#include "ops/shape_inference.h"

namespace millrace {

// For an op that takes its output's shape as a tensor: what is known of that shape although the tensor is not
// a constant, as with Reshape(x, Pack(batch, 28, 28)). `known` describes any tensor that leads to `node`.
PartialShape ShapeFromOperand(const Node& node, FunctionRef<InferredValue(Output)> known);

}  // namespace millrace
