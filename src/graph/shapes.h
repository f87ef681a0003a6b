#pragma once

#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "ops/shape_inference.h"

namespace millrace {

// What is known of a graph's tensors before any run. Nothing is inferred until someone asks, so importing a
// model costs nothing here. Get one from Graph::shapes(), and hold the graph's mutex while you use it.
class GraphShapes {
 public:
  explicit GraphShapes(const Graph& graph) : graph_(graph) {}

  // Infers what leads to `output`. A node that can never run counts as unknown.
  const InferredValue& Of(Output output);
  // Infers the node's outputs now, and throws if it can never run on such inputs.
  void Check(const Node& node);

  // Add what a client knows. A shape that contradicts the inferred one is INVALID_ARGUMENT.
  void Refine(Output output, const PartialShape& shape);
  void SetHandle(Output output, DType dtype, PartialShape shape);

  // For Graph: a node's inputs or attrs changed, or all nodes from `count` on are gone.
  void Forget(const Node& node);
  void Truncate(int count);

 private:
  enum class State : uint8_t { kUnvisited, kWaitingForInputs, kInferred };
  struct Entry {
    State state = State::kUnvisited;
    std::vector<InferredValue> outputs;
  };

  // For the body of a function that a node of `caller` calls.
  GraphShapes(const Graph& body, GraphShapes& caller, std::span<const InferredValue> arguments);

  void InferUpTo(const Node& node);
  InferredValue InferredSoFar(Output output) const;
  std::vector<InferredValue> InputsOf(const Node& node) const;
  std::vector<InferredValue> Infer(const Node& node);
  void InferCall(const Node& node, std::span<const InferredValue> inputs,
                 std::vector<InferredValue>& outputs);
  void Store(const Node& node, std::vector<InferredValue> outputs);

  const Graph& graph_;
  std::vector<Entry> entries_;
  std::unordered_map<Output, InferredValue, OutputHash> given_;
  std::span<const InferredValue> arguments_;
  int call_depth_ = 0;
  // How many more nodes of function bodies the outermost call may look at.
  int64_t own_budget_ = 0;
  int64_t* budget_ = &own_budget_;
};

// Adds a node as a client does: with its shapes inferred, and not at all if they cannot be right.
Node* AddCheckedNode(Graph& graph, NodeSpec spec);

// The function that a node calls with all its inputs, if it is such a call.
std::optional<FunctionAttr> CalledFunction(const Node& node);

}  // namespace millrace
