#include "hlo/operations.h"
#include "hlo/scalar_function.h"

namespace millrace::hlo {
namespace {

using ir::Combiner;
using ir::WindowDim;

void RequireReduction(const Values& arrays, const Values& initials, const Function& reducer) {
  RequireReducer(reducer, arrays);
  RequireReducer(reducer, initials);
  Require(initials[0].rank() == 0, "an initial value must be a scalar, got {}", initials[0]->type);
}

Value IdentityOf(Combiner combiner, Value like) {
  return ir::Reduce(like.builder().Zeros(like.dtype(), {0}), combiner, {0});
}

Value WithInitial(Value x, Combiner combiner, Value initial) {
  ir::Builder& builder = x.builder();
  const bool is_identity =
      initial->literal && Identical(initial->literal, builder.Evaluate(IdentityOf(combiner, initial)));
  return is_identity ? x : ir::Binary(OpcodeOf(combiner), initial, x);
}

Values Spread(Values scalars, const Dims& dims) {
  for (Value& scalar : scalars) scalar = BroadcastTo(scalar, dims);
  return scalars;
}

Values SliceAll(Values arrays, int axis, int64_t start, int64_t count, int64_t stride) {
  for (Value& array : arrays) array = SliceAxis(array, axis, start, count, stride);
  return arrays;
}

// Whether the reducer keeps the greatest or least value, or else a NaN, with its lowest index.
std::optional<Combiner> ExtremeOf(const Function& reducer) {
  const std::string formula = FormulaOf(reducer);
  for (const Combiner combiner : {Combiner::kMaximum, Combiner::kMinimum}) {
    const std::string wins = combiner == Combiner::kMaximum ? "or(LT(2,0),NE(0,0))" : "or(LT(0,2),NE(0,0))";
    if (formula == fmt::format("select({0},0,2) select(or({0},and(EQ(0,2),LT(1,3))),1,3)", wins))
      return combiner;
  }
  return std::nullopt;
}

Values ExtremeWithIndex(Value x, Value indices, Combiner combiner, const Dims& axes) {
  const Value best = ir::Reduce(x, combiner, axes, ir::kKeepDims);
  const Value candidates =
      Select(Equal(x, best) | IsNan(x), indices, IdentityOf(Combiner::kMinimum, indices));
  const Value index = ReduceMin(candidates, axes);
  return {Reshape(best, index.dims()), index};
}

// Joins neighbours until one is left.
Values ReduceByPairs(Values arrays, Dims axes, const Function& reducer) {
  std::sort(axes.begin(), axes.end());
  const Dims order = axes + OtherAxes(axes, arrays[0].rank());
  for (Value& array : arrays) array = Collapse(Transpose(array, order), 0, static_cast<int>(axes.size()));
  for (int64_t count = arrays[0].dim(0); count > 1; count = arrays[0].dim(0)) {
    const Values joined =
        Combine(reducer, SliceAll(arrays, 0, 0, count / 2, 2), SliceAll(arrays, 0, 1, count / 2, 2));
    for (size_t i = 0; i < arrays.size(); ++i)
      arrays[i] =
          count % 2 == 0 ? joined[i] : ir::Concat({joined[i], SliceAxis(arrays[i], 0, count - 1, 1)}, 0);
  }
  for (Value& array : arrays) array = Squeeze(array, 0);
  return arrays;
}

// The window of a cumulative sum reaches back over the whole of one axis, or forward.
Value AsScan(Value x, Combiner combiner, const ir::Window& window) {
  if (std::count(window.begin(), window.end(), WindowDim()) != x.rank() - 1) return {};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.dim(axis);
    if (window[axis] == WindowDim()) continue;
    if (window[axis] == WindowDim{.size = size, .pad_low = size - 1}) return Scan(x, combiner, axis);
    if (window[axis] == WindowDim{.size = size, .pad_high = size - 1})
      return Reverse(Scan(Reverse(x, {axis}), combiner, axis), {axis});
  }
  return {};
}

// Along one axis. Runs of 1, 2, 4... elements are joined everywhere, and a window is the runs that its size
// has bits for.
Values SlideByDoubling(Values runs, const Values& initials, int axis, const WindowDim& w,
                       const Function& reducer) {
  const int64_t count = w.OutputSize(runs[0].dim(axis));
  const auto only_here = [&](int64_t amount) {
    Dims amounts(runs[0].rank());
    amounts[axis] = amount;
    return amounts;
  };
  for (size_t i = 0; i < runs.size(); ++i)
    runs[i] = Pad(runs[i], initials[i], only_here(w.pad_low), only_here(w.pad_high),
                  only_here(w.base_dilation - 1));
  Values joined;
  for (int64_t length = 1;; length *= 2) {
    if ((w.size & length) != 0) {
      const Values part = SliceAll(runs, axis, (w.size & (length - 1)) * w.window_dilation, count, w.stride);
      joined = joined.empty() ? part : Combine(reducer, joined, part);
    }
    if (length > w.size / 2) return joined;
    const int64_t step = length * w.window_dilation;
    const int64_t places = runs[0].dim(axis) - step;
    runs = Combine(reducer, SliceAll(runs, axis, 0, places, 1), SliceAll(runs, axis, step, places, 1));
  }
}

Dims OutputDims(const ir::Window& window, const Dims& extents) {
  Require(window.size() == extents.size(), "a window of rank {} does not fit shape {}", window.size(),
          extents);
  Dims dims;
  for (const WindowDim& w : window) {
    Require(std::min({w.size, w.stride, w.base_dilation, w.window_dilation}) > 0,
            "a window's sizes, strides and dilations must be positive");
    dims.push_back(w.OutputSize(extents[dims.size()]));
  }
  return dims;
}

}  // namespace

