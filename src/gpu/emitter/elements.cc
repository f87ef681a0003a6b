#include <algorithm>

#include "gpu/emitter/kernel.h"

namespace millrace::gpu {
namespace {

std::string KeyOf(const Instruction* x, const Index& position) {
  return fmt::format("{} at {}", x->id, position.Key());
}

// The sizes before an axis, along it and after it.
Dims Around(const Dims& dims, int axis) {
  return {ElementCount(dims.sub(0, axis)), dims[axis], ElementCount(dims.from(axis + 1))};
}

Index InGatherOperand(Kernel& kernel, const Instruction& x, const Index& position) {
  const Dims from = Around(x.operand_type(0).dims, x.axis());
  Indices at = Coordinates(position, {from[0], x.operand_type(1).size(), from[2]});
  at[1] = Clamped(kernel, x.operands[1], at[1], from[1]);
  return Position(at, from);
}

}  // namespace

Guarded UnderWindow(Writer& writer, const ir::Window& window, const Dims& extents, const Indices& place,
                    const Indices& tap) {
  Indices at;
  std::string condition;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const ir::WindowDim& w = window[axis];
    const Guarded spread = writer.Within(place[axis] * w.stride + tap[axis] * w.window_dilation + -w.pad_low,
                                         (extents[axis] - 1) * w.base_dilation + 1);
    condition = Both(condition, spread.condition);
    if (const Index gap = spread.index % w.base_dilation; gap != 0)
      condition = Both(condition, writer.Text(gap) + " == 0");
    at.push_back(spread.index / w.base_dilation);
  }
  return {Position(at, extents), condition};
}

Index Clamped(Kernel& kernel, const Instruction* x, const Index& position, int64_t count) {
  if (count == 1) return 0;
  return kernel.Variable(fmt::format("Clamp({}, {})", kernel.Element(x, position), count - 1), count);
}

Index InDynamicBlock(Kernel& kernel, const Instruction& x, const Dims& whole, const Dims& block,
                     const Index& position) {
  const cpu::Layout layout = {block, DenseStrides(whole)};
  Index sum = Follow(layout, position);
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const Instruction* start = x.operands[x.operands.size() - whole.size() + axis];
    const int64_t last = whole[axis] - block[axis];
    const Index first = start->literal ? std::clamp<int64_t>(start->literal.IntAt(0), 0, last)
                                       : Clamped(kernel, start, 0, last + 1);
    sum = sum + first * layout.strides[axis];
  }
  return sum;
}

std::string Kernel::Element(const Instruction* x, const Index& position) {
  if (x->literal && x->literal.size() == 1) return Let(TypeName(x->type.dtype), Literal(x->literal));
  std::string key = KeyOf(x, position);
  if (const std::string* known = Recall(key)) return *known;
  const Place* place = scope_.Find(x);
  return Remember(std::move(key), place == nullptr    ? Compute(*x, position)
                                  : place->is_counter ? Let(TypeName(x->type.dtype), Number(place->view.base))
                                                      : Load(place->view, position));
}

void Kernel::Define(const Instruction* x, const Index& position, std::string value) {
  Remember(KeyOf(x, position), std::move(value));
}

std::string Kernel::Arithmetic(const Instruction& x, const Index& position) {
  Names operands;
  for (const Instruction* operand : x.operands) operands.push_back(Element(operand, position));
  const DType dtype = x.operand_type(0).dtype;
  switch (x.opcode) {
    case Opcode::kSelect: return Choose(operands[0], operands[1], operands[2]);
    case Opcode::kConvert: return Convert(operands[0], dtype, x.type.dtype);
    case Opcode::kBitcast: return fmt::format("As<{}>({})", TypeName(x.type.dtype), operands[0]);
    default:
      return IsUnary(x.opcode) ? Unary(x.opcode, dtype, operands[0])
                               : Binary(x.opcode, operands[0], operands[1]);
  }
}

std::string Kernel::Concatenation(const Instruction& x, const Index& position) {
  const Indices at = Coordinates(position, Around(x.type.dims, x.axis()));
  std::string value;
  int64_t start = 0;
  for (const Instruction* part : x.operands) {
    const Dims dims = Around(part->type.dims, x.axis());
    const Guarded along = Within(at[1] + -std::exchange(start, start + dims[1]), dims[1]);
    if (along.condition == "false") continue;
    const std::string element = Element(part, Position({at[0], along.index, at[2]}, dims));
    value = value.empty() ? element : Choose(along.condition, element, value);
  }
  return value;
}

std::string Kernel::Philox(const Instruction& x, const Index& position) {
  std::string words;
  for (const Instruction* operand : x.operands) {
    for (int64_t i = 0; i < operand->type.size(); ++i) words += Element(operand, i) + ", ";
  }
  const std::string block = Let("Pack<u32, 4>", fmt::format("Philox({}{})", words, Text(position / 4)));
  return fmt::format("{}.at[{}]", block, Text(position % 4));
}

std::string Kernel::Compute(const Instruction& x, const Index& position) {
  const std::string_view type = TypeName(x.type.dtype);
  if (IsElementwise(x.opcode)) return Let(type, Arithmetic(x, position));
  if (IsAlias(x)) return Element(x.operands[0], position);
  if (const std::optional<cpu::Layout> layout = LayoutInOperand(x))
    return Element(x.operands[0], Follow(*layout, position));
  switch (x.opcode) {
    case Opcode::kIota:
      return Let(type,
                 fmt::format("({}){}", type, Text(Coordinates(position, Around(x.type.dims, x.axis()))[1])));
    case Opcode::kPad: {
      const Guarded at = UnderWindow(*this, x.attributes.window, x.operand_type(0).dims,
                                     Coordinates(position, x.type.dims), Indices(x.type.rank()));
      const std::string inside = Element(x.operands[0], at.index);
      return Let(type, Choose(at.condition, inside, Element(x.operands[1], 0)));
    }
    case Opcode::kConcatenate: return Let(type, Concatenation(x, position));
    case Opcode::kDynamicSlice:
      return Element(x.operands[0], InDynamicBlock(*this, x, x.operand_type(0).dims, x.type.dims, position));
    case Opcode::kGather: return Element(x.operands[0], InGatherOperand(*this, x, position));
    case Opcode::kPhilox: return Let(type, Philox(x, position));
    default: Fail(Code::kInternal, "a kernel has no element of {} at hand", InfoOf(x.opcode).text);
  }
}

}  // namespace millrace::gpu
