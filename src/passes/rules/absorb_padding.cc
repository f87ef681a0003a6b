#include <cmath>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

// A value as something smaller, with margins of one number around it.
struct Framed {
  Value inner;
  Margins margins;
  double fill = 0;
  // What the pad itself was given.
  Value source;
};

// Looks through the transpose and the added axis that NCHW and one-dimensional models put after their pads.
std::optional<Framed> AsFramed(Value x, int views_left = 2) {
  if (const std::optional<Margins> margins = MarginsOf(x)) {
    const std::optional<double> fill = SplatOf(*x->operands[1]);
    if (!fill || x.operand(0).size() == 0) return std::nullopt;
    return Framed{x.operand(0), *margins, *fill, x.operand(0)};
  }
  if (views_left == 0 || (!Is(x, Opcode::kTranspose) && !IsSqueeze(x))) return std::nullopt;
  std::optional<Framed> framed = AsFramed(x.operand(0), views_left - 1);
  if (!framed) return std::nullopt;
  const Margins old = framed->margins;
  if (Is(x, Opcode::kTranspose)) {
    const Dims& order = x->attributes.dimensions;
    framed->inner = Transpose(framed->inner, order);
    framed->margins = {Pick(old.low, order), Pick(old.high, order)};
    return framed;
  }
  const Dims from = LongAxes(x.operand(0).dims());
  const Dims to = LongAxes(x.dims());
  Dims dims = x.dims();
  framed->margins = {Dims(x.rank()), Dims(x.rank())};
  for (size_t i = 0; i < to.size(); ++i) {
    dims[to[i]] = framed->inner.dims()[from[i]];
    framed->margins.low[to[i]] = old.low[from[i]];
    framed->margins.high[to[i]] = old.high[from[i]];
  }
  framed->inner = Reshape(framed->inner, dims);
  return framed;
}

// The window's axes are those of the value from `first_axis` on; the others must have no margins.
std::optional<ir::Window> Widened(ir::Window window, const Margins& margins, size_t first_axis) {
  for (size_t axis = 0; axis < margins.low.size(); ++axis) {
    if (margins.low[axis] == 0 && margins.high[axis] == 0) continue;
    if (axis < first_axis || axis - first_axis >= window.size()) return std::nullopt;
    ir::WindowDim& w = window[axis - first_axis];
    if (w.base_dilation != 1 || w.pad_low < 0 || w.pad_high < 0) return std::nullopt;
    w.pad_low += margins.low[axis];
    w.pad_high += margins.high[axis];
  }
  return window;
}

Value PadIntoConvolution(Value x, const Framed& framed) {
  const std::optional<ir::Window> window = Widened(x->attributes.window, framed.margins, 1);
  return window && framed.fill == 0 ? Convolve(framed.inner, x.operand(1), *window, x->attributes.number)
                                    : Value();
}

// After a rectifier, zeros cannot win a maximum unless a window holds nothing else. A NaN wins either way.
bool HidesZeros(const Framed& framed, const ir::Window& window) {
  for (const ir::WindowDim& w : window) {
    if (w.window_dilation != 1 || w.base_dilation != 1 || std::max(w.pad_low, w.pad_high) >= w.size)
      return false;
  }
  return framed.fill == 0 && Is(framed.source, Opcode::kMaximum) && IsSplat(framed.source.operand(1), 0);
}

Value PadIntoPooling(Value x, const Framed& framed) {
  const ir::Combiner combiner = x->attributes.combiner;
  const std::optional<ir::Window> window = Widened(x->attributes.window, framed.margins, 0);
  if (!window) return {};
  const bool is_unseen = combiner == ir::Combiner::kMaximum
                             ? framed.fill == -HUGE_VAL || HidesZeros(framed, *window)
                             : combiner == ir::Combiner::kAdd && framed.fill == 0;
  return is_unseen ? ReduceWindow(framed.inner, combiner, *window) : Value();
}

// For a crop that takes back no more than the padding made.
Value CropIntoConvolution(Value crop, Value x) {
  if (crop.dim(0) != x.dim(0) || crop.dim(-1) != x.dim(-1) || crop->attributes.strides != Dims(x.rank(), 1))
    return {};
  ir::Window window = x->attributes.window;
  for (size_t axis = 1; axis <= window.size(); ++axis) {
    ir::WindowDim& w = window[axis - 1];
    const int64_t start = crop->attributes.dimensions[axis];
    w.pad_low -= start * w.stride;
    w.pad_high -= (x.dims()[axis] - start - crop.dims()[axis]) * w.stride;
    if (w.pad_low < 0 || w.pad_high < 0) return {};
  }
  return Convolve(x.operand(0), x.operand(1), window, x->attributes.number);
}

}  // namespace

Replacement AbsorbPadding(Value x, const Surroundings& around) {
  if (Is(x, Opcode::kSlice) && Is(x.operand(0), Opcode::kConvolution) && around.HasOneUse(x.operand(0))) {
    return CropIntoConvolution(x, x.operand(0));
  }
  if (!Is(x, Opcode::kConvolution) && !Is(x, Opcode::kReduceWindow)) return {};
  const std::optional<Framed> framed = AsFramed(x.operand(0));
  if (!framed) return {};
  return Is(x, Opcode::kConvolution) ? PadIntoConvolution(x, *framed) : PadIntoPooling(x, *framed);
}

}  // namespace millrace::passes
