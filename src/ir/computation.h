#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "ir/opcode.h"

namespace millrace::ir {

// An instruction with no value of its own (check, while, conditional) has the dtype kInvalid.
struct Type {
  DType dtype = DType::kInvalid;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const { return ElementCount(dims); }
  friend bool operator==(const Type&, const Type&) = default;
};

inline Type TypeOf(const Tensor& tensor) { return {tensor.dtype(), tensor.dims()}; }
// "float32[2,3]"
std::string ToString(const Type& type);

// One axis of a sliding window. The operand is first spread out by base_dilation, then padded; padding may be
// negative. A pad instruction uses just those three fields.
struct WindowDim {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t base_dilation = 1;
  int64_t window_dilation = 1;

  // How many places the window takes on an axis of `extent`.
  int64_t OutputSize(int64_t extent) const;
  friend bool operator==(const WindowDim&, const WindowDim&) = default;
};
using Window = std::vector<WindowDim>;

// The graph node that an instruction came from, for errors, the debugger and the profiler.
struct Origin {
  std::string node;
  std::string op;
};
using OriginPtr = std::shared_ptr<const Origin>;

// The error as users see it, naming the node.
Error AtOrigin(const Error& error, const Origin* origin);

class Computation;
using ComputationPtr = std::shared_ptr<const Computation>;

// Each opcode leaves all but a few of these at their defaults.
struct Attributes {
  // broadcast: where each operand axis goes. transpose: where each result axis comes from. reduce, reverse:
  // the axes, ascending. iota, concatenate, gather, scan: the one axis. slice: the starts.
  Dims dimensions;
  // slice: positive steps. The counts are the result's sizes.
  Dims strides;
  // convolution: the spatial axes. reduce-window, select-and-scatter, pad: every axis.
  Window window;
  // parameter, get-tuple-element: the position. convolution: the feature group count.
  int64_t number = 0;
  Combiner combiner = Combiner::kAdd;
  FftKind fft = FftKind::kForward;
  // check: the status.
  Code code = Code::kOk;
  std::string message;
  // while: the condition and the body. conditional: the branches.
  std::vector<ComputationPtr> callees;

  friend bool operator==(const Attributes&, const Attributes&) = default;
};

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  Type type;
  SmallVector<const Instruction*, 3> operands;
  Attributes attributes;
  // The value of a constant. It may be a model's weights, so it is shared and never written.
  Tensor literal;
  OriginPtr origin;

  // Set by Computation::Append:
  // The position in the computation, for side tables.
  int id = -1;
  // Whether it depends on no parameter.
  bool is_constant = false;

  const Type& operand_type(size_t index) const { return operands[index]->type; }
  // The one axis of an iota, concatenate, gather or scan.
  int axis() const { return static_cast<int>(attributes.dimensions[0]); }
};

// What is_constant should be, going by the operands.
bool IsConstant(const Instruction& x);

// Ends an instruction's life. Its memory stays with its computation.
struct DestroyInstruction {
  void operator()(Instruction* x) const noexcept;
};
using InstructionPtr = std::unique_ptr<Instruction, DestroyInstruction>;

// A pure function from parameters to results, apart from its checks. Operands come before their users.
class Computation {
 public:
  // These make an instruction where it will stay. A new size compiles again, so each move or malloc counts.
  InstructionPtr New();
  InstructionPtr New(const Instruction& x);
  InstructionPtr New(Instruction&& x);
  // Takes a New instruction as it is; Builder is what infers and checks types.
  const Instruction* Append(InstructionPtr x);
  void SetResults(std::vector<const Instruction*> results) { results_ = std::move(results); }

  std::shared_ptr<Computation> Clone() const;
  // For a pass that is its only owner. Operands may come after their users until it calls KeepOnly.
  Instruction& Edit(size_t id) { return *instructions_[id]; }
  // Puts these in this order, and destroys the rest. They must include the parameters and the results.
  void KeepOnly(std::span<const Instruction* const> order);

  size_t size() const { return instructions_.size(); }
  const Instruction& operator[](size_t id) const { return *instructions_[id]; }
  std::span<const InstructionPtr> instructions() const { return instructions_; }
  const std::vector<const Instruction*>& parameters() const { return parameters_; }
  const std::vector<const Instruction*>& results() const { return results_; }

 private:
  struct Block;
  struct FreeBlocks {
    void operator()(Block* block) const noexcept;
  };

  void* Room();

  // The newest, which leads to the others.
  std::unique_ptr<Block, FreeBlocks> block_;
  std::vector<InstructionPtr> instructions_;
  std::vector<const Instruction*> parameters_;
  std::vector<const Instruction*> results_;
};

// Whether it is a check or calls one. Those are roots, like results: no pass removes them.
bool HasEffects(const Instruction& instruction);

// The error for a check whose predicate is false at flat position `index`. `details` are its other operands.
Error CheckFailure(const Instruction& check, int64_t index, std::span<const Tensor> details);

}  // namespace millrace::ir

template <>
struct fmt::formatter<millrace::ir::Type> : millrace::ToStringFormatter {};
