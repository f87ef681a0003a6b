#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "hlo/tree.h"
#include "ir/builder.h"

namespace millrace::hlo {

using ir::Value;
using ir::Values;
using Shape = Tree<ir::Type>;
using Nest = Tree<Value>;

Shape ShapeOf(const Nest& nest);
// "(f32[2,3], s32[])"
std::string ToString(const Shape& shape);

struct Function;
using FunctionPtr = std::shared_ptr<const Function>;
using Instructions = std::vector<const ir::Instruction*>;
// Lists of replicas, all of one length.
using ReplicaLists = std::vector<std::vector<int>>;

// What no plan can do, since it involves other replicas. Its outputs are parameters of the computation.
struct HostStep {
  // Gives the replica's number as a uint32.
  struct ReplicaId {};
  // Gives replica r the one operand of each replica in sources[r]. Every collective is this and some IR.
  struct Exchange {
    ReplicaLists sources;
    // Of each output.
    ir::Type type;
    // Whether replica r gets only a row of each operand: the one at its own place in sources[r].
    bool deals_rows;
  };
  // An IR while or conditional, for callees that have host steps of their own.
  struct Loop {
    FunctionPtr condition;
    FunctionPtr body;
  };
  struct Choice {
    std::vector<FunctionPtr> branches;
  };
  using Action = std::variant<ReplicaId, Exchange, Loop, Choice>;

  Action action;
  Instructions operands;
  Instructions outputs;
  // How many instructions come before it.
  size_t position = 0;
};

// An IR computation together with what HLO has and the IR lacks: tuples and collectives.
struct Function {
  std::vector<Shape> parameters;
  Shape result;
  // Its results are the leaves of `result`. With no host steps, its parameters are just the `arguments`.
  ir::ComputationPtr computation;
  // The leaves of `parameters`.
  Instructions arguments;
  std::vector<HostStep> host_steps;
  // The number of replicas that it was built for, or 0 if any will do.
  int replicas = 0;
  // How deep its callees nest, and its size with all of them written out.
  int depth = 0;
  int64_t reach = 0;

  // Visits all but the parameters, each after what it depends on.
  void Walk(FunctionRef<void(const ir::Instruction&)> on_instruction,
            FunctionRef<void(const HostStep&)> on_step) const;
};

// Everything here throws INVALID_ARGUMENT on a wrong shape.
class FunctionBuilder {
 public:
  explicit FunctionBuilder(int replicas);

  ir::Builder& ir() { return builder_; }
  int replicas() const { return replicas_; }

  Nest Parameter(const Shape& shape);
  // Inlines the callee.
  Nest Call(const Function& callee, const std::vector<Nest>& arguments);
  Nest While(const FunctionPtr& condition, const FunctionPtr& body, const Nest& initial);
  // Runs branches[index] on operands[index]. A bool picks the first branch if it is true, and an int32 that
  // is out of range picks the last.
  Nest Conditional(Value index, const std::vector<FunctionPtr>& branches, const std::vector<Nest>& operands);

  Value ReplicaId();
  // The value of x on each of this replica's sources.
  Values Exchange(Value x, ReplicaLists sources, bool deals_rows = false);

  // The builder and its values must not be used afterwards.
  FunctionPtr Finish(const Nest& result);

 private:
  Values AddStep(HostStep::Action action, const Values& operands, const std::vector<ir::Type>& outputs);
  void NoteCallee(const Function& callee, bool is_inlined);

  int replicas_;
  ir::Builder builder_;
  Function function_;
};

}  // namespace millrace::hlo

template <>
struct fmt::formatter<millrace::hlo::Shape> : millrace::ToStringFormatter {};
