// The gradients of the instructions that join elements: scatters, reductions, windows, products, transforms.
// Ties for an extreme share alike, and no product is ever divided by a zero.

#include "gradients/symbolic/reverse_mode.h"
#include "hlo/formulas.h"
#include "ops/lowerings/convolution.h"
#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/windows.h"

namespace millrace::gradients {
namespace {

using namespace ir;

// The rows of a scatter's result that its updates went to.
class ScatterTargets {
 public:
  explicit ScatterTargets(Value y)
      : indices_(Cast(y.operand(1), DType::kI64)), is_inside_((indices_ >= 0) & (indices_ < y.dim(0))) {}

  // Zeros for an update that was skipped.
  Value RowsOf(Value x) const { return Select(ops::AlignLeft(is_inside_, x.rank()), Gather(x, indices_), 0); }
  Value Combine(Value x, Value updates, Combiner combiner) const {
    return Scatter(x, indices_, updates, combiner);
  }

 private:
  Value indices_;
  Value is_inside_;
};

Value ScatterGradient(Value y, Value dy, int operand) {
  const ScatterTargets targets(y);
  const Value x = y.operand(0);
  const Value updates = y.operand(2);
  const Value own = y.operand(operand);
  // An array like the result, as this operand sees it.
  const auto seen = [&](Value whole) { return operand == 0 ? whole : targets.RowsOf(whole); };
  const auto count = [&](Value in_x, Value in_updates) {
    return targets.Combine(Cast(in_x, DType::kI32), Cast(in_updates, DType::kI32), Combiner::kAdd);
  };
  switch (y->attributes.combiner) {
    case Combiner::kAdd: return seen(dy);
    case Combiner::kReplace: {
      const Value turns = y.builder().Iota(DType::kI64, {updates.dim(0)}) + 1;
      const Value last =
          targets.Combine(y.builder().Zeros(DType::kI64, {y.dim(0)}), turns, Combiner::kMaximum);
      const Value stays = operand == 0 ? Equal(last, 0) : Equal(seen(last), turns);
      return Select(ops::AlignLeft(stays, y.rank()), seen(dy), 0);
    }
    case Combiner::kMultiply: {
      const auto nonzero = [](Value factor) { return Select(Equal(factor, 0), 1, factor); };
      const Value product = targets.Combine(nonzero(x), nonzero(updates), Combiner::kMultiply);
      const Value other_zeros =
          seen(count(Equal(x, 0), Equal(updates, 0))) - Cast(Equal(own, 0), DType::kI32);
      return seen(dy) * Conjugate(Select(other_zeros > 0, 0, seen(product) / nonzero(own)));
    }
    default: {
      const Value ties = Maximum(count(Equal(x, y), Equal(updates, targets.RowsOf(y))), 1);
      return Select(Equal(own, seen(y)), seen(dy / Cast(ties, dy.dtype())), 0);
    }
  }
}

// The product of the elements before each, along an axis.
Value ProductsBefore(Value x, int axis) {
  return Scan(PadAxis(x, 1, axis, 1, -1), Combiner::kMultiply, axis);
}

// The product of all the other elements along `axes`.
Value ProductsOfOthers(Value x, const Dims& axes) {
  Value others = FullLike(x, 1);
  for (const int64_t each : axes) {
    const int axis = static_cast<int>(each);
    others = others * ProductsBefore(x, axis) * Reverse(ProductsBefore(Reverse(x, {axis}), axis), {axis});
    x = Reduce(x, Combiner::kMultiply, {axis}, kKeepDims);
  }
  return others;
}

Value ReduceGradient(Value y, Value dy) {
  const Value x = y.operand(0);
  const Dims& axes = y->attributes.dimensions;
  const auto spread = [&](Value reduced) {
    return BroadcastInDim(reduced, x.dims(), OtherAxes(axes, x.rank()));
  };
  if (y->attributes.combiner == Combiner::kAdd) return spread(dy);
  if (y->attributes.combiner == Combiner::kMultiply) return spread(dy) * Conjugate(ProductsOfOthers(x, axes));
  const Value hits = Equal(x, spread(y));
  return Select(hits, spread(dy / ReduceSum(Cast(hits, x.dtype()), axes)), 0);
}

Value ScanGradient(Value y, Value dy) {
  const int axis = y->axis();
  if (y->attributes.combiner == Combiner::kAdd)
    return Reverse(Scan(Reverse(dy, {axis}), Combiner::kAdd, axis), {axis});
  if (y->attributes.combiner != Combiner::kMultiply) FailWithoutGradient(y);
  // Solves sum[i] = dy[i] + x[i + 1] * sum[i + 1], with a reach that doubles at each step.
  const auto later = [&](Value v, int64_t by) { return PadAxis(v, 0, axis, -by, by); };
  const Value x = Conjugate(y.operand(0));
  Value sum = dy;
  Value factor = later(x, 1);
  for (int64_t reach = 1; reach < x.dim(axis); reach *= 2) {
    sum = sum + factor * later(sum, reach);
    factor = factor * later(factor, reach);
  }
  return sum * ProductsBefore(x, axis);
}

// A window over an operand with gaps is a plain one over the operand with the gaps filled in.
class SpreadOperand {
 public:
  // The window starts at `first_axis` of x.
  SpreadOperand(Value x, Window given, int first_axis)
      : window(std::move(given)), dims_(x.dims()), strides_(x.rank(), 1) {
    Dims gaps(x.rank());
    for (size_t i = 0; i < window.size(); ++i) {
      strides_[first_axis + i] = std::exchange(window[i].base_dilation, 1);
      gaps[first_axis + i] = strides_[first_axis + i] - 1;
    }
    value = Pad(x, 0, Dims(x.rank()), Dims(x.rank()), gaps);
  }

