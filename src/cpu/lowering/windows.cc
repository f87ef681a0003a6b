#include "cpu/kernels/window_reduction.h"
#include "cpu/linear/pooling.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {

using ir::Combiner;
using ir::Instruction;

WindowAxes AxesOf(const ir::Window& window, const Dims& extents) {
  WindowAxes axes;
  for (const ir::WindowDim& w : window) {
    axes.push_back(
        {extents[axes.size()], w.size, w.stride, w.pad_low, w.pad_high, w.window_dilation, w.base_dilation});
  }
  return axes;
}

void LowerReduceWindow(Scope& scope, const Instruction& x) {
  const Combiner combiner = x.attributes.combiner;
  const View in = scope.DenseOperand(x, 0);
  const View out = scope.Output(x);
  const WindowAxes axes = AxesOf(x.attributes.window, in.dims());
  if (combiner != Combiner::kAdd && combiner != Combiner::kMaximum && combiner != Combiner::kMinimum) {
    scope.plan.Fill(out, IdentityOf(combiner, out.dtype));
    scope.plan.Emit(
        [axes, join = Joiner(combiner, out.dtype), size = out.element_size(), from = in.address(),
         to = out.address()](Frame& frame) { JoinWindows(axes, join, size, frame[from], frame[to]); },
        {&in, &out}, in.size());
    return;
  }
  const PoolKind kind = combiner == Combiner::kAdd       ? PoolKind::kAdd
                        : combiner == Combiner::kMaximum ? PoolKind::kMax
                                                         : PoolKind::kMin;
  const Address initial = scope.plan.Retain(IdentityOf(combiner, out.dtype));
  scope.plan.Emit(
      [pooling = Pooling({out.dtype, kind, axes}), from = in.address(), initial, to = out.address()](
          Frame& frame) { pooling.Run(frame[from], frame[initial], frame[to], frame.workers); },
      {&in, &out}, in.size());
}

void LowerSelectAndScatter(Scope& scope, const Instruction& x) {
  const View in = scope.DenseOperand(x, 0);
  const View source = scope.DenseOperand(x, 1);
  const View out = scope.Output(x);
  scope.plan.Emit(
      [scatter = SelectAndScatter({out.dtype, PoolKind::kMax, AxesOf(x.attributes.window, in.dims())}),
       from = in.address(), terms = source.address(), zero = scope.plan.Retain(Tensor::Zeros(out.dtype, {})),
       to = out.address()](Frame& frame) {
        scatter.Run(frame[from], frame[terms], frame[zero], frame[to], frame.workers);
      },
      {&in, &source, &out}, in.size());
}

}  // namespace millrace::cpu
