#include "cpu/lowering/product_call.h"

#include <algorithm>

#include "cpu/lowering/fused_program.h"

namespace millrace::cpu {

MatMulShape ShapeOfDot(const View& left, const View& right, const Layout& out) {
  const size_t row = out.dims.size() - 2;
  const Dims& a = left.layout.strides;
  const Dims& b = right.layout.strides;
  MatMulShape shape = {.dtype = left.dtype,
                       .rows = {{out.dims[row], a[row], 0, out.strides[row]}},
                       .depth = {{left.dims().back(), a[row + 1], b[row], 0}},
                       .columns = out.dims.back(),
                       .right_column_stride = b[row + 1]};
  for (size_t i = 0; i < row; ++i) shape.batch.push_back({out.dims[i], a[i], b[i], out.strides[i]});
  return shape;
}

ConvolutionShape ShapeOfConvolution(const Scope& scope, const Product& product) {
  const Dims& input = product.left->type.dims;
  const Layout& kernel = scope.accesses[product.right()].layout;
  return {.dtype = product.anchor->type.dtype,
          .batch = input[0],
          .spatial = AxesOf(product.anchor->attributes.window, input.from(1)),
          .in_channels = input.back(),
          .out_channels = kernel.dims.back(),
          .groups = product.anchor->attributes.number,
          .kernel_strides = kernel.is_dense() ? Dims() : kernel.strides,
          .scales_input = product.left_scale != nullptr};
}

ConstantWeights WeightsOf(const Scope& scope, const Product& product) {
  const View right = scope[product.right()];
  if (right.literal == nullptr || right.literal->dtype() != right.dtype) return {};
  return {*right.literal, right.layout.offset, product.scale};
}

View AllocateProduct(Scope& scope, const Group& group) {
  const ir::Type& type = group.product->anchor->type;
  return scope.plan.Allocate(type.dtype, type.dims);
}

bool RewritesInPlace(const Group& group) {
  return group.root->type.dtype == group.product->anchor->type.dtype;
}

Finishing ProductCall::Prepare(const Group& group, const View& out, bool in_place) {
  const Product& product = *group.product;
  scope_.Bind(*product.chain.back(), out);
  Use(out);
  flops_ += Flops(*product.anchor);
  Finishing finishing = {product.shift ? scope_.plan.Retain(product.shift) : Use(product.bias),
                         Use(product.residual), product.min, product.max, Use(product.last_bias)};
  if (!group.members.empty()) finishing.program = PrepareProgram(group, in_place ? &out : nullptr);
  return finishing;
}

Program ProductCall::PrepareProgram(const Group& group, const View* home) {
  FusedProgram fused(scope_, group.members, group.rows, group.columns, home);
  for (View& view : fused.Arrays()) Use(std::move(view));
  return fused.Finish();
}

void ProductCall::AllowResidualInPlace(const View& out, const View& residual) {
  Memory& memory = scope_.plan.memory();
  const auto overlaps = [&](const View& view) {
    return memory.Overlap(view.base.buffer, residual.base.buffer);
  };
  if (memory.IsWhole(residual) && std::count_if(views_.begin(), views_.end(), overlaps) == 1) {
    memory.AllowOverwrite(out.base.buffer, residual.base.buffer);
  }
}

void ProductCall::Emit(ScratchSizes scratch, Kernel kernel) {
  for (const View& view : views_) scope_.plan.Uses(view);
  scope_.plan.NeedsScratch(scratch);
  scope_.plan.Emit(std::move(kernel), {}, flops_);
}

}  // namespace millrace::cpu
