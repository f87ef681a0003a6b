#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "proto/saved_model_proto.h"

namespace millrace {

struct NamedTensor {
  std::string_view name;
  Tensor tensor;
};

// One way to call a model, tied to the tensors of its graph.
struct Signature {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  // Several inputs may name one tensor, which is then fed once: input i goes to feeds[feed_indices[i]].
  std::vector<Output> feeds;
  std::vector<size_t> feed_indices;
  // One for each output.
  std::vector<Output> fetches;
  // Ops that run for their effect alone.
  std::vector<const Node*> targets;

  // These take a key or a tensor's name. They throw INVALID_ARGUMENT, listing the keys that exist.
  size_t InputIndex(std::string_view input) const;
  size_t OutputIndex(std::string_view output) const;
  // The values of the feeds. It checks the inputs' names, dtypes and shapes, and fills in defaults.
  std::vector<Tensor> Arrange(std::span<const NamedTensor> given) const;
};

// Throws NOT_FOUND where the graph lacks one of the tensors.
Signature BindSignature(std::string name, SignatureDef definition, const Graph& graph);

// For a graph that has no signatures: from the placeholders to the results that nothing else reads.
Signature GuessSignature(std::string name, const Graph& graph);

// A call between any of a graph's tensors. Each name is a key of `base` or the name of a tensor. The result
// takes `inputs`, and those inputs of `base` that are still needed. With no `outputs`, it has those of
// `base`.
Signature CutSignature(const Signature& base, std::span<const std::string> inputs,
                       std::span<const std::string> outputs, const Graph& graph);

}  // namespace millrace
