#include "cpu/linear/chain.h"
#include "cpu/linear/convolution.h"
#include "cpu/linear/matmul.h"
#include "cpu/lowering/fused_program.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {
namespace {

using ir::Instruction;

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

// All that follows a product's sums. What it does without stays at the null address.
struct Finishing {
  Address bias;
  Address residual;
  double min = Epilogue().min;
  double max = Epilogue().max;
  std::optional<Program> program;
};

// That, in one run.
class BoundFinishing {
 public:
  BoundFinishing(const Finishing& finishing, const Frame& frame) : finishing_(finishing), frame_(frame) {}
  BoundFinishing(const BoundFinishing&) = delete;

  void operator()(const OutputBlock& block) const { finishing_.program->RunBlock(frame_, block); }
  Epilogue epilogue() const {
    return {frame_[finishing_.bias], frame_[finishing_.residual], finishing_.min, finishing_.max,
            finishing_.program ? &on_block_ : nullptr};
  }

 private:
  const Finishing& finishing_;
  const Frame& frame_;
  BlockCallback on_block_ = *this;
};

// Collects what a call of one or more products touches. Preparing one may list calls of its own, so nothing
// counts as touched until all are prepared.
class ProductCall {
 public:
  explicit ProductCall(Scope& scope) : scope_(scope) {}

  Address Use(View view) { return views_.emplace_back(std::move(view)).address(); }
  Address Use(const Instruction* x) { return x != nullptr ? Use(scope_[x]) : Address(); }

  // The product goes to `out`, which its program then rewrites if `in_place`.
  Finishing Prepare(const Group& group, const View& out, bool in_place) {
    const Product& product = *group.product;
    scope_.Bind(*product.chain.back(), out);
    Use(out);
    flops_ += Flops(*product.anchor);
    Finishing finishing = {product.shift ? scope_.plan.Retain(product.shift) : Use(product.bias),
                           Use(product.residual), product.min, product.max};
    if (group.members.empty()) return finishing;
    FusedProgram fused(scope_, group.members, group.rows, 1, in_place ? &out : nullptr);
    finishing.program = fused.Finish();
    for (View& view : fused.Arrays()) Use(std::move(view));
    return finishing;
  }

  // A kernel may add to its residual where that lies, unless it reads the same memory in some other way too.
  void AllowResidualInPlace(const View& out, const View& residual) {
    Memory& memory = scope_.plan.memory();
    const auto overlaps = [&](const View& view) {
      return memory.Overlap(view.base.buffer, residual.base.buffer);
    };
    if (memory.IsWhole(residual) && std::count_if(views_.begin(), views_.end(), overlaps) == 1) {
      memory.AllowOverwrite(out.base.buffer, residual.base.buffer);
    }
  }

  void Emit(size_t scratch_bytes, Kernel kernel) {
    for (const View& view : views_) scope_.plan.Uses(view);
    scope_.plan.NeedsScratch(scratch_bytes);
    scope_.plan.Emit(std::move(kernel), {}, flops_);
  }

 private:
  Scope& scope_;
  std::vector<View> views_;
  int64_t flops_ = 0;
};

View AllocateProduct(Scope& scope, const Group& group) {
  const ir::Type& type = group.product->anchor->type;
  return scope.plan.Allocate(type.dtype, type.dims);
}

bool RewritesInPlace(const Group& group) {
  return group.root->type.dtype == group.product->anchor->type.dtype;
}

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
  const size_t scratch_bytes = linear.ScratchBytes(scope.plan.workers().count());
  call.Emit(scratch_bytes, [linear = std::move(linear), finishing = std::move(finishing), left, right,
                            left_scale, to = out.address()](Frame& frame) {
    const BoundFinishing bound(finishing, frame);
    linear.Run({frame[left], frame[right], frame[to], frame.scratch, bound.epilogue(), frame[left_scale]},
               frame.workers);
  });
}

