#include "gradients/gradients.h"

#include "gradients/backpropagation.h"
#include "gradients/dependencies.h"
#include "graph/import.h"
#include "graph/shapes.h"

namespace millrace {
namespace {

using namespace gradients;

std::string_view FirstPart(std::string_view name) { return name.substr(0, name.find('/')); }

std::string DefaultPrefix(const Graph& graph) {
  std::unordered_set<std::string_view> used;
  for (const Node* node : graph.nodes()) used.insert(FirstPart(node->name()));
  std::string prefix = "gradients";
  for (int number = 1; used.contains(prefix); ++number) prefix = fmt::format("gradients_{}", number);
  return prefix;
}

std::string CheckedPrefix(const Graph& graph, std::string_view prefix) {
  Require(IsValidNodeName(prefix), "the prefix '{}' is not a valid name for a node", prefix);
  for (const Node* node : graph.nodes()) {
    const std::string& name = node->name();
    Require(!name.starts_with(prefix) || (name.size() > prefix.size() && name[prefix.size()] != '/'),
            "prefix [{}] conflicts with the existing node [{}]", prefix, name);
  }
  return std::string(prefix);
}

void RequireConnected(std::span<const Output> ys, std::span<const Output> xs) {
  const auto behind = NodesBehind(ys, [](Output edge) { return edge.index == Consumer::kControl; });
  const std::unordered_set<const Node*> reached(behind.begin(), behind.end());
  for (const Output x : xs) {
    Require(reached.contains(x.node), "node '{}' is unreachable from the outputs, so it has no gradient",
            x.node->name());
  }
}

Term SeedOf(Scope& scope, Output y, Output given) {
  if (given.node == nullptr) return kNumbers.Has(y.dtype()) ? Op("OnesLike", {scope.Of(y)}) : Term();
  scope.graph().CheckOutput(given);
  if (y.dtype() == DType::kResource) return scope.Of(given);
  Require(given.dtype() == y.dtype(), "the gradient of '{}' must be {}, but '{}' is {}", y, y.dtype(), given,
          given.dtype());
  GraphShapes& shapes = scope.graph().shapes();
  const PartialShape shape = shapes.Of(y).shape;
  const PartialShape given_shape = shapes.Of(given).shape;
  if (AreCompatible(shape, given_shape)) return scope.Of(given);
  Require(given_shape->size() <= shape->size() && AreCompatible(shape, BroadcastDims(*shape, *given_shape)),
          "the gradient of '{}' must have shape {}, but '{}' has {}", y, shape, given, given_shape);
  return Op("BroadcastTo", {scope.Of(given), Shape(scope.Of(y))});
}

}  // namespace

std::vector<Output> AddGradients(Graph& graph, std::string_view prefix, std::span<const Output> ys,
                                 std::span<const Output> xs, std::span<const Output> seeds) {
  for (const Output y : ys) graph.CheckOutput(y);
  for (const Output x : xs) graph.CheckOutput(x);
  Scope scope(graph, prefix.empty() ? DefaultPrefix(graph) : CheckedPrefix(graph, prefix));
  RequireConnected(ys, xs);
  std::vector<Output> results(xs.size(), Output{nullptr, -1});
  try {
    Terms weights;
    for (size_t i = 0; i < ys.size(); ++i)
      weights.push_back(SeedOf(scope, ys[i], i < seeds.size() ? seeds[i] : Output()));
    const Terms found = Backpropagate(scope, ys, weights, xs);
    for (size_t i = 0; i < xs.size(); ++i) {
      if (found[i]) results[i] = scope.Result(found[i], xs[i]).output;
    }
  } catch (...) {
    scope.Abandon();
    throw;
  }
  scope.Commit();
  return results;
}

}  // namespace millrace
