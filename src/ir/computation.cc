#include "ir/computation.h"

#include <algorithm>
#include <utility>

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

bool IsConstant(const Instruction& x) {
  bool is_constant = x.opcode != Opcode::kParameter && x.attributes.callees.empty();
  for (const Instruction* operand : x.operands) is_constant &= operand->is_constant;
  return is_constant;
}

void DestroyInstruction::operator()(Instruction* x) const noexcept { std::destroy_at(x); }

struct Computation::Block {
  static constexpr size_t kCapacity = 32;

  Block* previous;
  size_t used;
  alignas(Instruction) std::byte room[kCapacity][sizeof(Instruction)];
};

void Computation::FreeBlocks::operator()(Block* block) const noexcept {
  while (block != nullptr) delete std::exchange(block, block->previous);
}

void* Computation::Room() {
  if (!block_ || block_->used == Block::kCapacity) {
    auto* block = new Block;
    block->previous = block_.release();
    block->used = 0;
    block_.reset(block);
    if (instructions_.empty()) instructions_.reserve(2 * Block::kCapacity);
  }
  return block_->room[block_->used++];
}

InstructionPtr Computation::New() { return InstructionPtr(new (Room()) Instruction); }
InstructionPtr Computation::New(const Instruction& x) { return InstructionPtr(new (Room()) Instruction(x)); }
InstructionPtr Computation::New(Instruction&& x) {
  return InstructionPtr(new (Room()) Instruction(std::move(x)));
}

const Instruction* Computation::Append(InstructionPtr x) {
  const bool is_parameter = x->opcode == Opcode::kParameter;
  x->id = static_cast<int>(instructions_.size());
  x->is_constant = IsConstant(*x);
  if (is_parameter) x->attributes.number = std::ssize(parameters_);
  const Instruction* added = instructions_.emplace_back(std::move(x)).get();
  if (is_parameter) parameters_.push_back(added);
  return added;
}

std::shared_ptr<Computation> Computation::Clone() const {
  auto clone = std::make_shared<Computation>();
  clone->instructions_.reserve(size());
  for (const auto& x : instructions_) {
    InstructionPtr copy = clone->New(*x);
    for (const Instruction*& operand : copy->operands) operand = &(*clone)[operand->id];
    clone->Append(std::move(copy));
  }
  for (const Instruction* result : results_) clone->results_.push_back(&(*clone)[result->id]);
  return clone;
}

void Computation::KeepOnly(std::span<const Instruction* const> order) {
  std::vector<InstructionPtr> kept;
  kept.reserve(order.size());
  for (const Instruction* x : order) {
    const int id = static_cast<int>(kept.size());
    kept.emplace_back(std::move(instructions_[x->id]))->id = id;
  }
  instructions_ = std::move(kept);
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