// The stages that the groups from the first on would make, whether or not they pay.
std::optional<ChainStages> FindChain(const Scope& scope, std::span<const Group> groups) {
  size_t next = 0;
  const auto take = [&](bool (ConvolutionShape::*is_wanted)() const) -> std::optional<ChainStage> {
    if (next > 0 && !groups[next - 1].feeds_next) return std::nullopt;
    const Product& product = *groups[next].product;
    if (product.anchor->opcode != ir::Opcode::kConvolution || !RewritesInPlace(groups[next]))
      return std::nullopt;
    ChainStage stage = {ShapeOfConvolution(scope, product), WeightsOf(scope, product)};
    if (!(stage.shape.*is_wanted)() || !stage.weights.values || stage.shape.scales_input) return std::nullopt;
    ++next;
    return stage;
  };
  std::optional<ChainStage> expand = take(&ConvolutionShape::IsPointwise);
  std::optional<ChainStage> depthwise = take(&ConvolutionShape::IsDepthwise);
  if (!depthwise) return std::nullopt;
  return ChainStages{std::move(expand), std::move(*depthwise), take(&ConvolutionShape::IsPointwise)};
}

void EmitChain(Scope& scope, std::span<const Group> groups, const ChainStages& stages) {
  ProductCall call(scope);
  const Address from = call.Use(scope.plan.Dense(scope[groups[0].product->left]));
  const View out = AllocateProduct(scope, groups.back());
  std::array<Finishing, 3> finishings;
  for (size_t i = 0; i < groups.size(); ++i) {
    const View home = i + 1 < groups.size() ? View{out.dtype, {kCurrentBlock}} : out;
    finishings[stages.expand ? i : i + 1] = call.Prepare(groups[i], home, true);
  }
  const ConvolutionChain chain(stages, scope.plan.workers());
  call.Emit(chain.ScratchBytes(scope.plan.workers().count()), [chain, finishings = std::move(finishings),
                                                               from, to = out.address()](Frame& frame) {
    const BoundFinishing bound[] = {{finishings[0], frame}, {finishings[1], frame}, {finishings[2], frame}};
    chain.Run(frame[from], frame[to], frame.scratch,
              {bound[0].epilogue(), bound[1].epilogue(), bound[2].epilogue()}, frame.workers);
  });
}

}  // namespace

size_t LowerProducts(Scope& scope, std::span<const Group> groups) {
  PlanBuilder& plan = scope.plan;
  const std::optional<ChainStages> stages = groups[0].feeds_next ? FindChain(scope, groups) : std::nullopt;
  const bool chains = stages && ConvolutionChain::Pays(*stages, plan.workers().count());
  groups = groups.first(chains ? 1 + stages->expand.has_value() + stages->project.has_value() : 1);
  NameGroups(plan, groups);
  const Product& product = *groups[0].product;
  const View left = scope[product.left];
  if (chains) {
    EmitChain(scope, groups, *stages);
  } else if (product.anchor->opcode == ir::Opcode::kDot) {
    const MatMulShape shape =
        ShapeOfDot(left, scope[product.right()], Layout::Dense(product.anchor->type.dims));
    EmitProduct(scope, groups[0], left, MatMul(shape, WeightsOf(scope, product), plan.workers()));
  } else {
    EmitProduct(scope, groups[0], plan.Dense(left),
                Convolution(ShapeOfConvolution(scope, product), WeightsOf(scope, product), plan.workers()));
  }
  return groups.size();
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
  const FilterGradient kernel(shape, scope.plan.workers());
  scope.plan.NeedsScratch(kernel.ScratchBytes(scope.plan.workers().count()));
  scope.plan.Emit(
      [kernel, left = input.address(), right = gradient.address(), to = out.address()](Frame& frame) {
        kernel.Run({frame[left], frame[right], frame[to], frame.scratch}, frame.workers);
      },
      {&input, &gradient, &out}, Flops(x));
}

}  // namespace millrace::cpu
