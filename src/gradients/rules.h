#pragma once

// A rule builds the gradients of one node's inputs from those of its outputs. For complex numbers it follows
// TensorFlow: the gradient that arrives is multiplied by the conjugate of the derivative.

#include <variant>

#include "gradients/scope.h"

namespace millrace::gradients {

// What a rule sees.
class Forward {
 public:
  Forward(Scope& scope, Node& node, Terms arrived, std::vector<bool> wanted)
      : scope_(scope), node_(node), arrived_(std::move(arrived)), wanted_(std::move(wanted)) {}

  Scope& scope() const { return scope_; }
  Node& node() const { return node_; }
  const AttrValue& attr(std::string_view name) const { return node_.attrs().Get(name); }
  bool flag(std::string_view name) const { return attr(name).Bool(); }

  Term x(int input = 0) const { return scope_.Of(node_.input(input)); }
  Term y(int output = 0) const { return scope_.Of(node_.output(output)); }
  // Zeros where no gradient arrived.
  Term dy(int output = 0) const { return arrived_[output] ? arrived_[output] : ZerosLike(y(output)); }
  Terms xs() const;
  Terms dys() const;

  // One for each output, and empty where no gradient arrived.
  const Terms& arrived() const { return arrived_; }
  // Whether gradients arrived at these outputs at most.
  bool ArrivedOnlyAt(std::initializer_list<int> outputs) const;
  // Whether the input leads to something that is being differentiated.
  bool wants(int input) const { return wanted_[input]; }
  // The input's elements where the graph fixes them, and otherwise no tensor.
  Tensor Known(int input) const;

  // A node with those of this node's attrs that its op has too.
  Term Like(std::string_view op, std::initializer_list<Term> inputs) const;

 private:
  Scope& scope_;
  Node& node_;
  Terms arrived_;
  std::vector<bool> wanted_;
};

// It gives the gradient of the first input, of any one input, or of all the leading ones. The first two
// kinds run only for inputs that are wanted.
using Rule = std::variant<Term (*)(const Forward&), Term (*)(const Forward&, int), Terms (*)(const Forward&)>;

class Rules {
 public:
  void Add(std::string_view op, Rule rule) { by_op_.emplace(op, rule); }
  void Add(std::initializer_list<std::string_view> ops, Rule rule);
  const Rule* Find(std::string_view op) const;

 private:
  std::unordered_map<std::string_view, Rule> by_op_;
};

// One for each file of rules.
void AddArrayRules(Rules& rules);
void AddCallRules(Rules& rules);
void AddLinearAlgebraRules(Rules& rules);
void AddListRules(Rules& rules);
void AddLoopRules(Rules& rules);
void AddMathRules(Rules& rules);
void AddNetworkRules(Rules& rules);

// The rule of a node whose op names a function.
Terms CallGradients(const Forward& f);

// The rule of every op that has a lowering and no rule of its own: one SymbolicGradient node.
Terms SymbolicGradients(const Forward& f);
// The same, as if the node were `op` on these inputs.
Terms SymbolicGradientsAs(const Forward& f, std::string_view op, const Terms& inputs, AttrMap attrs = {});

// One for each input, and empty where there is none or none is wanted. NOT_FOUND if the op has no gradient.
Terms InputGradients(const Forward& f);

}  // namespace millrace::gradients
