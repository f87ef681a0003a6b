#pragma once

// The vocabulary of gradient rules: graph nodes, built as if they were expressions.

#include <functional>
#include <span>
#include <unordered_map>

#include "graph/graph.h"
#include "graph/to_function.h"

namespace millrace::gradients {

class Scope;

// A tensor of the graph. An empty one stands for "no gradient".
struct Term {
  Scope* scope = nullptr;
  Output output;

  explicit operator bool() const { return scope != nullptr; }
  DType dtype() const { return output.dtype(); }
  // Another output of the same node.
  Term sibling(int index) const { return {scope, output.node->output(index)}; }
};

using Terms = SmallVector<Term, 4>;
using DTypes = std::vector<DType>;

// Adds nodes to a graph under one prefix, and functions to its library.
class Scope {
 public:
  Scope(Graph& graph, std::string prefix);
  // For a function's body, which is differentiated on behalf of `caller`.
  Scope(Graph& body, Scope& caller);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  Graph& graph() const { return graph_; }
  // The nodes that follow belong to the gradient of `node`, or of no node.
  void set_subject(const Node* node) { subject_ = node; }

  // A ref is read once, so that all its users see one value.
  Term Of(Output output);
  // `gradient` as a node of this scope. It waits for the read of `x`, which an update may then follow.
  Term Result(Term gradient, Output x);

  // Gives the first output. Type and length attrs follow from the inputs, and `model` supplies the others.
  Term Add(std::string_view op, std::span<const Term> inputs, AttrMap attrs, const Node* model = nullptr);
  // For a node that runs functions of the subject's, and so may reach only the files that the subject may.
  Terms AddCaller(std::string_view op, std::span<const Term> inputs, AttrMap attrs);
  Term Constant(const Tensor& value);
  Term Placeholder(DType dtype);
  // Any tensor of that dtype, for an argument or result that nothing reads.
  Term Filler(DType dtype);

  // Adds a function, under a free name that starts with the outline's.
  FunctionAttr Define(FunctionOutline outline);

  // Changes to older nodes cannot be undone, so they wait until nothing more can fail.
  void Defer(std::function<void()> change) { deferred_.push_back(std::move(change)); }
  void Commit();
  // Removes all that was added.
  void Abandon();

 private:
  std::string NewName(std::string_view op);

  Graph& graph_;
  std::string prefix_;
  int first_id_;
  const Node* subject_ = nullptr;
  std::unordered_map<Output, Term, OutputHash> reads_;
  std::vector<std::function<void()>> deferred_;
  Scope* outermost_ = this;
  int depth_ = 0;
  // Only the outermost scope keeps these two.
  int bodies_ = 0;
  std::vector<std::string> functions_;
};

std::vector<Output> OutputsOf(std::span<const Term> terms);
// kInvalid for an empty term.
DTypes DTypesOf(std::span<const Term> terms);
// All the outputs of the term's node.
Terms Siblings(Term term);

// The attrs of `node` that `op` has too, added to `attrs` where it lacks them.
AttrMap WithAttrsOf(const Node& node, const OpDef& op, AttrMap attrs = {});

Term Op(std::string_view op, std::initializer_list<Term> inputs);
Term Op(std::string_view op, const Terms& inputs, AttrMap attrs);

// A term, or a number that takes the dtype of the term beside it.
class Operand {
 public:
  Operand(Term term) : term_(term) {}
  Operand(double number) : number_(number) {}

  Term term() const { return term_; }
  Term Beside(Term other) const;

 private:
  Term term_;
  double number_ = 0;
};

// Elementwise, with NumPy's broadcasting.
Term Binary(std::string_view op, Operand a, Operand b);
Term operator-(Term x);
Term operator+(Operand a, Operand b);
Term operator-(Operand a, Operand b);
Term operator*(Operand a, Operand b);
Term operator/(Operand a, Operand b);
Term Select(Term condition, Operand if_true, Operand if_false);
// These two add no node where nothing would change.
Term Conj(Term x);
Term Cast(Term x, DType dtype);
Term ZerosLike(Term x);
// Zeros for the gradient of `x`, which for a variable's handle has the dtype `held`.
Term ZeroGradient(Term x, DType held);

// Sizes and axes are int32, and fold to constants when the graph is compiled.
Term Int(Term beside, int32_t value);
Term Shape(Term x);
// Of the first axis, and of the others.
Term LeadingSize(Term x);
Term TrailingShape(Term x);
Term ExpandDims(Term x, int axis);
Term SumLastAxis(Term x);
// Undoes the broadcast of `x`: sums `gradient` down to its shape.
Term SumTo(Term gradient, Term x);

}  // namespace millrace::gradients
