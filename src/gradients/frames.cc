#include "gradients/frames.h"

#include "gradients/dependencies.h"

namespace millrace::gradients {
namespace {

// Each loop variable runs Enter -> Merge -> Switch -> ... -> NextIteration -> Merge.
class Frame {
 public:
  explicit Frame(const Node& exit) : exit_(exit) {
    const Node& first = *exit.input(0).node;
    RequireUsual(first.IsSwitch() && first.input(1).node->op() == "LoopCond");
    const Node& verdict = *first.input(1).node;
    for (const Consumer& edge : exit.graph().Consumers(verdict)) {
      if (edge.node->IsSwitch() && edge.input_index == 1) AddVariable(*edge.node);
    }
    condition_.outputs = {verdict.input(0)};
    FindNodes(condition_);
    FindNodes(body_);
    for (const Node* enter : invariants_) {
      for (auto* list : {&condition_.inputs, &body_.inputs, &body_.outputs})
        list->push_back(enter->output(0));
      initial_.push_back(enter->input(0));
    }
  }

  const Node& AddTwin(Scope& scope, Twins& twins) const {
    Terms inputs;
    for (const Output input : initial_) inputs.push_back(scope.Of(input));
    const Terms last =
        scope.AddCaller("While", inputs, {{"cond", scope.Define(condition_)}, {"body", scope.Define(body_)}});
    for (size_t i = 0; i < switches_.size(); ++i) {
      for (const Consumer& edge : scope.graph().Consumers(*switches_[i])) {
        if (edge.node->IsExit()) twins[edge.node] = last[i].output;
      }
    }
    return *last[0].output.node;
  }

 private:
  void RequireUsual(bool holds) const {
    if (!holds) Fail(Code::kUnimplemented, "the frame before '{}' is not a plain while loop", exit_.name());
  }

  void AddVariable(const Node& gate) {
    const Node& merge = *gate.input(0).node;
    RequireUsual(merge.IsMerge() && merge.num_inputs() == 2);
    const Node* enter = merge.input(0).node;
    const Node* next = merge.input(1).node;
    if (next->IsEnter()) std::swap(enter, next);
    RequireUsual(enter->IsEnter() && next->IsNextIteration());
    name_ = enter->attrs().Get("frame_name");
    switches_.push_back(&gate);
    initial_.push_back(enter->input(0));
    condition_.inputs.push_back(merge.output(0));
    body_.inputs.push_back(gate.output(1));
    body_.outputs.push_back(next->input(0));
  }

  void FindNodes(FunctionOutline& part) {
    std::unordered_set<const Node*> arguments;
    for (const Output input : part.inputs) arguments.insert(input.node);
    part.body = NodesBehind(part.outputs, [&](Output edge) {
      const Node* source = edge.node;
      if (!source->IsEnter() || source->attrs().Get("frame_name") != name_) return arguments.contains(source);
      RequireUsual(source->attrs().Get("is_constant").Bool());
      if (std::count(invariants_.begin(), invariants_.end(), source) == 0) invariants_.push_back(source);
      return true;
    });
  }

  const Node& exit_;
  AttrValue name_;
  std::vector<const Node*> switches_;
  std::vector<const Node*> invariants_;
  std::vector<Output> initial_;
  FunctionOutline condition_ = {.name = "frame_condition"};
  FunctionOutline body_ = {.name = "frame_body"};
};

}  // namespace

const Node& AddTwinOfFrame(Scope& scope, const Node& exit, Twins& twins) {
  return Frame(exit).AddTwin(scope, twins);
}

}  // namespace millrace::gradients
