#pragma once

#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "ops/expression.h"
#include "runtime/engine.h"

namespace millrace::runtime {

// Thrown where a lowering needs elements that the segment itself would compute.
struct NeedsValue {};

// Thrown where a step could not be lowered whatever the shapes and values, so that nobody tries again.
struct NeverLowerable : ops::NotLowerable {};

// A tensor while tracing. One that comes from the frame stays just a slot number until a lowering looks at
// it, so that passing it on adds no guard.
struct Traced {
  ops::Expression expression;
  int slot = -1;
};

// The tensors of one program while it is traced, by operand.
struct Environment {
  const Program& program;
  std::pmr::monotonic_buffer_resource memory{4096};
  std::pmr::unordered_map<int, Traced> values{64, &memory};
};

// Traces steps into one IR computation: that of a segment, or a loop's condition or body.
class Tracer : public ops::CompilationDevice {
 public:
  ir::Builder& builder() final { return builder_; }
  ops::VariablePtr State(const std::string& key, const Tensor& initial) final;

  // Throws NeedsValue or NotLowerable if the step cannot be part of this computation.
  void TraceStep(Environment& environment, const Step& step);
  // Inlines a whole program.
  std::vector<Traced> TraceProgram(const Program& program, std::span<const Traced> arguments);
  // The expression behind a traced tensor.
  virtual const ops::Expression& Resolve(const Traced& traced) { return traced.expression; }

  Engine& engine() const { return engine_; }

 protected:
  explicit Tracer(Engine& engine) : engine_(engine) {}
  explicit Tracer(const Tracer* outer)
      : engine_(outer->engine_), depth_(outer->depth_), inlined_steps_(outer->inlined_steps_) {}
  ~Tracer() = default;

  virtual bool IsDead(const Traced& traced) {
    return std::holds_alternative<std::monostate>(traced.expression);
  }
  ops::Expression ExpressionOf(const Tensor& constant);
  // The instructions from here on were added by the lowering that is running.
  size_t lowering_start() const { return lowering_start_; }

 private:
  using Inputs = std::span<const Traced* const>;

  const Traced& Lookup(Environment& environment, int operand);
  // Leaves the outputs in lowered_.
  void Lower(const Step& step, Inputs inputs);
  std::vector<Traced> Route(const Step& step, Inputs inputs);
  std::vector<Traced> Switch(const Step& step, Inputs inputs);
  std::vector<Traced> Merge(Inputs inputs);
  std::vector<Traced> Branch(const Step& step, Inputs inputs);
  Tensor KnownSelector(const Traced& selector);

  Engine& engine_;
  ir::Builder builder_;
  int depth_ = 0;
  // The outermost tracer counts for all those within it.
  size_t own_inlined_steps_ = 0;
  size_t* inlined_steps_ = &own_inlined_steps_;
  size_t lowering_start_ = 0;
  std::vector<ops::Expression> lowered_;
  // The value of every step's token that is not dead.
  ir::Value token_;
};

// A While step as an IR while. Throws NotLowerable unless its shapes stay fixed and it needs no host kernel.
std::vector<Traced> TraceLoop(Tracer& outer, const Step& step, std::span<const Traced* const> inputs);

}  // namespace millrace::runtime
