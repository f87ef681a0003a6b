// Function calls and branches. A call is a branch with no alternative and nothing to choose it.

#include <deque>

#include "gradients/function_gradient.h"
#include "gradients/rules.h"
#include "graph/shapes.h"

namespace millrace::gradients {
namespace {

using Functions = std::vector<FunctionAttr>;

bool IsIf(const Node& node) { return !node.op_is_function() && node.op().ends_with("If"); }

Functions BranchesOf(const Node& node) {
  if (const auto called = CalledFunction(node)) return {*called};
  if (!IsIf(node)) return node.attrs().Get("branches").Funcs();
  return {node.attrs().Get("then_branch").Func(), node.attrs().Get("else_branch").Func()};
}

// Makes `attrs`, which are for a node like `node`, run other functions.
AttrMap WithBranches(const Node& node, const Functions& branches, AttrMap attrs) {
  if (CalledFunction(node)) {
    attrs.Set("f", branches[0]);
  } else if (IsIf(node)) {
    attrs.Set("then_branch", branches[0]);
    attrs.Set("else_branch", branches[1]);
  } else {
    attrs.Set("branches", branches);
  }
  const DTypes dtypes = ResultTypes(branches[0], node.graph().library());
  attrs.Set("Tout", dtypes);
  for (const char* name : {"output_shapes", "_output_shapes"}) {
    const AttrValue* declared = attrs.Find(name);
    if (declared == nullptr || declared->kind() != AttrValue::Kind::kShapes) continue;
    std::vector<PartialShape> shapes = declared->Shapes();
    shapes.resize(dtypes.size());
    attrs.Set(name, shapes);
  }
  return attrs;
}

class Branches {
 public:
  explicit Branches(const Forward& f) : f_(f), first_(CalledFunction(f.node()) ? 0 : 1) {
    std::vector<bool> wanted;
    for (int i = first_; i < f.node().num_inputs(); ++i) wanted.push_back(f.wants(i));
    found_.resize(wanted.size());
    for (const FunctionAttr& function : BranchesOf(f.node())) {
      const Terms& gradients =
          branches_.emplace_back(f.scope(), function, DTypesOf(f.arrived()), wanted).gradients();
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (gradients[i]) found_[i] = gradients[i];
      }
    }
  }

  Terms Gradients() {
    if (std::none_of(found_.begin(), found_.end(), [](Term dx) { return bool{dx}; })) return {};
    for (FunctionGradient& branch : branches_) branch.Settle(DTypesOf(found_));
    // The saved values are connected later. Until then the forward node lacks those outputs.
    Terms inputs = f_.xs();
    for (const FunctionGradient& branch : branches_) {
      for (const Term value : branch.saved()) inputs.push_back(f_.scope().Filler(value.dtype()));
    }
    const int saved = static_cast<int>(inputs.size()) - f_.node().num_inputs();
    const Functions forward = saved > 0 ? DefineForward() : Functions();
    for (const Term dy : f_.arrived()) {
      if (dy) inputs.push_back(dy);
    }
    const char* op = first_ == 0 ? "StatefulPartitionedCall" : IsIf(f_.node()) ? "If" : "Case";
    const Terms results = f_.scope().AddCaller(op, inputs, WithBranches(f_.node(), DefineBackward(), {}));
    if (saved > 0) HandOver(WithBranches(f_.node(), forward, f_.node().attrs()), *results[0].output.node);
    Terms gradients(first_);
    const Term* next = results.begin();
    for (const Term dx : found_) gradients.push_back(dx ? *next++ : Term());
    return gradients;
  }

 private:
  // What all the branches save, as `own` sees it: the others' values are made by `stand_in`.
  Terms AllSaved(FunctionGradient& own, Term (Scope::*stand_in)(DType)) const {
    Terms all;
    for (const FunctionGradient& branch : branches_) {
      for (const Term value : branch.saved())
        all.push_back(&branch == &own ? value : (own.scope().*stand_in)(value.dtype()));
    }
    return all;
  }

  Functions DefineForward() {
    if (f_.node().op_is_function()) {
      Fail(Code::kUnimplemented,
           "the function {} draws random numbers or changes state, so its gradient needs a call through "
           "StatefulPartitionedCall",
           f_.node().op());
    }
    Functions functions;
    for (FunctionGradient& branch : branches_)
      functions.push_back(branch.DefineForward(AllSaved(branch, &Scope::Filler)));
    return functions;
  }

  Functions DefineBackward() {
    Functions functions;
    for (FunctionGradient& branch : branches_)
      functions.push_back(branch.DefineBackward(branch.arguments() + AllSaved(branch, &Scope::Placeholder)));
    return functions;
  }

  void HandOver(const AttrMap& attrs, Node& backward) const {
    f_.scope().Defer([attrs, &backward, &forward = f_.node()] {
      const int given = forward.num_outputs();
      forward.graph().SetAttrs(forward, attrs);
      for (int i = given; i < forward.num_outputs(); ++i)
        forward.graph().SetInput(backward, forward.num_inputs() + i - given, forward.output(i));
    });
  }

  const Forward& f_;
  // The position of the first argument among the node's inputs.
  int first_;
  std::deque<FunctionGradient> branches_;
  // For each argument, its gradient in any one branch.
  Terms found_;
};

Terms BranchGradients(const Forward& f) { return Branches(f).Gradients(); }

// In a TF1 conditional the gradients of the untaken side are dead too, zeros included.
Term SwitchGradient(const Forward& f) { return Op("Merge", {f.dy(0), f.dy(1)}); }

Term MergeGradient(const Forward& f, int input) {
  return Op("Switch", {f.dy(), Binary("Equal", f.y(1), input)}).sibling(1);
}

}  // namespace

// A function may come with its gradient, which takes the arguments and then the results' gradients.
Terms CallGradients(const Forward& f) {
  FunctionLibrary& library = f.scope().graph().library();
  const FunctionAttr called = *CalledFunction(f.node());
  const FunctionAttr given = {library.FindGradient(called.name), called.attrs};
  if (given.name.empty()) return BranchGradients(f);
  CopyOfBody(given, library, f.node().num_inputs() + f.node().num_outputs(), f.node().num_inputs());
  return Call(f.scope(), given, f.xs() + f.dys());
}

void AddCallRules(Rules& r) {
  r.Add({"PartitionedCall", "StatefulPartitionedCall"}, CallGradients);
  r.Add({"If", "StatelessIf", "Case", "StatelessCase"}, BranchGradients);
  r.Add({"Switch", "RefSwitch"}, SwitchGradient);
  r.Add({"Merge", "RefMerge"}, MergeGradient);
}

}  // namespace millrace::gradients
