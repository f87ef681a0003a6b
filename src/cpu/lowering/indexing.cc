#include "cpu/kernels/indexing.h"

#include "cpu/lowering/scope.h"

namespace millrace::cpu {

Gather GatherOf(const ir::Instruction& x) {
  const Dims& dims = x.operand_type(0).dims;
  const ir::Type& indices = x.operand_type(1);
  return {indices.dtype, ElementCount(dims.sub(0, x.axis())), dims[x.axis()], indices.size(),
          ElementCount(dims.from(x.axis() + 1)) * static_cast<int64_t>(ElementSize(x.type.dtype))};
}

void LowerGather(Scope& scope, const ir::Instruction& x) {
  const View table = scope.DenseOperand(x, 0);
  const View indices = scope.DenseOperand(x, 1);
  const View out = scope.Output(x);
  scope.plan.Emit([gather = GatherOf(x), to = out.address(), from = table.address(), at = indices.address()](
                      Frame& frame) { gather.Run(frame[to], frame[from], frame[at], frame.workers); },
                  {&table, &indices, &out});
}

void LowerScatter(Scope& scope, const ir::Instruction& x, const ir::Instruction* gather) {
  const View array = scope.Operand(x, 0);
  const View indices = scope.DenseOperand(x, 1);
  const View updates =
      scope.plan.Apart(gather ? scope.DenseOperand(*gather, 0) : scope.DenseOperand(x, 2), array);
  const View picks = gather ? scope.plan.Apart(scope.DenseOperand(*gather, 1), array) : indices;
  const View out = scope.plan.Clone(array);
  scope.Bind(x, out);
  const int64_t size = x.operand_type(2).size();
  if (size == 0) return;
  Scatter scatter(x.attributes.combiner, out.dtype, indices.dtype, out.dims()[0], indices.size(),
                  size / indices.size());
  if (gather) scatter.PickUpdates(picks.dtype, updates.dims()[0]);
  scope.plan.Emit(
      [scatter, to = out.address(), from = updates.address(), at = indices.address(), by = picks.address(),
       has_picks = gather != nullptr](Frame& frame) {
        scatter.Run(frame[to], frame[from], frame[at], has_picks ? frame[by] : nullptr, frame.workers);
      },
      {&updates, &indices, &picks, &out}, size);
}

}  // namespace millrace::cpu
