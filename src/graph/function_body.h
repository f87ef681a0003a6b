#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"

namespace millrace {

// A function as a graph, for one set of attrs. Its nodes never change, so reading them needs no lock.
struct FunctionBody {
  // Substitutes `attrs` for the placeholders in the nodes' attrs. Prefer FunctionLibrary::Instantiate,
  // which caches.
  FunctionBody(std::shared_ptr<const FunctionDef> function, const AttrMap& attrs, FunctionLibrary& library);

  const std::string& name() const { return definition->signature.name; }

  std::shared_ptr<const FunctionDef> definition;
  // The arguments come first, and every node comes after its inputs, back edges apart.
  Graph graph;
  // One _Arg node for each flat input, with the attrs T and index and those that the function gives it.
  std::vector<Node*> arguments;
  std::vector<Output> results;
  // The nodes that must run although no result needs them.
  std::vector<Node*> control_results;
};

}  // namespace millrace
