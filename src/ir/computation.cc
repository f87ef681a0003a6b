#include "ir/computation.h"

#include <algorithm>

namespace millrace::ir {

std::string ToString(const Type& type) { return ToString(type.dtype) + ToString(type.dims); }

int64_t WindowDim::OutputSize(int64_t extent) const {
  // Back ends multiply these by strides in memory, even where a window has only one place or one tap.
  constexpr int64_t kMostStep = int64_t{1} << 31;
  constexpr int64_t kMostPadding = int64_t{1} << 40;
  Require(std::max({stride, base_dilation, window_dilation}) <= kMostStep &&
              std::max(pad_low, pad_high) <= kMostPadding && std::min(pad_low, pad_high) >= -kMostPadding,
          "a window's strides and dilations may be at most 2^31, and its padding at most 2^40");
  if (extent == kUnknownDim || size == kUnknownDim) return kUnknownDim;
  const auto spread = [](int64_t count, int64_t dilation) {
    return count == 0 ? 0 : CheckedSum(CheckedProduct(count - 1, dilation), 1);
  };
  const int64_t padded = CheckedSum(spread(extent, base_dilation), CheckedSum(pad_low, pad_high));
  const int64_t span = spread(size, window_dilation);
  return padded < span ? 0 : (padded - span) / stride + 1;
}

Error AtOrigin(const Error& error, const Origin* origin) {
  if (origin == nullptr) return error;
  if (origin->node.empty()) return error.Within(origin->op);
  return error.Within(fmt::format("node '{}' ({})", origin->node, origin->op));
}

const Instruction* Computation::Append(Instruction instruction, size_t first_id) {
  const bool is_parameter = instruction.opcode == Opcode::kParameter;
  instruction.id = static_cast<int>(first_id + instructions_.size());
  instruction.is_constant = !is_parameter && instruction.attributes.callees.empty() &&
                            std::all_of(instruction.operands.begin(), instruction.operands.end(),
                                        [](const Instruction* operand) { return operand->is_constant; });
  if (is_parameter) instruction.attributes.number = std::ssize(parameters_);
  const Instruction* added =
      instructions_.emplace_back(std::make_unique<Instruction>(std::move(instruction))).get();
  if (is_parameter) parameters_.push_back(added);
  return added;
}

bool HasEffects(const Instruction& instruction) {
  for (const ComputationPtr& callee : instruction.attributes.callees) {
    for (const auto& inner : callee->instructions()) {
      if (HasEffects(*inner)) return true;
    }
  }
  return instruction.opcode == Opcode::kCheck;
}

Error CheckFailure(const Instruction& check, int64_t index, std::span<const Tensor> details) {
  const Dims& dims = check.operand_type(0).dims;
  Dims position(dims.size());
  const Dims strides = DenseStrides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) position[axis] = index / strides[axis] % dims[axis];
  std::string text;
  for (std::string_view rest = check.attributes.message; !rest.empty();) {
    const auto skip = [&](std::string_view field) {
      if (!rest.starts_with(field)) return false;
      rest.remove_prefix(field.size());
      return true;
    };
    if (skip("{{")) {
      text += '{';
    } else if (!details.empty() && skip("{}")) {
      text += details[0].dims() == dims ? ElementToString(details[0], index) : Summarize(details[0]);
      details = details.subspan(1);
    } else if (skip("{index}")) {
      text += dims.empty() ? "" : ToString(position);
    } else {
      text += rest.front();
      rest.remove_prefix(1);
    }
  }
  return AtOrigin(Error(check.attributes.code, std::move(text)), check.origin.get());
}

}  // namespace millrace::ir
