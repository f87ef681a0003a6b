#include "graph/function_body.h"

#include "graph/node_order.h"

namespace millrace {
namespace {

using Kind = AttrValue::Kind;

AttrMap Substitute(const AttrMap& attrs, const AttrMap& values);

// A function that passes its attr on inside another makes that grow with each call, and attrs are compared,
// hashed and freed by recursion.
void RequireFewFunctions(const FunctionAttr& function, int& left) {
  Require(--left >= 0, "an attr names more than {} functions within each other", kMaxMessageDepth);
  for (const auto& [name, value] : function.attrs) {
    if (value.kind() == Kind::kFunc) RequireFewFunctions(value.Func(), left);
    if (value.kind() != Kind::kFuncs) continue;
    for (const FunctionAttr& inner : value.Funcs()) RequireFewFunctions(inner, left);
  }
}

AttrValue Substitute(const AttrValue& value, const AttrMap& values) {
  const auto in_function = [&](const FunctionAttr& function) {
    FunctionAttr substituted = {function.name, Substitute(function.attrs, values)};
    int left = kMaxMessageDepth;
    RequireFewFunctions(substituted, left);
    return substituted;
  };
  switch (value.kind()) {
    case Kind::kPlaceholder: return values.Get(value.Placeholder());
    case Kind::kFunc: return in_function(value.Func());
    case Kind::kFuncs: {
      std::vector<FunctionAttr> functions;
      for (const FunctionAttr& function : value.Funcs()) functions.push_back(in_function(function));
      return functions;
    }
    default: return value;
  }
}

AttrMap Substitute(const AttrMap& attrs, const AttrMap& values) {
  std::vector<AttrMap::Entry> entries;
  entries.reserve(attrs.size());
  for (const auto& [name, value] : attrs) entries.emplace_back(name, Substitute(value, values));
  return AttrMap(std::move(entries));
}

// "^node", "argument", "argument:1", "node:output" or "node:output:1". Without a position it names every
// tensor of a list.
struct Reference {
  explicit Reference(std::string_view text) {
    const TensorName parsed = ParseTensorName(text);
    is_control = parsed.index == TensorName::kControl;
    if (!is_control && parsed.node.size() < text.size()) position = parsed.index;
    name = parsed.node.substr(0, parsed.node.find(':'));
    if (name.size() < parsed.node.size()) output = parsed.node.substr(name.size() + 1);
  }

  bool is_control;
  std::string_view name;
  std::string_view output;
  std::optional<int> position;
};

class Instantiation {
 public:
  Instantiation(FunctionBody& body, const AttrMap& attrs)
      : body_(body),
        function_(*body.definition),
        attrs_(attrs),
        index_(IndexByName(function_.nodes)),
        made_(function_.nodes.size()) {}

  void Run() {
    for (size_t i = 0; i < function_.signature.inputs.size(); ++i) AddArgument(i);
    const auto source_of = [&](std::string_view input) { return SourceOf(Reference(input)); };
    for (const int position : DependencyOrder(function_.nodes, source_of)) AddNode(position);
    for (const BackEdge& edge : back_edges_) {
      std::vector<Output> source;
      AppendOutputs(edge.source, source);
      body_.graph.SetInput(*made_[edge.target], edge.index, source.at(0));
    }
    AddResults();
  }

 private:
  struct BackEdge {
    std::string_view source;
    int target;
    int index;
  };

  int SourceOf(const Reference& reference) const {
    const auto found = index_.find(reference.name);
    return found == index_.end() || (!reference.is_control && reference.output.empty()) ? -1 : found->second;
  }

  void AddArgument(size_t position) {
    const ArgDef& arg = function_.signature.inputs[position];
    const int first = static_cast<int>(body_.arguments.size());
    Require(arguments_.emplace(arg.name, ArgRange{first, first + ArgLength(arg, attrs_)}).second,
            "two arguments are named '{}'", arg.name);
    const auto given = function_.arg_attrs.find(position);
    for (int i = first; i < arguments_[arg.name].last; ++i) {
      NodeSpec spec{.name = body_.graph.UniqueName(arg.name), .op = "_Arg"};
      while (index_.contains(spec.name)) spec.name = body_.graph.UniqueName(spec.name + "_arg");
      if (given != function_.arg_attrs.end()) spec.attrs = given->second;
      spec.attrs.Set("T", input_types_[i].dtype);
      spec.attrs.Set("index", i);
      body_.arguments.push_back(body_.graph.AddNode(std::move(spec)));
    }
  }

