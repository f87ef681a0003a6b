#include "loader/signature.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/name_list.h"
#include "graph/shapes.h"
#include "loader/dependencies.h"

namespace millrace {
namespace {

std::optional<size_t> Find(const std::vector<TensorInfo>& infos, std::string_view name) {
  for (size_t i = 0; i < infos.size(); ++i) {
    if (infos[i].key == name) return i;
  }
  const TensorName wanted = ParseTensorName(name);
  for (size_t i = 0; i < infos.size(); ++i) {
    const TensorName tensor = ParseTensorName(infos[i].tensor);
    if (tensor.node == wanted.node && tensor.index == wanted.index) return i;
  }
  return std::nullopt;
}

size_t IndexOf(const Signature& signature, const char* role, const std::vector<TensorInfo>& infos,
               std::string_view name) {
  if (const std::optional<size_t> index = Find(infos, name)) return *index;
  Fail(Code::kInvalidArgument, "the signature '{}' has no {} '{}'; it has {}", signature.name, role, name,
       ListOf(infos, &TensorInfo::key));
}

std::vector<Output> Bind(std::vector<TensorInfo>& infos, const Graph& graph) {
  std::vector<Output> tensors;
  for (TensorInfo& info : infos) info.dtype = tensors.emplace_back(graph.GetOutput(info.tensor)).dtype();
  return tensors;
}

TensorInfo Describe(Output tensor) {
  return {ToString(TensorName{tensor.node->name(), tensor.index}), ToString(tensor), tensor.dtype(),
          tensor.node->graph().shapes().Of(tensor).shape};
}

bool IsPlaceholder(const Node& node) { return node.op() == "Placeholder" || node.op() == "PlaceholderV2"; }

// Unpruned graphs also end in initialisers, savers, and the unused ends of conditionals.
bool LooksLikeResult(const Node& node) {
  if (node.num_inputs() == 0 || node.num_outputs() == 0 || !node.graph().Consumers(node).empty())
    return false;
  const bool is_branch = node.IsSwitch() || (node.op() == "Identity" && node.input(0).node->IsSwitch());
  const bool is_saver = node.op() == "Identity" && node.input(0).dtype() == DType::kString &&
                        node.input(0).node->num_inputs() == 0 && !node.control_inputs().empty();
  return !is_branch && !is_saver && !node.output(0).is_ref() && !IsObject(node.output(0).dtype());
}

std::vector<const Node*> LikelyResults(const Graph& graph) {
  std::vector<const Node*> inputs;
  std::vector<bool> follows_input(graph.num_nodes());
  std::ranges::copy_if(graph.nodes(), std::back_inserter(inputs),
                       [](const Node* n) { return IsPlaceholder(*n); });
  while (!inputs.empty()) {
    const Node* node = inputs.back();
    inputs.pop_back();
    for (const Consumer& consumer : graph.Consumers(*node)) {
      if (!follows_input[consumer.node->id()]) inputs.push_back(consumer.node);
      follows_input[consumer.node->id()] = true;
    }
  }
  // Only the best kind counts: a loop's unread counter, or a result that no input affects, is rarely wanted.
  std::vector<const Node*> by_kind[3];
  for (const Node* node : graph.nodes()) {
    if (LooksLikeResult(*node))
      by_kind[!follows_input[node->id()] ? 2 : node->IsExit() ? 1 : 0].push_back(node);
  }
  return !by_kind[0].empty() ? by_kind[0] : !by_kind[1].empty() ? by_kind[1] : by_kind[2];
}

// A key of the signature, or any tensor of the graph.
void AddTensor(const Signature& base, const char* role, const std::vector<TensorInfo>& known,
               const std::string& name, const Graph& graph, std::vector<TensorInfo>& infos) {
  const bool is_inner = !Find(known, name) && graph.FindNode(ParseTensorName(name).node) != nullptr;
  const TensorInfo info =
      is_inner ? Describe(graph.GetOutput(name)) : known[IndexOf(base, role, known, name)];
  if (!Find(infos, info.key)) infos.push_back(info);
}

}  // namespace

size_t Signature::InputIndex(std::string_view input) const { return IndexOf(*this, "input", inputs, input); }

size_t Signature::OutputIndex(std::string_view output) const {
  return IndexOf(*this, "output", outputs, output);
}

std::vector<Tensor> Signature::Arrange(std::span<const NamedTensor> given) const {
  std::vector<Tensor> values(feeds.size());
  for (const auto& [key, tensor] : given) {
    const size_t index = InputIndex(key);
    const TensorInfo& input = inputs[index];
    Require(tensor.dtype() == input.dtype, "the input '{}' takes {}, but was given {}", input.key,
            input.dtype, tensor.dtype());
    Require(AreCompatible(input.shape, tensor.dims()), "the input '{}' takes shape {}, but was given {}",
            input.key, input.shape, tensor.dims());
    Tensor& value = values[feed_indices[index]];
    Require(!value || Identical(value, tensor), "the input '{}' is the tensor {}, which is given two values",
            input.key, input.tensor);
    value = tensor;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& value = values[feed_indices[i]];
    if (!value) value = inputs[i].default_value;
    if (value) continue;
    Fail(Code::kInvalidArgument, "the input '{}' ({} {}) is missing; the signature '{}' takes {}",
         inputs[i].key, inputs[i].dtype, inputs[i].shape, name, ListOf(inputs, &TensorInfo::key));
  }
  return values;
}

Signature BindSignature(std::string name, SignatureDef definition, const Graph& graph) {
  Signature signature{std::move(name), std::move(definition.inputs), std::move(definition.outputs)};
  // An output may name an op to run, such as a training step, rather than a tensor.
  std::erase_if(signature.outputs, [&](const TensorInfo& output) {
    const Node* node = graph.FindNode(output.tensor);
    if (node == nullptr || (node->num_outputs() > 0 && output.dtype != DType::kInvalid)) return false;
    signature.targets.push_back(node);
    return true;
  });
  std::unordered_map<Output, size_t, OutputHash> feed_indices;
  for (const Output feed : Bind(signature.inputs, graph)) {
    const auto [position, is_new] = feed_indices.emplace(feed, signature.feeds.size());
    if (is_new) signature.feeds.push_back(feed);
    signature.feed_indices.push_back(position->second);
  }
  signature.fetches = Bind(signature.outputs, graph);
  return signature;
}

Signature GuessSignature(std::string name, const Graph& graph) {
  SignatureDef definition;
  const std::vector<const Node*> results = LikelyResults(graph);
  std::vector<const Node*> needed = Dependencies(results);
  std::ranges::sort(needed, {}, &Node::id);
  for (const Node* node : needed) {
    if (IsPlaceholder(*node)) definition.inputs.push_back(Describe(node->output(0)));
  }
  for (const Node* node : results) {
    for (int i = 0; i < (node->IsMerge() ? 1 : node->num_outputs()); ++i) {
      definition.outputs.push_back(Describe(node->output(i)));
    }
  }
  return BindSignature(std::move(name), std::move(definition), graph);
}

Signature CutSignature(const Signature& base, std::span<const std::string> inputs,
                       std::span<const std::string> outputs, const Graph& graph) {
  SignatureDef cut;
  for (const std::string& name : inputs) AddTensor(base, "input", base.inputs, name, graph, cut.inputs);
  for (const std::string& name : outputs) AddTensor(base, "output", base.outputs, name, graph, cut.outputs);
  if (outputs.empty()) cut.outputs = base.outputs;

  const std::vector<Output> fed = Bind(cut.inputs, graph);
  std::vector<const Node*> roots;
  for (const Output fetch : Bind(cut.outputs, graph)) roots.push_back(fetch.node);
  std::vector<bool> is_needed(graph.num_nodes());
  for (const Node* node : Dependencies(roots, fed)) is_needed[node->id()] = true;
  for (size_t i = 0; i < base.inputs.size(); ++i) {
    const Output feed = base.feeds[base.feed_indices[i]];
    if (is_needed[feed.node->id()] && std::ranges::find(fed, feed) == fed.end())
      cut.inputs.push_back(base.inputs[i]);
  }
  return BindSignature(base.name, std::move(cut), graph);
}

}  // namespace millrace
