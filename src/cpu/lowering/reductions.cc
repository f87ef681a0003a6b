#include "cpu/kernels/reduction.h"
#include "cpu/lowering/fused_program.h"
#include "cpu/lowering/scope.h"
#include "ir/scalar.h"

namespace millrace::cpu {
namespace {

// The axes of what is being reduced, as stages take one run of reduced axes after another from its end.
class Axes {
 public:
  Axes(Dims dims, Dims reduced) : dims_(std::move(dims)), reduced_(std::move(reduced)) {}

  // The last run of reduced axes. Its length is 1 when none is left.
  AxisSplit Next() {
    AxisSplit split = {1, 1, 1};
    size_t axis = dims_.size();
    for (; axis > 0 && (dims_[axis - 1] == 1 || !Contains(reduced_, axis - 1)); --axis)
      split.inner *= dims_[axis - 1];
    last_ = axis;
    for (; axis > 0 && (dims_[axis - 1] == 1 || Contains(reduced_, axis - 1)); --axis)
      split.length *= dims_[axis - 1];
    first_ = axis;
    split.outer = ElementCount(dims_.sub(0, axis));
    return split;
  }
  // That run now has this length.
  void Shorten(int64_t length) {
    std::fill(dims_.begin() + first_, dims_.begin() + last_, 1);
    dims_[last_ - 1] = length;
  }

 private:
  Dims dims_;
  Dims reduced_;
  size_t first_ = 0;
  size_t last_ = 0;
};

// One pass over the group's own value, or over the `partials` of the pass before. Returns its results, whose
// middle axis is what remains to be reduced.
View LowerStage(Scope& scope, const Group& group, const View* partials, AxisSplit split) {
  const ir::Instruction& x = *group.root;
  const ir::Combiner combiner = x.attributes.combiner;
  const DType dtype = x.type.dtype;
  const int64_t size = split.outer * split.length * split.inner;
  const bool by_rows = split.inner == 1 && split.length <= kLongestRow;
  FusedProgram fused(scope, std::span(group.members).first(partials != nullptr ? 0 : group.members.size()),
                     by_rows ? split.outer : size, by_rows ? split.length : 1);
  const auto value = partials != nullptr ? fused.Load(*partials, false) : fused.Operand(x.operands[0], false);
  if (by_rows) {
    View out = scope.plan.Allocate(dtype, {split.outer, 1, 1});
    fused.Store(fused.builder().ReduceRows(combiner, dtype, value), out);
    fused.Emit();
    return out;
  }
  const PartialReduction reduction(combiner, dtype, split);
  View out = scope.plan.Allocate(dtype, {split.outer, reduction.parts(), split.inner});
  fused.builder().Keep(value, PartialReduction::kTile);
  Program program = fused.Finish();
  fused.UseArrays();
  scope.plan.NeedsTiles(program.tile_bytes() + reduction.tile_bytes());
  scope.plan.Emit([reduction, program = std::move(program),
                   to = out.address()](Frame& frame) { reduction.Run(frame, program, frame[to]); },
                  {&out}, fused.flops() + size);
  return out;
}

}  // namespace

Tensor IdentityOf(ir::Combiner combiner, DType dtype) {
  return DispatchPlain(dtype, [&]<typename T>() { return Tensor::Scalar(ir::IdentityOf<T>(combiner)); });
}

void LowerReduction(Scope& scope, const Group& group) {
  const ir::Instruction& x = *group.root;
  Axes axes(x.operand_type(0).dims, x.attributes.dimensions);
  View partials = LowerStage(scope, group, nullptr, axes.Next());
  while (partials.size() > x.type.size()) {
    axes.Shorten(partials.dims()[1]);
    partials = LowerStage(scope, group, &partials, axes.Next());
  }
  scope.Bind(x, partials);
}

void LowerScan(Scope& scope, const ir::Instruction& x) {
  const View in = scope.DenseOperand(x, 0);
  const View out = scope.Output(x);
  const Dims& dims = x.type.dims;
  const Scan scan(
      x.attributes.combiner, x.type.dtype,
      {ElementCount(dims.sub(0, x.axis())), dims[x.axis()], ElementCount(dims.from(x.axis() + 1))});
  scope.plan.Emit([scan, to = out.address(),
                   from = in.address()](Frame& frame) { scan.Run(frame[to], frame[from], frame.workers); },
                  {&in, &out}, out.size());
}

}  // namespace millrace::cpu