Values Reduce(const Values& arrays, const Values& initials, const Dims& axes, const Function& reducer) {
  RequireReduction(arrays, initials, reducer);
  const Value x = arrays[0];
  RequireAxes(axes, x.rank());
  if (const std::optional<Combiner> combiner = CombinerOf(reducer))
    return {WithInitial(ir::Reduce(x, *combiner, axes), *combiner, initials[0])};
  Values starts = Spread(initials, Pick(x.dims(), OtherAxes(axes, x.rank())));
  if (x.size() == 0) return starts;
  const std::optional<Combiner> extreme = ExtremeOf(reducer);
  return Combine(reducer, starts,
                 extreme && kReals.Has(x.dtype()) ? ExtremeWithIndex(x, arrays[1], *extreme, axes)
                                                  : ReduceByPairs(arrays, axes, reducer));
}

Values ReduceWindow(const Values& arrays, const Values& initials, const ir::Window& window,
                    const Function& reducer) {
  RequireReduction(arrays, initials, reducer);
  const Value x = arrays[0];
  Values starts = Spread(initials, OutputDims(window, x.dims()));
  if (starts[0].size() == 0) return starts;
  if (const std::optional<Combiner> combiner = CombinerOf(reducer)) {
    if (const Value running = AsScan(x, *combiner, window))
      return {WithInitial(running, *combiner, initials[0])};
    if (kReals.Has(x.dtype()))
      return {WithInitial(ir::ReduceWindow(x, *combiner, window), *combiner, initials[0])};
  }
  // The last axis goes first, which keeps the elements in order.
  Values joined = arrays;
  for (int axis = x.rank(); axis-- > 0;)
    joined = SlideByDoubling(joined, initials, axis, window[axis], reducer);
  return Combine(reducer, starts, joined);
}

Value SelectAndScatter(Value x, Value source, Value initial, const ir::Window& window, const Function& select,
                       const Function& scatter) {
  RequireReduction({source}, {initial}, scatter);
  const Dims dims = OutputDims(window, x.dims());
  Require(source.dims() == dims, "the source must have shape {}, got {}", dims, source.dims());
  const std::string keeps_first = FormulaOf(select);
  if ((keeps_first != "LE(1,0)" && keeps_first != "LE(0,1)") || CombinerOf(scatter) != Combiner::kAdd) {
    Fail(Code::kUnimplemented, "select-and-scatter is supported only where it selects by GE or LE, and adds");
  }
  if (keeps_first == "LE(0,1)") x = IsFloat(x.dtype()) ? -x : ~x;
  return WithInitial(ir::SelectAndScatter(x, source, window), Combiner::kAdd, initial);
}

}  // namespace millrace::hlo
