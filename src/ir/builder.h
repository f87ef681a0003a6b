#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/computation.h"
#include "ir/value.h"

namespace millrace::ir {

// Makes one computation, inferring and checking each type. The operations are the free functions of
// ir/value.h.
class Builder {
 public:
  Builder() = default;
  // Adds to a computation that a pass is editing.
  explicit Builder(std::shared_ptr<Computation> computation) : computation_(std::move(computation)) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value Parameter(Type type);
  Value Constant(Tensor literal);
  // A number converted to `dtype`, in every element.
  Value Full(DType dtype, const Dims& dims, Operand value);
  // For strings, empty ones.
  Value Zeros(DType dtype, const Dims& dims);
  // Each element is its own index along `axis`.
  Value Iota(DType dtype, const Dims& dims, int axis = 0);
  // A constant vector, such as a shape.
  Value Ints(DType dtype, const Dims& values);

  // Runs `body` while `condition` holds. Both take all the operands. The body's results replace the first
  // operands and are returned at the end; the operands after those never change.
  Values While(ComputationPtr condition, ComputationPtr body, std::span<const Value> operands);
  // Runs branches[index] on the operands, or the last branch if the index is out of range.
  Values Conditional(Value index, std::vector<ComputationPtr> branches, std::span<const Value> operands);

  // Infers the type, and stamps the current origin if the instruction has none.
  Value Add(Instruction instruction);
  // The same without a move: New gives a blank instruction, to be filled in and added.
  InstructionPtr New() { return computation_->New(); }
  Value AddNew(InstructionPtr x);
  // The same instruction on other operands.
  Value Copy(const Instruction& instruction, std::span<const Value> operands);
  // Copies a value that is_constant() from another builder.
  Value Import(Value constant);
  // Copies in a whole computation, and returns its results.
  Values Inline(const Computation& computation, std::span<const Value> arguments);

  // The elements of a value that is_constant(), worked out once by the interpreter.
  Tensor Evaluate(Value constant);

  void set_origin(OriginPtr origin) { origin_ = std::move(origin); }
  size_t size() const { return computation_->size(); }
  const Instruction& operator[](size_t id) const { return (*computation_)[id]; }
  // The instructions from id `first` on.
  std::span<const InstructionPtr> Since(size_t first) const {
    return computation_->instructions().subspan(first);
  }

  // The builder and its values must not be used afterwards.
  ComputationPtr Finish(std::span<const Value> results);

 private:
  Values TupleElements(Value tuple);

  std::shared_ptr<Computation> computation_ = std::make_shared<Computation>();
  OriginPtr origin_;
  std::unordered_map<const Instruction*, Tensor> evaluated_;
};

}  // namespace millrace::ir
