#include "graph/node_order.h"

namespace millrace {
namespace {

bool IsBackEdge(const NodeDef& source, const NodeDef& target, std::string_view input) {
  return (target.op == "Merge" || target.op == "RefMerge") &&
         (source.op == "NextIteration" || source.op == "RefNextIteration") && !input.starts_with('^');
}

}  // namespace

NodeIndex IndexByName(std::span<const NodeDef> nodes) {
  NodeIndex index(nodes.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    Require(index.emplace(nodes[i].name, i).second, "Node '{}' is not unique", nodes[i].name);
  }
  return index;
}

std::vector<int> DependencyOrder(std::span<const NodeDef> nodes,
                                 FunctionRef<int(std::string_view)> source_of) {
  enum class State : uint8_t { kNew, kOpen, kDone };
  struct Visit {
    int node;
    size_t next_input;
  };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<Visit> path;
  std::vector<int> order;
  const auto enter = [&](int node) {
    Require(states[node] != State::kOpen, "the graph has a cycle through node '{}'", nodes[node].name);
    if (states[node] == State::kDone) return;
    states[node] = State::kOpen;
    path.push_back({node, 0});
  };
  for (int root = 0; root < std::ssize(nodes); ++root) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      const NodeDef& node = nodes[visit.node];
      if (visit.next_input == node.inputs.size()) {
        states[visit.node] = State::kDone;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const std::string& input = node.inputs[visit.next_input++];
      const int source = source_of(input);
      if (source >= 0 && !IsBackEdge(nodes[source], node, input)) enter(source);
    }
  }
  return order;
}

}  // namespace millrace
