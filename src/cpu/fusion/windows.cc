#include "cpu/fusion/windows.h"

#include <cmath>

namespace millrace::cpu {
namespace {

using ir::Combiner;
using ir::Instruction;
using ir::Opcode;

bool IsRectified(const Instruction& x, const Accesses& accesses) {
  if (x.opcode != Opcode::kMaximum) return false;
  return SplatNumber(x.operands[0], accesses).value_or(-1) >= 0 ||
         SplatNumber(x.operands[1], accesses).value_or(-1) >= 0;
}

// Whether padding with `fill` is what the window's own padding means.
bool IsNeutral(double fill, const Instruction& x) {
  if (x.opcode == Opcode::kConvolution || x.attributes.combiner == Combiner::kAdd) return fill == 0;
  return (x.attributes.combiner == Combiner::kMaximum && fill == -INFINITY) ||
         (x.attributes.combiner == Combiner::kMinimum && fill == INFINITY);
}

}  // namespace

std::optional<double> SplatNumber(const Instruction* x, const Accesses& accesses) {
  const Access& access = accesses[x];
  const Tensor& literal = access.source->literal;
  if (literal.dtype() != x->type.dtype || !kReals.Has(literal.dtype()) || access.size == 0 ||
      !access.layout.is_splat()) {
    return std::nullopt;
  }
  return literal.DoubleAt(access.layout.offset);
}

WindowedInput FoldPadding(const Instruction& x, const Accesses& accesses) {
  const WindowedInput unchanged = {x.operands[0], x.attributes.window};
  const Instruction& pad = *x.operands[0];
  if (pad.opcode != Opcode::kPad || accesses.HasEmptyOperand(pad)) return unchanged;
  const std::optional<double> fill = SplatNumber(pad.operands[1], accesses);
  if (!fill) return unchanged;
  WindowedInput folded = {pad.operands[0], x.attributes.window};
  folded.starts_from_zero = x.opcode == Opcode::kReduceWindow &&
                            x.attributes.combiner == Combiner::kMaximum && *fill == 0 &&
                            IsRectified(*pad.operands[0], accesses);
  if (!folded.starts_from_zero && !IsNeutral(*fill, x)) return unchanged;
  // A convolution's window leaves out the batch and the channels.
  const size_t first = x.opcode == Opcode::kConvolution ? 1 : 0;
  for (size_t axis = 0; axis < pad.attributes.window.size(); ++axis) {
    const ir::WindowDim& padding = pad.attributes.window[axis];
    if (axis < first || axis - first >= folded.window.size()) {
      if (padding != ir::WindowDim()) return unchanged;
      continue;
    }
    ir::WindowDim& w = folded.window[axis - first];
    if (w.base_dilation != 1 || padding.pad_low < 0 || padding.pad_high < 0) return unchanged;
    // A window that lay wholly in its own padding would not have seen a zero.
    if (folded.starts_from_zero && (w.pad_low > 0 || w.pad_high > 0 || w.size == 0)) return unchanged;
    w.base_dilation = padding.base_dilation;
    w.pad_low += padding.pad_low;
    w.pad_high += padding.pad_high;
  }
  return folded;
}

}  // namespace millrace::cpu
