#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/function_body.h"
#include "ir/computation.h"
#include "ops/registry.h"

namespace millrace {
class Device;
}

namespace millrace::runtime {

// What a caller asks of a graph.
struct Request {
  std::span<const Output> feeds;
  std::span<const Output> fetches;
  std::span<const Node* const> targets;
  // Nodes that an earlier part of a partial run has executed, so that control edges from them are satisfied.
  std::span<const Node* const> done;
};

// An output of a flat node.
struct Port {
  int node;
  int index;

  friend bool operator==(const Port&, const Port&) = default;
};

// The part of a flat graph that makes one program.
struct Region {
  // Nodes of one output each, whose values come from outside.
  std::vector<int> arguments;
  std::vector<Port> results;
  std::vector<int> targets;
};

struct FlatNode {
  ops::Role role = ops::Role::kForward;
  // Null for the nodes that inlining adds to a function's start and end.
  const Node* node = nullptr;
  // Null where Millrace has no kernel for the op.
  const ops::Kernel* kernel = nullptr;
  ir::OriginPtr origin;
  // The SavedModel that confines it, or "".
  const std::string* model_folder = nullptr;
  // Its own or, failing that, its call's; null if there is none.
  const std::string* device_name = nullptr;
  // Whether the client's own graph gave that name.
  bool must_have_device = false;
  // Set by PlaceNodes.
  Device* device = nullptr;
  bool is_device_optional = false;
  // Tells apart the inlined copies of one function.
  int call = 0;
  // Takes the current value of the ref variable that is its input.
  bool reads_ref = false;
  // Runs even where a node that it waits for is on a branch that was not taken.
  bool ignores_dead_controls = false;
  // Waits for a function's effects, which may be on an untaken branch or inside a loop. Its first control is
  // the function's start.
  bool gathers_effects = false;
  int num_outputs = 0;
  // Which of the node's outputs its first is. Each output of an inlined call is a flat node of its own.
  int output_offset = 0;
  SmallVector<Port, 3> inputs;
  SmallVector<int, 2> controls;
  // For a While that was made from a frame: its condition and body.
  std::vector<Region> regions;

  bool lacks_kernel() const { return role == ops::Role::kCompute && kernel == nullptr && !reads_ref; }
};

// The nodes that a request needs, with function calls inlined and every read of a ref variable made explicit.
struct FlatGraph {
  std::deque<FlatNode> nodes;
  Region root;

  // What the nodes point into.
  struct Owned {
    // A flattened function's own body comes first.
    std::vector<std::shared_ptr<const FunctionBody>> bodies;
    // Model folders and device names.
    std::unordered_set<std::string> texts;
  };
  std::shared_ptr<Owned> owned = std::make_shared<Owned>();
};

// The caller holds the graph's mutex.
FlatGraph Flatten(const Graph& graph, const Request& request);
FlatGraph Flatten(const FunctionAttr& function, FunctionLibrary& library, const std::string& model_folder);

// Checks that the function takes the inputs of `call` from `first_input` on and, unless it is a loop's
// condition, gives its outputs.
void RequireSignature(const FunctionBody& function, const Node& call, int first_input, bool is_condition);

// Visits what a request could reach, on any branch and in any loop. The caller holds the graph's mutex.
void ForEachReachable(const Graph& graph, const Request& request, FunctionRef<void(const FlatNode&)> visit);

// Turns each frame of Enter, Merge, Switch, NextIteration and Exit nodes into one While node.
void StructureLoops(FlatGraph& graph);

// The nodes that a region needs, each after its inputs. It follows one result at a time, which keeps few
// values alive. Throws INVALID_ARGUMENT on a cycle; a loop's back edges count as none if `ignore_back_edges`.
std::vector<int> PostOrder(const FlatGraph& graph, const Region& region, bool ignore_back_edges = false);

}  // namespace millrace::runtime
