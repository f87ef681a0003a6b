#include "graph/shapes.h"

#include "graph/function_body.h"
#include "graph/shape_operands.h"

namespace millrace {
namespace {

using Kind = AttrValue::Kind;

// Past these, a call's shapes are unknown. They end recursion, and calls that multiply at every level.
constexpr int kMostCallDepth = 32;
constexpr int64_t kMostCalledNodes = 200'000;

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node.op()) != ops.end();
}

std::vector<InferredValue> UnknownOutputs(const Node& node) {
  std::vector<InferredValue> outputs;
  for (const ArgType type : node.output_types()) outputs.push_back({.dtype = type.dtype});
  return outputs;
}

// The attr's shapes, where it has one for each output.
const std::vector<PartialShape>* DeclaredShapes(const Node& node, std::string_view attr) {
  const AttrValue* value = node.attrs().Find(attr);
  const bool fits =
      value != nullptr && value->kind() == Kind::kShapes && value->list_size() == node.num_outputs();
  return fits ? &value->Shapes() : nullptr;
}

// Adds what `more` knows, unless the two disagree.
void Narrow(PartialShape& shape, const PartialShape& more) {
  if (more && AreCompatible(shape, more)) shape = shape ? MergeDims(*shape, *more) : more;
}

InferredValue WithoutConstant(InferredValue value) {
  value.constant = Tensor();
  return value;
}

// A back edge arrives unknown, and so a loop variable has no shape; what its handle holds stays the same.
void InferMerge(std::span<const InferredValue> inputs, std::span<InferredValue> outputs) {
  outputs[0] = WithoutConstant(inputs[0]);
  for (const InferredValue& input : inputs) {
    KeepCommon(outputs[0].shape, input.shape);
    if (input.handle_dtype != DType::kInvalid) KeepCommon(outputs[0].handle_shape, input.handle_shape);
  }
  outputs[1].shape = Dims();
}

void RequireScalar(const InferredValue& predicate) {
  Require(AreCompatible(predicate.shape, Dims()), "the predicate must be a scalar, got shape {}",
          predicate.shape);
}

// The ops that the runtime carries out itself. Returns false for any other.
bool InferControlFlow(const Node& node, std::span<const InferredValue> inputs,
                      std::span<InferredValue> outputs) {
  if (node.IsMerge()) {
    InferMerge(inputs, outputs);
  } else if (node.IsSwitch() || node.op() == "_SwitchN") {
    RequireScalar(inputs[1]);
    std::fill(outputs.begin(), outputs.end(), WithoutConstant(inputs[0]));
  } else if (node.op() == "LoopCond") {
    RequireScalar(inputs[0]);
    outputs[0].shape = Dims();
  } else if (node.IsEnter() && node.attrs().Get("is_constant").Bool()) {
    outputs[0] = inputs[0];
  } else if (node.IsEnter() || node.IsExit() || node.IsNextIteration() ||
             IsOneOf(node, {"While", "StatelessWhile"})) {
    std::transform(inputs.begin(), inputs.end(), outputs.begin(), WithoutConstant);
  } else if (!IsOneOf(node, {"If", "StatelessIf", "Case", "StatelessCase"})) {
    return false;
  }
  if (const auto* declared = DeclaredShapes(node, "output_shapes")) {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].shape = (*declared)[i];
  }
  return true;
}

bool IsBackEdge(const Node& node, int input) {
  const Node* source = node.input(input).node;
  return node.IsMerge() && (source == nullptr || source->IsNextIteration());
}

bool HasPlaceholderAttr(const Node& node) {
  return std::any_of(node.attrs().begin(), node.attrs().end(),
                     [](const AttrMap::Entry& attr) { return attr.second.kind() == Kind::kPlaceholder; });
}

// A call whose writer recorded its shapes needs neither its inputs nor its body.
bool IsAnnotatedCall(const Node& node) {
  return DeclaredShapes(node, "_output_shapes") != nullptr && CalledFunction(node);
}

}  // namespace

std::optional<FunctionAttr> CalledFunction(const Node& node) {
  if (node.op_is_function()) return FunctionAttr{node.op(), node.attrs()};
  if (!IsOneOf(node, {"PartitionedCall", "StatefulPartitionedCall"})) return std::nullopt;
  return node.attrs().Get("f").Func();
}

GraphShapes::GraphShapes(const Graph& body, GraphShapes& caller, std::span<const InferredValue> arguments)
    : graph_(body), arguments_(arguments), call_depth_(caller.call_depth_ + 1), budget_(caller.budget_) {}

const InferredValue& GraphShapes::Of(Output output) {
  graph_.CheckOutput(output);
  InferUpTo(*output.node);
  return entries_[output.node->id()].outputs[output.index];
}

void GraphShapes::InferUpTo(const Node& node) {
  entries_.resize(graph_.num_nodes());
  std::vector<std::pair<const Node*, int>> path;
  const auto enter = [&](const Node* next) {
    if (entries_[next->id()].state != State::kUnvisited) return;
    path.emplace_back(next, IsAnnotatedCall(*next) ? next->num_inputs() : 0);
    entries_[next->id()].state = State::kWaitingForInputs;
  };
  for (enter(&node); !path.empty();) {
    const auto [current, next_input] = path.back();
    if (next_input < current->num_inputs()) {
      ++path.back().second;
      if (!IsBackEdge(*current, next_input)) enter(current->input(next_input).node);
      continue;
    }
    try {
      Store(*current, Infer(*current));
    } catch (const Error&) {
      Store(*current, UnknownOutputs(*current));
    }
    path.pop_back();
  }
}