  ArgRange ArgumentRange(std::string_view name) const {
    const auto found = arguments_.find(name);
    Require(found != arguments_.end(), "'{}' names no argument and no output of a node", name);
    return found->second;
  }

  void AppendOutputs(std::string_view text, std::vector<Output>& outputs) const {
    const Reference reference(text);
    const int source = SourceOf(reference);
    Node* node = source < 0 ? nullptr : made_[source];
    ArgRange range = node == nullptr ? ArgumentRange(reference.name)
                                     : OutputRange(node->op_def(), node->attrs(), reference.output);
    if (reference.position) {
      Require(*reference.position < range.size(), "'{}' is out of range: there are {}", text, range.size());
      range = {range.first + *reference.position, range.first + *reference.position + 1};
    }
    for (int i = range.first; i < range.last; ++i) {
      outputs.push_back(node == nullptr ? body_.arguments[i]->output(0) : node->output(i));
    }
    Require(outputs.size() <= kMaxArgumentCount, "a node may have at most {} inputs", kMaxArgumentCount);
  }

  void AppendControls(std::string_view name, std::vector<Node*>& nodes) const {
    if (const auto found = index_.find(name); found != index_.end())
      return nodes.push_back(made_[found->second]);
    const ArgRange range = ArgumentRange(name);
    nodes.insert(nodes.end(), body_.arguments.begin() + range.first, body_.arguments.begin() + range.last);
  }

  void AddNode(int position) {
    const NodeDef& node = function_.nodes[position];
    NodeSpec spec{
        .name = node.name, .op = node.op, .attrs = Substitute(node.attrs, attrs_), .device = node.device};
    // Some ops accept more under jit_compile, so each node must know.
    if (const AttrValue* jit = function_.attrs.Find("_XlaMustCompile"))
      spec.attrs.Set("_XlaMustCompile", *jit);
    for (const std::string& input : node.inputs) {
      const Reference reference(input);
      const int source = SourceOf(reference);
      if (reference.is_control) {
        AppendControls(reference.name, spec.control_inputs);
      } else if (source >= 0 && made_[source] == nullptr) {
        back_edges_.push_back({input, position, static_cast<int>(spec.inputs.size())});
        spec.inputs.emplace_back();
      } else {
        AppendOutputs(input, spec.inputs);
      }
    }
    made_[position] = body_.graph.AddNode(std::move(spec));
  }

  void AddResults() {
    for (const ArgDef& result : function_.signature.outputs) {
      const auto found = function_.ret.find(result.name);
      Require(found != function_.ret.end(), "nothing is returned for the output '{}'", result.name);
      AppendOutputs(found->second, body_.results);
    }
    const ArgTypes types = OutputTypes(function_.signature, attrs_);
    Require(types.size() == body_.results.size(), "it declares {} results and returns {}", types.size(),
            body_.results.size());
    for (size_t i = 0; i < types.size(); ++i) {
      Require(types[i].dtype == body_.results[i].dtype(), "result {} must be {}, but '{}' is {}", i,
              types[i].dtype, body_.results[i], body_.results[i].dtype());
    }
    for (const auto& [name, node] : function_.control_ret) AppendControls(node, body_.control_results);
  }

  FunctionBody& body_;
  const FunctionDef& function_;
  const AttrMap& attrs_;
  const ArgTypes input_types_ = InputTypes(function_.signature, attrs_);
  const NodeIndex index_;
  std::vector<Node*> made_;
  std::unordered_map<std::string_view, ArgRange> arguments_;
  std::vector<BackEdge> back_edges_;
};

}  // namespace

FunctionBody::FunctionBody(std::shared_ptr<const FunctionDef> function, const AttrMap& attrs,
                           FunctionLibrary& library)
    : definition(std::move(function)), graph(library) {
  Instantiation(*this, attrs).Run();
}

}  // namespace millrace
