#include <algorithm>

#include "passes/rules.h"

// Each rule does the operation in the layout that its operand had before a transpose, and transposes the
// result. A model in NCHW, whose convolutions are each wrapped in two transposes, then loses all but the
// ends.

namespace millrace::passes {
namespace {

bool IsMoving(Value x) { return Is(x, Opcode::kTranspose) && !x.is_constant(); }

// Whether transposing the operand by `undo` adds no work.
bool IsFreeToTranspose(Value operand, const Dims& undo) {
  if (operand.is_constant() || Is(operand, Opcode::kBroadcast) || KeepsOrder(operand.dims(), undo))
    return true;
  return IsMoving(operand) &&
         KeepsOrder(operand.operand(0).dims(), Pick(operand->attributes.dimensions, undo));
}

// For an elementwise operation or a concatenation.
Value SinkThroughAll(Value x) {
  size_t first = 0;
  while (first < x->operands.size() && !IsMoving(x.operand(first))) ++first;
  if (first == x->operands.size()) return {};
  const Dims& order = x.operand(first)->attributes.dimensions;
  const Dims undo = InverseOrder(order);
  Values operands = OperandsOf(x);
  for (const Value operand : operands) {
    if (!IsFreeToTranspose(operand, undo)) return {};
  }
  for (Value& operand : operands) operand = Transpose(operand, undo);
  const bool joins = Is(x, Opcode::kConcatenate);
  return Transpose(joins ? Concat(operands, static_cast<int>(order[x->axis()])) : WithOperands(x, operands),
                   order);
}

// The axes of size 1 stay where the reshape puts them, and the others trade places around them.
Value SinkThroughSqueeze(Value x, Value transpose) {
  const Dims places = LongAxes(x.dims());
  const Dims ranks = RanksOf(Pick(transpose->attributes.dimensions, LongAxes(transpose.dims())));
  Dims order = AxisRange(0, x.rank());
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = places[ranks[i]];
  return Transpose(Reshape(transpose.operand(0), Pick(x.dims(), InverseOrder(order))), order);
}

Value SinkThroughOne(Value x, Value transpose) {
  const Value source = transpose.operand(0);
  const ir::Attributes& attributes = x->attributes;
  const Dims& order = transpose->attributes.dimensions;
  const Dims undo = InverseOrder(order);
  switch (x->opcode) {
    case Opcode::kReshape: return IsSqueeze(x) ? SinkThroughSqueeze(x, transpose) : Value();
    case Opcode::kReverse: return Transpose(Reverse(source, Pick(order, attributes.dimensions)), order);
    case Opcode::kSlice:
      return Transpose(Slice(source, Pick(attributes.dimensions, undo), Pick(x.dims(), undo),
                             Pick(attributes.strides, undo)),
                       order);
    case Opcode::kPad: {
      Instruction pad = *x.get();
      for (int axis = 0; axis < x.rank(); ++axis)
        pad.attributes.window[order[axis]] = attributes.window[axis];
      pad.operands[0] = source.get();
      return Transpose(x.builder().Add(std::move(pad)), order);
    }
    case Opcode::kReduce: {
      const Dims kept = Pick(order, OtherAxes(attributes.dimensions, source.rank()));
      return Transpose(Reduce(source, attributes.combiner, Pick(order, attributes.dimensions)),
                       RanksOf(kept));
    }
    default: return {};
  }
}

}  // namespace

Replacement SinkTransposes(Value x, const Surroundings& /*around*/) {
  if (ir::IsElementwise(x->opcode) || Is(x, Opcode::kConcatenate)) return SinkThroughAll(x);
  return !x->operands.empty() && IsMoving(x.operand(0)) ? SinkThroughOne(x, x.operand(0)) : Value();
}

}  // namespace millrace::passes
