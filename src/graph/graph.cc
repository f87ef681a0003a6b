#include "graph/graph.h"

#include <unordered_set>

#include "graph/shapes.h"

namespace millrace {
namespace {

void RemoveRepeats(std::vector<Node*>& nodes) {
  if (nodes.size() < 2) return;
  std::unordered_set<const Node*> seen;
  std::erase_if(nodes, [&](const Node* node) { return !seen.insert(node).second; });
}

[[noreturn]] void RethrowWithin(const Error& error, const Node& node) {
  throw error.Within(fmt::format("node '{}' ({})", node.name(), node.op()));
}

}  // namespace

std::string ToString(const Output& output) { return fmt::format("{}:{}", output.node->name(), output.index); }

Graph::Graph() : own_library_(std::make_unique<FunctionLibrary>()), library_(own_library_.get()) {}
Graph::Graph(FunctionLibrary& library) : library_(&library) {}
Graph::~Graph() = default;

GraphShapes& Graph::shapes() const {
  if (shapes_ == nullptr) shapes_ = std::make_unique<GraphShapes>(*this);
  return *shapes_;
}

Node* Graph::FindNode(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

Output Graph::GetOutput(std::string_view name) const {
  const TensorName parsed = ParseTensorName(name);
  Node* node = FindNode(parsed.node);
  if (node == nullptr) Fail(Code::kNotFound, "the graph has no node named '{}'", parsed.node);
  if (parsed.index < 0 || parsed.index >= node->num_outputs()) {
    Fail(Code::kNotFound, "the graph has no tensor '{}': that node has {} outputs", name,
         node->num_outputs());
  }
  return {node, parsed.index};
}

void Graph::CheckNode(const Node* node) const {
  Require(node != nullptr, "an operation is null");
  Require(node->graph_ == this, "node '{}' belongs to another graph", node->name());
}

void Graph::CheckOutput(Output output) const {
  CheckNode(output.node);
  if (output.index < 0 || output.index >= output.node->num_outputs()) {
    Fail(Code::kOutOfRange, "Node '{}' (type: '{}', num of outputs: {}) does not have output {}",
         output.node->name(), output.node->op(), output.node->num_outputs(), output.index);
  }
}

void Graph::CheckInput(const Node& node, int index, Output source) const {
  CheckOutput(source);
  const ArgType wanted = node.input_types()[index];
  Require(source.dtype() == wanted.dtype, "input {} must be {}, but '{}' is {}", index, wanted.dtype, source,
          source.dtype());
  Require(!wanted.is_ref || source.is_ref(), "input {} must be a ref, but '{}' is not", index, source);
}

std::string Graph::UniqueName(std::string_view stem) {
  std::string name(stem);
  if (FindNode(name) == nullptr) return name;
  int& suffix = last_suffix_[name];
  do {
    name = fmt::format("{}_{}", stem, ++suffix);
  } while (FindNode(name) != nullptr);
  return name;
}

const std::vector<Consumer>& Graph::Consumers(const Node& node) const {
  if (!edges_indexed_) {
    edges_indexed_ = true;
    for (Node* each : nodes_) IndexEdges(*each);
  }
  return consumers_[node.id()];
}

void Graph::IndexEdges(Node& node) const {
  if (!edges_indexed_) return;
  consumers_.resize(nodes_.size());
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Output source = node.input(i);
    if (source.node != nullptr) consumers_[source.node->id()].push_back({&node, i, source.index});
  }
  for (const Node* source : node.control_inputs()) {
    consumers_[source->id()].push_back({&node, Consumer::kControl, Consumer::kControl});
  }
}

void Graph::UnindexEdges(const Node& node) const {
  if (!edges_indexed_) return;
  const auto forget = [&](const Node* source) {
    if (source == nullptr) return;
    std::erase_if(consumers_[source->id()], [&](const Consumer& edge) { return edge.node == &node; });
  };
  for (const Output& source : node.inputs()) forget(source.node);
  for (const Node* source : node.control_inputs()) forget(source);
}

// Completes and checks what the node's spec says of its attrs and data inputs.
void Graph::Resolve(Node& node) const {
  const OpDef& op = node.op_def();
  FillDefaultAttrs(op, node.spec_.attrs);
  ValidateAttrs(op, node.attrs());
  node.input_types_ = InputTypes(op, node.attrs());
  node.output_types_ = OutputTypes(op, node.attrs());
  Require(node.input_types_.size() == node.inputs().size(), "expected {} inputs, got {}",
          node.input_types_.size(), node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (node.input(i).node != nullptr || !node.IsMerge()) CheckInput(node, i, node.input(i));
  }
}

Node* Graph::AddNode(NodeSpec spec) {
  Require(FindNode(spec.name) == nullptr, "Duplicate node name in graph: '{}'", spec.name);
  auto node = std::make_unique<Node>();
  node->graph_ = this;
  node->id_ = num_nodes();
  node->spec_ = std::move(spec);
  RemoveRepeats(node->spec_.control_inputs);
  try {
    if (FindOpDef(node->op()) == nullptr) node->function_ = library_->Find(node->op());
    node->op_def_ = node->op_is_function() ? &node->function_->signature : &GetOpDef(node->op());
    Resolve(*node);
    for (const Node* source : node->control_inputs()) CheckNode(source);
  } catch (const Error& error) {
    RethrowWithin(error, *node);
  }
  Node* added = storage_.emplace_back(std::move(node)).get();
  nodes_.push_back(added);
  by_name_.emplace(added->name(), added);
  IndexEdges(*added);
  return added;
}

void Graph::Truncate(int count) {
  if (shapes_ != nullptr) shapes_->Truncate(count);
  if (count == num_nodes() - 1) {
    UnindexEdges(*nodes_.back());
  } else if (count < num_nodes()) {
    edges_indexed_ = false;
    consumers_.clear();
  }
  for (; num_nodes() > count; nodes_.pop_back()) by_name_.erase(nodes_.back()->name());
  storage_.resize(nodes_.size());
  std::erase_if(models_, [&](const Model& model) { return model.first >= count; });
}

void Graph::Mutate(Node& node, FunctionRef<void()> change) {
  UnindexEdges(node);
  change();
  IndexEdges(node);
  version_.fetch_add(1, std::memory_order_release);
}

void Graph::SetInput(Node& node, int index, Output source) {
  CheckNode(&node);
  try {
    if (index < 0 || index >= node.num_inputs()) {
      Fail(Code::kOutOfRange, "it has {} inputs, and so no input {}", node.num_inputs(), index);
    }
    CheckInput(node, index, source);
  } catch (const Error& error) {
    RethrowWithin(error, node);
  }
  Mutate(node, [&] { node.spec_.inputs[index] = source; });
  if (shapes_ != nullptr) shapes_->Forget(node);
}

void Graph::AddControlInput(Node& node, Node& source) {
  CheckNode(&node);
  CheckNode(&source);
  std::vector<Node*>& sources = node.spec_.control_inputs;
  if (std::find(sources.begin(), sources.end(), &source) != sources.end()) return;
  Mutate(node, [&] { sources.push_back(&source); });
}

void Graph::ClearControlInputs(Node& node) {
  CheckNode(&node);
  Mutate(node, [&] { node.spec_.control_inputs.clear(); });
}

void Graph::SetAttrs(Node& node, AttrMap attrs, std::span<const Output> appended_inputs) {
  CheckNode(&node);
  Node changed = node;
  changed.spec_.attrs = std::move(attrs);
  changed.spec_.inputs.insert(changed.spec_.inputs.end(), appended_inputs.begin(), appended_inputs.end());
  try {
    Resolve(changed);
    const ArgTypes& before = node.output_types();
    Require(changed.num_outputs() >= node.num_outputs() &&
                std::equal(before.begin(), before.end(), changed.output_types().begin()),
            "new attrs may not remove an output or change its dtype");
  } catch (const Error& error) {
    RethrowWithin(error, node);
  }
  // Field by field, since the index by name points into the node's own name.
  Mutate(node, [&] {
    node.spec_.attrs = std::move(changed.spec_.attrs);
    node.spec_.inputs = std::move(changed.spec_.inputs);
    node.input_types_ = changed.input_types_;
    node.output_types_ = changed.output_types_;
  });
  if (shapes_ != nullptr) shapes_->Forget(node);
}

void Graph::SetDevice(Node& node, std::string device) {
  CheckNode(&node);
  Mutate(node, [&] { node.spec_.device = std::move(device); });
}

void Graph::SetOtherFields(Node& node, std::string fields) {
  CheckNode(&node);
  node.spec_.other_fields = std::move(fields);
}

}  // namespace millrace