void GraphShapes::Check(const Node& node) {
  for (const Output& input : node.inputs()) {
    if (input.node != nullptr) InferUpTo(*input.node);
  }
  entries_.resize(graph_.num_nodes());
  try {
    Store(node, Infer(node));
  } catch (const Error& error) {
    std::string shapes;
    for (const InferredValue& input : InputsOf(node))
      shapes += (shapes.empty() ? "" : ", ") + ToString(input.shape);
    throw error.Within(fmt::format("node '{}' ({}) with input shapes ({})", node.name(), node.op(), shapes));
  }
}

InferredValue GraphShapes::InferredSoFar(Output output) const {
  const Entry& entry = entries_[output.node->id()];
  return entry.state == State::kInferred ? entry.outputs[output.index]
                                         : InferredValue{.dtype = output.dtype()};
}

std::vector<InferredValue> GraphShapes::InputsOf(const Node& node) const {
  std::vector<InferredValue> inputs;
  for (int i = 0; i < node.num_inputs(); ++i) {
    inputs.push_back(IsBackEdge(node, i) ? InferredValue{.dtype = node.input_types()[i].dtype}
                                         : InferredSoFar(node.input(i)));
  }
  return inputs;
}

std::vector<InferredValue> GraphShapes::Infer(const Node& node) {
  std::vector<InferredValue> outputs = UnknownOutputs(node);
  if (HasPlaceholderAttr(node) || IsAnnotatedCall(node)) return outputs;
  const std::vector<InferredValue> inputs = InputsOf(node);
  if (node.op() == "_Arg") {
    const int64_t index = node.attrs().Get("index").Int();
    if (index < std::ssize(arguments_) && arguments_[index].dtype == outputs[0].dtype)
      outputs[0] = arguments_[index];
  } else if (CalledFunction(node)) {
    InferCall(node, inputs, outputs);
  } else if (!InferControlFlow(node, inputs, outputs)) {
    outputs = InferOutputs(node.op_def(), node.attrs(), inputs);
    const PartialShape spelled = ShapeFromOperand(node, [&](Output output) { return InferredSoFar(output); });
    if (spelled) Narrow(outputs[0].shape, spelled);
  }
  return outputs;
}

void GraphShapes::InferCall(const Node& node, std::span<const InferredValue> inputs,
                            std::vector<InferredValue>& outputs) {
  if (call_depth_ == 0) own_budget_ = kMostCalledNodes;
  if (call_depth_ >= kMostCallDepth || *budget_ <= 0) return;
  std::shared_ptr<const FunctionBody> body;
  try {
    body = graph_.library().Instantiate(*CalledFunction(node));
  } catch (const Error&) {
    return;  // The function may be added later, and a run that needs it says what is wrong.
  }
  if (body->results.size() != outputs.size()) return;
  *budget_ -= body->graph.num_nodes();
  GraphShapes inner(body->graph, *this, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (body->results[i].dtype() == outputs[i].dtype) outputs[i] = inner.Of(body->results[i]);
  }
}

void GraphShapes::Store(const Node& node, std::vector<InferredValue> outputs) {
  const auto* annotated = DeclaredShapes(node, "_output_shapes");
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (annotated != nullptr) Narrow(outputs[i].shape, (*annotated)[i]);
    const auto given = given_.find(node.output(i));
    if (given == given_.end()) continue;
    Narrow(outputs[i].shape, given->second.shape);
    if (given->second.handle_dtype == DType::kInvalid) continue;
    outputs[i].handle_dtype = given->second.handle_dtype;
    outputs[i].handle_shape = given->second.handle_shape;
  }
  entries_[node.id()] = {State::kInferred, std::move(outputs)};
}

void GraphShapes::Refine(Output output, const PartialShape& shape) {
  const PartialShape& known = Of(output).shape;
  Require(AreCompatible(known, shape), "'{}' has the shape {}, which contradicts {}", output, known, shape);
  Narrow(given_[output].shape, shape);
  Forget(*output.node);
}

void GraphShapes::SetHandle(Output output, DType dtype, PartialShape shape) {
  graph_.CheckOutput(output);
  given_[output].handle_dtype = dtype;
  given_[output].handle_shape = std::move(shape);
  Forget(*output.node);
}

void GraphShapes::Forget(const Node& node) {
  entries_.resize(graph_.num_nodes());
  for (std::vector<const Node*> stale = {&node}; !stale.empty();) {
    const Node* next = stale.back();
    stale.pop_back();
    if (std::exchange(entries_[next->id()], {}).state == State::kUnvisited) continue;
    for (const Consumer& edge : graph_.Consumers(*next)) {
      if (edge.input_index != Consumer::kControl) stale.push_back(edge.node);
    }
  }
}

void GraphShapes::Truncate(int count) {
  entries_.resize(count);
  std::erase_if(given_, [&](const auto& entry) { return entry.first.node->id() >= count; });
}

Node* AddCheckedNode(Graph& graph, NodeSpec spec) {
  Node* node = graph.AddNode(std::move(spec));
  try {
    graph.shapes().Check(*node);
  } catch (...) {
    graph.Truncate(node->id());
    throw;
  }
  return node;
}

}  // namespace millrace