  Value WithoutGaps(Value gradient) const { return Slice(gradient, Dims(dims_.size()), dims_, strides_); }

  Value value;
  Window window;

 private:
  Dims dims_;
  Dims strides_;
};

Value ReduceWindowGradient(Value y, Value dy) {
  const Value x = y.operand(0);
  const Window& window = y->attributes.window;
  switch (y->attributes.combiner) {
    case Combiner::kMaximum: return SelectAndScatter(x, dy, window);
    case Combiner::kMinimum: return SelectAndScatter(-x, dy, window);
    case Combiner::kAdd: {
      const SpreadOperand spread(x, window, 0);
      return spread.WithoutGaps(
          ReduceWindow(dy, Combiner::kAdd, ops::Transposed(spread.window, spread.value.dims())));
    }
    default: FailWithoutGradient(y);
  }
}

// [places..., taps]: what the window sees of x at each place.
Value WindowContents(Value x, const Window& window, double fill) {
  const int rank = x.rank();
  const Value image = Reshape(x, Dims{1} + x.dims() + Dims{1});
  return Squeeze(Squeeze(ops::Patches(image, window, fill), rank + 2), 0);
}

// Each element of the source gets the gradient of the place that it was sent to.
Value SelectAndScatterGradient(Value y, Value dy) {
  const Window& window = y->attributes.window;
  const Value chosen = TopK(WindowContents(y.operand(0), window, -ops::kInfinity), 1);
  return Squeeze(hlo::TakeFromRows(WindowContents(dy, window, 0), chosen), -1);
}

Value ConvolutionGradient(Value y, Value dy, int operand) {
  const SpreadOperand x(y.operand(0), y->attributes.window, 1);
  const int64_t groups = y->attributes.number;
  if (operand == 1) return ops::ConvolutionKernelGradient(x.value, dy, x.window, groups);
  return x.WithoutGaps(ops::ConvolutionInputGradient(dy, y.operand(1), x.window, groups, x.value.dims()));
}

Value FftGradient(Value y, Value dy) {
  const int64_t before = y.operand(0).dim(-1);
  const int64_t after = y.dim(-1);
  const auto resized = [&](Value v) { return PadAxis(v, 0, -1, 0, before - v.dim(-1)); };
  switch (y->attributes.fft) {
    case FftKind::kForward: return Fft(dy, FftKind::kInverse) * before;
    case FftKind::kInverse: return Fft(dy, FftKind::kForward) / before;
    case FftKind::kReal: return Real(Fft(resized(dy), FftKind::kInverse)) * before;
    default: {
      // All but the first and the middle frequency stand for a conjugate pair.
      const Value spectrum = Fft(dy, FftKind::kReal) / after;
      const Value frequency = y.builder().Iota(DType::kI64, {spectrum.dim(-1)});
      return resized(Select(Equal(frequency, 0) | Equal(2 * frequency, after), spectrum, 2 * spectrum));
    }
  }
}

Value Adjoint(Value x) { return Conjugate(MoveAxis(x, -1, -2)); }

}  // namespace

Value ReductionGradient(Value y, Value dy, int operand) {
  using enum Opcode;
  switch (y->opcode) {
    case kScatter: return ScatterGradient(y, dy, operand);
    case kReduce: return ReduceGradient(y, dy);
    case kScan: return ScanGradient(y, dy);
    case kReduceWindow: return ReduceWindowGradient(y, dy);
    case kSelectAndScatter: return operand == 1 ? SelectAndScatterGradient(y, dy) : Value();
    case kDot: return operand == 0 ? MatMul(dy, Adjoint(y.operand(1))) : MatMul(Adjoint(y.operand(0)), dy);
    case kConvolution: return ConvolutionGradient(y, dy, operand);
    case kFft: return FftGradient(y, dy);
    default: FailWithoutGradient(y);
  }
}

}  // namespace millrace::gradients
