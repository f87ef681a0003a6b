#include "cpu/lowering/product_call.h"
#include "cpu/lowering/shared_product.h"

namespace millrace::cpu {
namespace {

template <typename Linear>
void EmitProduct(Scope& scope, const Group& group, const View& input, Linear linear) {
  const Product& product = *group.product;
  ProductCall call(scope);
  const Address left = call.Use(input);
  const Address right = call.Use(product.right());
  const Address left_scale = call.Use(product.left_scale);
  const View out = AllocateProduct(scope, group);
  Finishing finishing = call.Prepare(group, out, RewritesInPlace(group));
  if (product.residual != nullptr) call.AllowResidualInPlace(out, scope[product.residual]);
  const ScratchSizes scratch = linear.scratch_sizes();
  call.Emit(scratch, [linear = std::move(linear), finishing = std::move(finishing), left, right, left_scale,
                      to = out.address()](Frame& frame) {
    const BoundFinishing bound(finishing, frame);
    const Operands operands = {frame[left],   frame[right],     frame[to],
                               frame.scratch, bound.epilogue(), frame[left_scale]};
    if constexpr (std::is_same_v<Linear, SharedProduct>) {
      linear.Run(operands, frame);
    } else {
      linear.Run(operands, frame.workers);
    }
  });
}

}  // namespace

void LowerProduct(Scope& scope, const Group& group) {
  PlanBuilder& plan = scope.plan;
  const Product& product = *group.product;
  const View left = scope[product.left];
  if (product.anchor->opcode == ir::Opcode::kDot) {
    const MatMulShape shape = ShapeOfDot(left, scope[product.right()], scope.accesses[product.anchor].layout);
    const MatMul whole(shape, WeightsOf(scope, product), plan.workers());
    if (plan.is_replicated() && IsWorthSharing(*product.anchor) && whole.CanRunColumns()) {
      const int64_t rows = product.anchor->type.size() / shape.columns;
      EmitProduct(scope, group, left, SharedProduct(whole, shape.dtype, rows, shape.columns));
    } else {
      EmitProduct(scope, group, left, whole);
    }
  } else {
    EmitProduct(scope, group, plan.Dense(left),
                Convolution(ShapeOfConvolution(scope, product), WeightsOf(scope, product), plan.workers()));
  }
}

// The instruction slides the output's gradient over the input, so its strides are the forward convolution's
// dilations, and its results are that one's taps.
void LowerFilterGradient(Scope& scope, const ir::Instruction& x) {
  const int last = x.type.rank() - 1;
  const int64_t groups = x.attributes.number;
  const View input = scope[groups > 1 ? DepthwiseGradientInput(x, scope.accesses) : x.operands[0]];
  const Dims& swapped = x.operand_type(0).dims;
  const View taps = scope.Operand(x, 1);
  const View gradient = scope.plan.Dense(
      taps.With(taps.layout.Transposed(Dims{last - 1} + AxisRange(0, last - 1) + Dims{last})));
  const View out = scope.Output(x);
  ConvolutionShape shape = {.dtype = out.dtype,
                            .batch = swapped.back() / groups,
                            .spatial = AxesOf(x.attributes.window, swapped.from(1)),
                            .in_channels = swapped[0] * groups,
                            .out_channels = out.dims().back(),
                            .groups = groups};
  for (int i = 0; i < last - 1; ++i) {
    WindowAxis& axis = shape.spatial[i];
    const int64_t outputs = std::exchange(axis.window, out.dims()[i + 1]);
    std::swap(axis.stride, axis.window_dilation);
    axis.pad_high = (outputs - 1) * axis.stride + axis.span() - axis.input - axis.pad_low;
  }
  const FilterGradient kernel(shape, scope.plan.workers());
  scope.plan.NeedsScratch(kernel.scratch_sizes());
  scope.plan.Emit(
      [kernel, left = input.address(), right = gradient.address(), to = out.address()](Frame& frame) {
        kernel.Run({frame[left], frame[right], frame[to], frame.scratch}, frame.workers);
      },
      {&input, &gradient, &out}, Flops(x));
}

}  // namespace millrace::cpu
