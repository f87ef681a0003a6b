#pragma once

#include <unordered_set>

#include "gradients/scope.h"
#include "graph/function_body.h"

namespace millrace::gradients {

// Whether running the function again gives the same results, and changes nothing.
bool IsRepeatable(const FunctionAttr& function, FunctionLibrary& library);

// A body that is not shared, and so may be changed. It must take `arguments` tensors and give `results`.
std::unique_ptr<FunctionBody> CopyOfBody(const FunctionAttr& function, FunctionLibrary& library,
                                         size_t arguments, size_t results);

DTypes ResultTypes(const FunctionAttr& function, FunctionLibrary& library);

// The function's results.
Terms Call(Scope& scope, const FunctionAttr& function, const Terms& arguments);

// A copy of a function's body, with the nodes of its gradient added. The backward function that is made from
// it computes the forward values again, which costs nothing once both are inlined and common subexpressions
// merged. What cannot be repeated, such as random numbers, the forward function must hand over.
class FunctionGradient {
 public:
  // Gradients arrive for the results whose dtype in `arrived` is not kInvalid.
  FunctionGradient(Scope& caller, const FunctionAttr& function, const DTypes& arrived,
                   const std::vector<bool>& wanted);

  Scope& scope() { return scope_; }
  const Terms& arguments() const { return arguments_; }
  // One for each argument, and empty where it has none.
  const Terms& gradients() const { return gradients_; }

  // Makes zeros of the missing gradients that have a dtype in `wanted`, and works out what those need.
  void Settle(const DTypes& wanted);
  bool Reads(Term argument) const { return read_.contains(argument.output.node); }
  // The forward values that cannot be computed again.
  const Terms& saved() const { return saved_; }

  // The function as it was, with more results.
  FunctionAttr DefineForward(const Terms& more_results);
  // From `inputs`, then the gradients that arrive, to the gradients that were settled. Call it last.
  FunctionAttr DefineBackward(const Terms& inputs);

 private:
  bool IsInput(const Node& node) const;

  std::unique_ptr<FunctionBody> body_;
  int forward_nodes_;
  Scope scope_;
  Terms arguments_;
  Terms seeds_;
  Terms gradients_;
  Terms saved_;
  std::unordered_set<const Node*> read_;
  FunctionOutline backward_;
};

}  // namespace millrace::gradients
