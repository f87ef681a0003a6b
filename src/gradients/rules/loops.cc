// The gradient of a while loop is two more loops. The first runs it again and pushes each iteration's
// variables onto tapes. The second pops them, and applies the gradient of the body.

#include "gradients/dependencies.h"
#include "gradients/function_gradient.h"
#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

// A function with arguments like `model`.
FunctionAttr DefineFunction(Scope& caller, std::string name, const Terms& model,
                            FunctionRef<Terms(const Terms&)> body) {
  Graph graph(caller.graph().library());
  Scope scope(graph, caller);
  Terms arguments;
  for (const Term term : model) arguments.push_back(scope.Placeholder(term.dtype()));
  FunctionOutline outline = {
      .name = std::move(name), .inputs = OutputsOf(arguments), .outputs = OutputsOf(body(arguments))};
  outline.body.assign(graph.nodes().begin() + std::ssize(model), graph.nodes().end());
  return scope.Define(std::move(outline));
}

Terms While(const std::string& name, const Terms& initial, FunctionRef<Term(const Terms&)> condition,
            FunctionRef<Terms(const Terms&)> body) {
  Scope& scope = *initial[0].scope;
  const auto verdict = [&](const Terms& now) { return Terms{condition(now)}; };
  return scope.AddCaller("While", initial,
                         {{"cond", DefineFunction(scope, name + "_condition", initial, verdict)},
                          {"body", DefineFunction(scope, name + "_body", initial, body)}});
}

bool IsInvariant(const FunctionBody& body, size_t index) {
  Output result = body.results[index];
  while (result.node->op() == "Identity") result = result.node->input(0);
  return result.node == body.arguments[index];
}

// The loop variables that vary with a wanted input, after any number of iterations.
std::vector<bool> VaryingVariables(const Forward& f, const FunctionBody& body) {
  std::vector<bool> varies(body.arguments.size());
  std::vector<Output> xs;
  for (size_t before = SIZE_MAX; xs.size() != before;) {
    before = xs.size();
    const Dependents dependents(body.graph, xs);
    for (int i = 0; i < std::ssize(varies); ++i) {
      if (varies[i] || !(f.wants(i) || dependents.Has(body.results[i]))) continue;
      varies[i] = true;
      xs.push_back(body.arguments[i]->output(0));
    }
  }
  return varies;
}

class LoopGradient {
 public:
  explicit LoopGradient(const Forward& f)
      : f_(f), condition_(f.attr("cond").Func()), body_(f.attr("body").Func()), size_(f.node().num_inputs()) {
    FunctionLibrary& library = f.scope().graph().library();
    CopyOfBody(condition_, library, size_, 1);
    const std::unique_ptr<FunctionBody> body = CopyOfBody(body_, library, size_, size_);
    if (!IsRepeatable(condition_, library) || !IsRepeatable(body_, library)) {
      Fail(Code::kUnimplemented, "a loop that draws random numbers or changes state has no gradient");
    }
    Differentiate(VaryingVariables(f, *body));
    Terms read;
    for (int i = 0; i < size_; ++i) {
      if (!step_->Reads(step_->arguments()[i])) continue;
      (IsInvariant(*body, i) ? invariants_ : taped_).push_back(i);
    }
    for (const int64_t i : taped_ + invariants_) read.push_back(step_->arguments()[i]);
    backward_ = step_->DefineBackward(read);
  }

  Terms Gradients() const {
    const Terms recorded = Record();
    Terms initial = recorded.from(size_);
    for (const int64_t i : invariants_) initial.push_back(f_.x(static_cast<int>(i)));
    const size_t first_gradient = initial.size();
    for (int i = 0; i < size_; ++i) {
      if (Carries(i)) initial.push_back(f_.arrived()[i] ? f_.dy(i) : ZeroGradient(recorded[i], carried_[i]));
    }
    const Terms last = Replay(initial, first_gradient);
    Terms gradients;
    const Term* next = last.begin() + first_gradient;
    for (int i = 0; i < size_; ++i) gradients.push_back(Carries(i) ? *next++ : Term());
    return gradients;
  }

 private:
  bool Carries(int variable) const { return carried_[variable] != DType::kInvalid; }

  // A variable that gets a gradient in one iteration passes it on in the one before.
  void Differentiate(const std::vector<bool>& varies) {
    for (int i = 0; i < size_; ++i)
      carried_.push_back(varies[i] && f_.arrived()[i] ? f_.dy(i).dtype() : DType::kInvalid);
    for (bool grew = true; std::exchange(grew, false);) {
      const Terms& found = step_.emplace(f_.scope(), body_, carried_, varies).gradients();
      for (int i = 0; i < size_; ++i) {
        if (!found[i] || Carries(i)) continue;
        carried_[i] = found[i].dtype();
        grew = true;
      }
    }
    step_->Settle(carried_);
  }

  AttrMap ItemType(size_t tape) const {
    return {{"element_dtype", f_.node().input_types()[taped_[tape]].dtype}};
  }

  // Gives the variables' last values, the number of iterations, and the tapes.
  Terms Record() const {
    Terms initial = f_.xs();
    const Term unknown = Int(initial[0], -1);
    initial.push_back(Int(unknown, 0));
    for (size_t i = 0; i < taped_.size(); ++i)
      initial.push_back(Op("EmptyTensorList", {unknown, unknown}, ItemType(i)));
    const auto goes_on = [&](const Terms& now) {
      return Call(*now[0].scope, condition_, now.sub(0, size_))[0];
    };
    return While("record", initial, goes_on, [&](const Terms& now) {
      Terms next = Call(*now[0].scope, body_, now.sub(0, size_));
      next.push_back(now[size_] + 1);
      for (const int64_t i : taped_) next.push_back(Op("TensorListPushBack", {now[next.size()], now[i]}));
      return next;
    });
  }

  // The state is the number of iterations left, the tapes, the invariants and the gradients.
  Terms Replay(const Terms& initial, size_t first_gradient) const {
    const auto goes_on = [](const Terms& now) { return Binary("Greater", now[0], 0); };
    return While("replay", initial, goes_on, [&](const Terms& now) {
      Terms next = now.sub(0, first_gradient);
      Terms arguments = now.from(1);
      next[0] = now[0] - 1;
      for (size_t i = 0; i < taped_.size(); ++i) {
        next[1 + i] = Op("TensorListPopBack", {now[1 + i], Int(now[0], -1)}, ItemType(i));
        arguments[i] = next[1 + i].sibling(1);
      }
      return next + Call(*now[0].scope, backward_, arguments);
    });
  }

  const Forward& f_;
  FunctionAttr condition_;
  FunctionAttr body_;
  int size_;
  // The dtype of each variable's gradient, if it has one.
  DTypes carried_;
  std::optional<FunctionGradient> step_;
  // The variables that the gradient of the body reads: those that change, and those that do not.
  Dims taped_;
  Dims invariants_;
  FunctionAttr backward_;
};

}  // namespace

void AddLoopRules(Rules& r) {
  r.Add({"While", "StatelessWhile"}, [](const Forward& f) { return LoopGradient(f).Gradients(); });
}

}  // namespace millrace::gradients
