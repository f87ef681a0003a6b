#include <array>

#include "cpu/linear/chain.h"
#include "cpu/lowering/product_call.h"

namespace millrace::cpu {
namespace {

// The stages that the groups from the first on would make, whether or not they pay.
std::optional<ChainStages> FindChain(const Scope& scope, std::span<const Group> groups) {
  size_t next = 0;
  const auto take = [&](bool (ConvolutionShape::*is_wanted)() const) -> std::optional<ChainStage> {
    if (next > 0 && !(groups[next - 1].feeds_next && groups[next].product)) return std::nullopt;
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
  call.Emit(chain.scratch_sizes(), [chain, finishings = std::move(finishings), from,
                                    to = out.address()](Frame& frame) {
    const BoundFinishing bound[] = {{finishings[0], frame}, {finishings[1], frame}, {finishings[2], frame}};
    chain.Run(frame[from], frame[to], frame.scratch,
              {bound[0].epilogue(), bound[1].epilogue(), bound[2].epilogue()}, frame.workers);
  });
}

}  // namespace

size_t LowerConvolutionChain(Scope& scope, std::span<const Group> groups) {
  const std::optional<ChainStages> stages = FindChain(scope, groups);
  if (!stages || !ConvolutionChain::Pays(*stages, scope.plan.workers().count())) return 0;
  groups = groups.first(1 + stages->expand.has_value() + stages->project.has_value());
  NameGroups(scope.plan, groups);
  EmitChain(scope, groups, *stages);
  return groups.size();
}

}  // namespace millrace::cpu
