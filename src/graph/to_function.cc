#include "graph/to_function.h"

#include <unordered_set>

namespace millrace {
namespace {

// An argument's name must match [a-z][a-z0-9_]*.
std::string ArgumentName(std::string_view node_name) {
  std::string name;
  for (char c : node_name) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    const bool is_letter = c >= 'a' && c <= 'z';
    if (is_letter || !name.empty()) name += is_letter || (c >= '0' && c <= '9') ? c : '_';
  }
  return name.empty() ? "unknown" : name;
}

// An argument keeps the hidden attrs of the node that it replaces, and a placeholder's shape.
AttrMap ArgumentAttrs(const Node& node) {
  AttrMap attrs;
  for (const auto& [name, value] : node.attrs()) {
    if (name.starts_with('_')) attrs.Set(name, value);
    if (name == "shape" && value.kind() == AttrValue::Kind::kShape && node.op().starts_with("Placeholder")) {
      attrs.Set("_output_shapes", std::vector<PartialShape>{value.Shape()});
    }
  }
  return attrs;
}

class FunctionWriter {
 public:
  FunctionWriter(const Graph& graph, const FunctionOutline& outline) : graph_(graph), outline_(outline) {}

  // Outputs take their names first, since a client may have chosen those.
  FunctionDef Run() {
    function_.signature.name = outline_.name;
    for (size_t i = 0; i < outline_.outputs.size(); ++i) DeclareOutput(i);
    for (const Output input : outline_.inputs) DeclareInput(input);
    for (const Node* node : outline_.body) NameNode(node);
    for (const Node* node : outline_.body) AddNode(*node);
    for (size_t i = 0; i < outline_.outputs.size(); ++i) {
      function_.ret[function_.signature.outputs[i].name] = NameOf(outline_.outputs[i]);
    }
    for (size_t i = 0; i < outline_.control_outputs.size(); ++i) AddControlOutput(i);
    return std::move(function_);
  }

 private:
  std::string FreeName(const std::string& stem) {
    std::string name = stem;
    for (int& suffix = next_suffix_[stem]; !used_names_.insert(name).second;)
      name = fmt::format("{}_{}", stem, suffix++);
    return name;
  }

  void CheckArgument(Output output) const {
    graph_.CheckOutput(output);
    Require(!output.is_ref(), "'{}' is a ref, which a function cannot take or return", output);
  }

  void DeclareOutput(size_t position) {
    const Output output = outline_.outputs[position];
    CheckArgument(output);
    const bool is_named = !outline_.output_names.empty();
    std::string name =
        is_named ? outline_.output_names[position] : FreeName(ArgumentName(output.node->name()));
    Require(!is_named || used_names_.insert(name).second,
            "Cannot have duplicate output names: '{}' appears twice", name);
    function_.signature.outputs.push_back({.name = std::move(name), .type = output.dtype()});
  }

  void DeclareInput(Output input) {
    CheckArgument(input);
    const std::string name = FreeName(ArgumentName(input.node->name()));
    Require(tensor_names_.emplace(input, name).second,
            "TF_Output {} appears more than once in the input list", input);
    input_node_names_.emplace(input.node, name);
    AttrMap attrs = ArgumentAttrs(*input.node);
    if (!attrs.empty()) function_.arg_attrs[function_.signature.inputs.size()] = std::move(attrs);
    function_.signature.inputs.push_back({.name = name, .type = input.dtype()});
  }

  void NameNode(const Node* node) {
    graph_.CheckNode(node);
    const std::string name = FreeName(node->name());
    Require(node_names_.emplace(node, name).second, "node '{}' is listed twice", node->name());
    int index = 0;
    for (const ArgDef& arg : node->op_def().outputs) {
      const int length = ArgLength(arg, node->attrs());
      for (int i = 0; i < length; ++i)
        tensor_names_.emplace(node->output(index++), fmt::format("{}:{}:{}", name, arg.name, i));
    }
  }

  const std::string& NameOf(Output output) const {
    const auto found = tensor_names_.find(output);
    Require(found != tensor_names_.end(), "'{}' is neither an input of the function nor computed in its body",
            output);
    return found->second;
  }

  const std::string& ControlName(const Node* node) const {
    if (const auto found = node_names_.find(node); found != node_names_.end()) return found->second;
    const auto found = input_node_names_.find(node);
    Require(found != input_node_names_.end(), "the control edge from '{}' comes from outside the function",
            node->name());
    return found->second;
  }

  // Each placeholder in the node's attrs is an attr of the function.
  void DeclarePlaceholders(const Node& node) {
    for (const auto& [name, value] : node.attrs()) {
      if (value.kind() != AttrValue::Kind::kPlaceholder ||
          function_.signature.FindAttr(value.Placeholder()) != nullptr)
        continue;
      const AttrDef* attr = node.op_def().FindAttr(name);
      Require(attr != nullptr, "{} has no attr '{}' to give its placeholder a type", node.op(), name);
      function_.signature.attrs.push_back({.name = value.Placeholder(), .type = attr->type});
    }
  }

  void AddNode(const Node& node) {
    NodeDef definition{node_names_[&node], node.op(),    {},
                       node.device(),      node.attrs(), node.spec().other_fields};
    for (const Output input : node.inputs()) definition.inputs.push_back(NameOf(input));
    for (const Node* source : node.control_inputs()) definition.inputs.push_back('^' + ControlName(source));
    function_.nodes.push_back(std::move(definition));
    function_.signature.is_stateful |= node.op_def().is_stateful;
    DeclarePlaceholders(node);
  }

  void AddControlOutput(size_t position) {
    const Node* node = outline_.control_outputs[position];
    graph_.CheckNode(node);
    Require(node_names_.contains(node), "the control output '{}' is not in the function's body",
            node->name());
    const std::string& name =
        outline_.control_output_names.empty() ? node->name() : outline_.control_output_names[position];
    Require(function_.control_ret.emplace(name, node_names_[node]).second,
            "two control outputs are named '{}'", name);
    function_.signature.control_outputs.push_back(name);
  }

  const Graph& graph_;
  const FunctionOutline& outline_;
  FunctionDef function_;
  std::unordered_set<std::string> used_names_;
  StringMap<int> next_suffix_;
  std::unordered_map<Output, std::string, OutputHash> tensor_names_;
  std::unordered_map<const Node*, std::string> node_names_;
  std::unordered_map<const Node*, std::string> input_node_names_;
};

}  // namespace

FunctionDef GraphToFunction(const Graph& graph, const FunctionOutline& outline) {
  try {
    return FunctionWriter(graph, outline).Run();
  } catch (const Error& error) {
    throw error.Within(fmt::format("while creating function '{}'", outline.name));
  }
}

}  // namespace millrace
