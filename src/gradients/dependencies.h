#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"

namespace millrace::gradients {

// A variable's handle has the gradient of its value, and a list has a list of gradients.
inline constexpr DTypeSet kDifferentiable = kInexact | kObjects;

// The tensors that vary with `xs`. Integers count only if one of `xs` is an integer itself.
class Dependents {
 public:
  Dependents(const Graph& graph, std::span<const Output> xs);

  bool Has(Output output) const { return xs_.contains(output) || (Has(*output.node) && Carries(output)); }
  // Whether one of its inputs varies.
  bool Has(const Node& node) const { return nodes_.contains(&node); }
  void Add(const Node& node) { nodes_.insert(&node); }

 private:
  bool Carries(Output output) const {
    return kDifferentiable.Has(output.dtype()) || (has_integers_ && IsInteger(output.dtype()));
  }

  std::unordered_set<Output, OutputHash> xs_;
  std::unordered_set<const Node*> nodes_;
  bool has_integers_ = false;
};

// The nodes that `outputs` need, by id. The search ends at each edge for which `ends` holds; a control edge
// has the index Consumer::kControl.
std::vector<const Node*> NodesBehind(std::span<const Output> outputs, FunctionRef<bool(Output)> ends);

}  // namespace millrace::gradients
