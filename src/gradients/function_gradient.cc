#include "gradients/function_gradient.h"

#include "gradients/backpropagation.h"
#include "gradients/dependencies.h"

namespace millrace::gradients {
namespace {

// Stateful ops that only look, or that only run the functions in their attrs.
constexpr std::string_view kHarmlessOps[] = {"_Arg",
                                             "Assert",
                                             "Case",
                                             "CheckNumerics",
                                             "CheckNumericsV2",
                                             "Empty",
                                             "If",
                                             "LookupTableFindV2",
                                             "ReadVariableOp",
                                             "ResourceGather",
                                             "ResourceGatherNd",
                                             "StatefulPartitionedCall",
                                             "VariableShape",
                                             "VarHandleOp",
                                             "While"};

void AppendCallees(const Node& node, std::vector<FunctionAttr>& callees) {
  if (node.op_is_function()) callees.push_back({node.op(), node.attrs()});
  for (const auto& [name, value] : node.attrs()) {
    if (value.kind() == AttrValue::Kind::kFunc) callees.push_back(value.Func());
    if (value.kind() == AttrValue::Kind::kFuncs)
      callees.insert(callees.end(), value.Funcs().begin(), value.Funcs().end());
  }
}

bool AreRepeatable(std::span<Node* const> nodes, FunctionLibrary& library) {
  std::vector<FunctionAttr> pending;
  const auto are_harmless = [&](std::span<Node* const> some) {
    return std::all_of(some.begin(), some.end(), [&](const Node* node) {
      AppendCallees(*node, pending);
      return !node->op_def().is_stateful || node->op_is_function() ||
             std::find(std::begin(kHarmlessOps), std::end(kHarmlessOps), node->op()) !=
                 std::end(kHarmlessOps);
    });
  };
  if (!are_harmless(nodes)) return false;
  for (std::unordered_set<std::string> seen; !pending.empty();) {
    const FunctionAttr callee = std::move(pending.back());
    pending.pop_back();
    // The attr of a SymbolicGradient names an op.
    if (!library.Contains(callee.name) || !seen.insert(callee.name).second) continue;
    if (!are_harmless(library.Instantiate(callee)->graph.nodes())) return false;
  }
  return true;
}

}  // namespace

bool IsRepeatable(const FunctionAttr& function, FunctionLibrary& library) {
  return AreRepeatable(library.Instantiate(function)->graph.nodes(), library);
}

std::unique_ptr<FunctionBody> CopyOfBody(const FunctionAttr& function, FunctionLibrary& library,
                                         size_t arguments, size_t results) {
  const std::shared_ptr<const FunctionDef> definition = library.Get(function.name);
  AttrMap attrs = function.attrs;
  FillDefaultAttrs(definition->signature, attrs);
  auto body = std::make_unique<FunctionBody>(definition, attrs, library);
  Require(body->arguments.size() == arguments && body->results.size() == results,
          "the function {} must take {} arguments and give {} results, but has {} and {}", function.name,
          arguments, results, body->arguments.size(), body->results.size());
  return body;
}

DTypes ResultTypes(const FunctionAttr& function, FunctionLibrary& library) {
  const auto body = library.Instantiate(function);
  DTypes dtypes;
  for (const Output result : body->results) dtypes.push_back(result.dtype());
  return dtypes;
}

Terms Call(Scope& scope, const FunctionAttr& function, const Terms& arguments) {
  return scope.AddCaller("StatefulPartitionedCall", arguments,
                         {{"f", function}, {"Tout", ResultTypes(function, scope.graph().library())}});
}

FunctionGradient::FunctionGradient(Scope& caller, const FunctionAttr& function, const DTypes& arrived,
                                   const std::vector<bool>& wanted)
    : body_(CopyOfBody(function, caller.graph().library(), wanted.size(), arrived.size())),
      forward_nodes_(body_->graph.num_nodes()),
      scope_(body_->graph, caller),
      gradients_(wanted.size()) {
  std::vector<Output> xs;
  for (size_t i = 0; i < wanted.size(); ++i) {
    arguments_.push_back(scope_.Of(body_->arguments[i]->output(0)));
    if (wanted[i]) xs.push_back(arguments_[i].output);
  }
  for (const DType dtype : arrived)
    seeds_.push_back(dtype != DType::kInvalid ? scope_.Placeholder(dtype) : Term());
  const Terms found = Backpropagate(scope_, body_->results, seeds_, xs);
  scope_.Commit();
  for (size_t i = 0, next = 0; i < wanted.size(); ++i) {
    if (wanted[i]) gradients_[i] = found[next++];
  }
}

bool FunctionGradient::IsInput(const Node& node) const {
  return node.id() < forward_nodes_ ? node.op() == "_Arg" : node.op() == "Placeholder";
}

void FunctionGradient::Settle(const DTypes& wanted) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == DType::kInvalid) continue;
    if (!gradients_[i]) gradients_[i] = ZeroGradient(arguments_[i], wanted[i]);
    backward_.outputs.push_back(gradients_[i].output);
  }
  // Beside a write, even a read of a variable cannot be repeated.
  const bool is_repeatable =
      AreRepeatable(std::span(body_->graph.nodes()).first(forward_nodes_), body_->graph.library());
  std::unordered_set<Output, OutputHash> saved;
  backward_.body = NodesBehind(backward_.outputs, [&](Output edge) {
    const bool is_control = edge.index == Consumer::kControl;
    if (IsInput(*edge.node)) {
      if (!is_control) read_.insert(edge.node);
      return true;
    }
    if (edge.node->id() >= forward_nodes_ || !edge.node->op_def().is_stateful) return false;
    if (is_control) return true;
    if (is_repeatable || edge.dtype() == DType::kResource) return false;
    if (saved.insert(edge).second) saved_.push_back({&scope_, edge});
    return true;
  });
}

FunctionAttr FunctionGradient::DefineForward(const Terms& more_results) {
  FunctionOutline forward = {
      .name = body_->name() + "_forward", .inputs = OutputsOf(arguments_), .outputs = body_->results};
  const auto add = [&](const Node* node) {
    if (IsInput(*node)) return;
    forward.body.push_back(node);
    if (std::count(body_->control_results.begin(), body_->control_results.end(), node) > 0)
      forward.control_outputs.push_back(node);
  };
  for (int id = 0; id < forward_nodes_; ++id) add(body_->graph.node(id));
  for (const Term result : more_results) {
    forward.outputs.push_back(result.output);
    if (result.output.node->id() >= forward_nodes_) add(result.output.node);
  }
  return scope_.Define(std::move(forward));
}

FunctionAttr FunctionGradient::DefineBackward(const Terms& inputs) {
  backward_.name = body_->name() + "_backward";
  backward_.inputs = OutputsOf(inputs);
  for (const Term seed : seeds_) {
    if (seed) backward_.inputs.push_back(seed.output);
  }
  const std::unordered_set<const Node*> kept(backward_.body.begin(), backward_.body.end());
  for (const Node* each : backward_.body) {
    Node& node = *body_->graph.node(each->id());
    const std::vector<Node*> controls = node.control_inputs();
    body_->graph.ClearControlInputs(node);
    for (Node* control : controls) {
      if (kept.contains(control)) body_->graph.AddControlInput(node, *control);
    }
    // No gradient leaves before every variable is read, since an update may follow at once.
    if (node.op_def().is_stateful) backward_.control_outputs.push_back(each);
  }
  return scope_.Define(backward_);
}

}  // namespace millrace::gradients
