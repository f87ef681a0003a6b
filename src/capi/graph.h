#pragma once

#include <memory>
#include <mutex>

#include "capi/status.h"
#include "graph/graph.h"
#include "tensorflow/c/c_api.h"

struct TF_Graph {
  std::shared_ptr<millrace::Graph> graph = std::make_shared<millrace::Graph>();
  // For the condition of a loop that is being built: the graph that the loop goes into, and its inputs.
  TF_Graph* parent = nullptr;
  std::vector<millrace::Output> parent_inputs;
};

struct TF_Function {
  millrace::FunctionDef definition;
};

namespace millrace::capi {

// A TF_Operation is a Node, and a TF_Output an Output.
static_assert(sizeof(TF_Output) == sizeof(Output) && offsetof(TF_Output, index) == offsetof(Output, index));

inline Node* ToNode(const TF_Operation* operation) {
  return reinterpret_cast<Node*>(const_cast<TF_Operation*>(operation));
}
inline Node& NodeOf(const TF_Operation* operation) { return Deref(ToNode(operation), "operation"); }
inline TF_Operation* ToOperation(const Node* node) {
  return reinterpret_cast<TF_Operation*>(const_cast<Node*>(node));
}
inline Output ToOutput(TF_Output output) { return {ToNode(output.oper), output.index}; }
inline TF_Output ToTfOutput(Output output) { return {ToOperation(output.node), output.index}; }

inline std::span<const Output> OutputsOf(const TF_Output* outputs, int count) {
  return ArrayOf(reinterpret_cast<const Output*>(outputs), count);
}
inline std::span<const Node* const> NodesOf(const TF_Operation* const* operations, int count) {
  return ArrayOf(reinterpret_cast<const Node* const*>(operations), count);
}

// Guards `body(Graph&)`, and holds the graph's mutex while it runs.
template <typename Body, typename... OnError>
auto WithGraph(const TF_Graph* graph, TF_Status* status, const Body& body, OnError... on_error) noexcept {
  const auto locked = [&] {
    const std::lock_guard lock(Deref(graph, "graph").graph->mutex());
    return body(*graph->graph);
  };
  return Guard(status, locked, on_error...);
}

}  // namespace millrace::capi
