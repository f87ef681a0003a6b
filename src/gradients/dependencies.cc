#include "gradients/dependencies.h"

namespace millrace::gradients {

Dependents::Dependents(const Graph& graph, std::span<const Output> xs) : xs_(xs.begin(), xs.end()) {
  std::vector<const Node*> pending;
  for (const Output x : xs) {
    has_integers_ |= IsInteger(x.dtype());
    pending.push_back(x.node);
  }
  while (!pending.empty()) {
    const Node* source = pending.back();
    pending.pop_back();
    for (const Consumer& edge : graph.Consumers(*source)) {
      const bool varies = edge.output_index != Consumer::kControl && Has(source->output(edge.output_index));
      if (varies && nodes_.insert(edge.node).second) pending.push_back(edge.node);
    }
  }
}

std::vector<const Node*> NodesBehind(std::span<const Output> outputs, FunctionRef<bool(Output)> ends) {
  std::vector<const Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto follow = [&](Output edge) {
    Require(edge.node != nullptr, "a loop of the graph is not closed yet");
    if (!ends(edge) && seen.insert(edge.node).second) nodes.push_back(edge.node);
  };
  for (const Output output : outputs) follow(output);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Output input : nodes[i]->inputs()) follow(input);
    for (Node* control : nodes[i]->control_inputs()) follow({control, Consumer::kControl});
  }
  std::sort(nodes.begin(), nodes.end(), [](const Node* a, const Node* b) { return a->id() < b->id(); });
  return nodes;
}

}  // namespace millrace::gradients
