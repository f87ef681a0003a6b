#include "cpu/kernels/window_reduction.h"
#include "cpu/linear/convolution.h"
#include "cpu/linear/matmul.h"
#include "cpu/linear/pooling.h"
#include "cpu/lowering/fused_program.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {
namespace {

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

int64_t Flops(const Instruction& x) {
  const Dims& right = x.operand_type(1).dims;
  const int64_t depth =
      x.opcode == ir::Opcode::kDot ? right[right.size() - 2] : ElementCount(right) / right.back();
  return static_cast<int64_t>(
      std::min(2.0 * static_cast<double>(depth) * static_cast<double>(x.type.size()), 1e18));
}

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

ConvolutionShape ShapeOfConvolution(const Product& product, const View& input, const View& kernel) {
  return {.dtype = input.dtype,
          .batch = input.dims()[0],
          .spatial = AxesOf(product.left.window, input.dims().from(1)),
          .in_channels = input.dims().back(),
          .out_channels = kernel.dims().back(),
          .groups = product.anchor->attributes.number,
          .kernel_strides = kernel.layout.is_dense() ? Dims() : kernel.layout.strides,
          .scales_input = product.left_scale != nullptr};
}

// A product's memory in a run. What it does without stays at the null address.
struct ProductCall {
  Address left;
  Address right;
  Address out;
  Address left_scale;
  Address bias;
  Address residual;
  double min;
  double max;
  std::optional<Program> program;

  template <typename Linear>
  void Run(const Linear& linear, const Frame& frame) const {
    const auto finish = [&](const OutputBlock& block) { program->RunBlock(frame, block); };
    const BlockCallback on_block = finish;
    linear.Run({frame[left],
                frame[right],
                frame[out],
                frame.scratch,
                {frame[bias], frame[residual], min, max, program ? &on_block : nullptr},
                frame[left_scale]},
               frame.workers);
  }
};

template <typename Linear>
void EmitProduct(PlanBuilder& plan, Linear linear, ProductCall call, int64_t flops) {
  plan.NeedsScratch(linear.ScratchBytes(plan.workers().count()));
  plan.Emit([linear = std::move(linear), call = std::move(call)](Frame& frame) { call.Run(linear, frame); },
            {}, flops);
}

// The kernel may add to the residual where it lies, unless it reads that memory in some other way too.
void AllowResidualInPlace(Memory& memory, const View& out, const View& residual,
                          std::span<const View> others) {
  const auto overlaps = [&](const View& view) {
    return memory.Overlap(view.base.buffer, residual.base.buffer);
  };
  if (memory.IsWhole(residual) && std::none_of(others.begin(), others.end(), overlaps)) {
    memory.AllowOverwrite(out.base.buffer, residual.base.buffer);
  }
}

}  // namespace

void LowerProduct(Scope& scope, const Group& group) {
  PlanBuilder& plan = scope.plan;
  const Product& product = *group.product;
  const Instruction& x = *product.anchor;
  const bool is_dot = x.opcode == ir::Opcode::kDot;
  const auto optional = [&](const Instruction* y) { return y != nullptr ? scope[y] : View(); };
  const View inputs[] = {is_dot ? scope[product.left.input] : plan.Dense(scope[product.left.input]),
                         scope[product.right()], optional(product.left_scale), optional(product.bias)};
  const auto& [left, right, left_scale, bias] = inputs;
  const View residual = optional(product.residual);
  const View out = scope.Output(*product.chain.back());
  ProductCall call = {left.address(),
                      right.address(),
                      out.address(),
                      left_scale.address(),
                      product.shift ? plan.Retain(product.shift) : bias.address(),
                      residual.address(),
                      product.min,
                      product.max};

  BufferId home = kAbsolute;
  if (!group.members.empty()) {
    FusedProgram fused(scope, group.members, group.rows, 1);
    call.program = fused.Finish();
    home = fused.OutputOver(out.base.buffer);
  } else {
    AllowResidualInPlace(plan.memory(), out, residual, inputs);
  }
  for (const View* view : {&left, &right, &left_scale, &bias, &residual, &out}) plan.Uses(*view);
  if (home != kAbsolute) plan.memory().Place(out.base.buffer, {home});

  ConstantWeights weights;
  if (right.literal != nullptr && right.literal->dtype() == right.dtype) {
    weights = {*right.literal, right.layout.offset, product.scale};
  }
  if (is_dot) {
    const MatMulShape shape = ShapeOfDot(left, right, Layout::Dense(x.type.dims));
    EmitProduct(plan, MatMul(shape, weights, plan.workers()), std::move(call), Flops(x));
  } else {
    const ConvolutionShape shape = ShapeOfConvolution(product, left, right);
    EmitProduct(plan, Convolution(shape, weights, plan.workers()), std::move(call), Flops(x));
  }
}

// The instruction slides the output's gradient over the input, so its strides are the forward convolution's
// dilations, and its results are that one's taps.
void LowerFilterGradient(Scope& scope, const Instruction& x) {
  const int last = x.type.rank() - 1;
  const View swapped = scope.Operand(x, 0);
  const View input = swapped.With(swapped.layout.Transposed(SwappedEnds(last + 1)));
  const View taps = scope.Operand(x, 1);
  const View gradient = scope.plan.Dense(
      taps.With(taps.layout.Transposed(Dims{last - 1} + AxisRange(0, last - 1) + Dims{last})));
  const View out = scope.Output(x);
  ConvolutionShape shape = {.dtype = out.dtype,
                            .batch = input.dims()[0],
                            .spatial = AxesOf(x.attributes.window, input.dims().from(1)),
                            .in_channels = input.dims().back(),
                            .out_channels = out.dims().back()};
  for (int i = 0; i < last - 1; ++i) {
    WindowAxis& axis = shape.spatial[i];
    const int64_t outputs = std::exchange(axis.window, out.dims()[i + 1]);
    std::swap(axis.stride, axis.window_dilation);
    axis.pad_high = (outputs - 1) * axis.stride + axis.span() - axis.input - axis.pad_low;
  }
  for (const View* view : {&input, &gradient, &out}) scope.plan.Uses(*view);
  const Epilogue none;
  EmitProduct(scope.plan, FilterGradient(shape, scope.plan.workers()),
              {input.address(), gradient.address(), out.address(), {}, {}, {}, none.min, none.max}, Flops(x));
}

void LowerReduceWindow(Scope& scope, const Instruction& x) {
  const WindowedInput windowed = FoldPadding(x, scope.accesses);
  const Combiner combiner = x.attributes.combiner;
  const View in = scope.plan.Dense(scope[windowed.input]);
  const View out = scope.Output(x);
  const WindowAxes axes = AxesOf(windowed.window, in.dims());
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
  const Address initial =
      scope.plan.Retain(IdentityOf(windowed.starts_from_zero ? Combiner::kAdd : combiner, out.dtype));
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
