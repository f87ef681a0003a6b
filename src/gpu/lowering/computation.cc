#include <utility>

#include "cpu/fusion/products.h"
#include "gpu/kernels/product.h"
#include "gpu/lowering/lowering.h"
#include "gpu/runtime/byte_setting.h"

namespace millrace::gpu {
namespace {

// The emitted kernel takes some 20 microseconds over this much. A library might save half of that, but needs
// another launch for the epilogue, and for a convolution one more to unfold the input.
constexpr int64_t kLeastVendorFlops = int64_t{1} << 29;

using VendorCalls = std::unordered_map<const Instruction*, std::shared_ptr<const VendorCall>>;

const Instruction* OperandOfVendor(const Instruction& x, size_t index) {
  return x.opcode == Opcode::kDot ? Unswapped(x.operands[index]) : x.operands[index];
}

VendorCalls AskVendor(Driver& driver, const ir::Computation& computation) {
  const size_t least_flops = ByteSetting("MILLRACE_CUDA_VENDOR_FLOPS", kLeastVendorFlops);
  VendorCalls calls;
  for (const auto& x : computation.instructions()) {
    if (x->opcode != Opcode::kDot && x->opcode != Opcode::kConvolution) continue;
    if (Product(*x).is_thin() || std::cmp_less(cpu::Flops(*x), least_flops)) continue;
    const auto is_swapped = [&](size_t index) { return OperandOfVendor(*x, index) != x->operands[index]; };
    if (auto call = driver.AskVendor(*x, is_swapped(0), is_swapped(1))) calls[x.get()] = std::move(call);
  }
  return calls;
}

void LowerToVendor(Scope& scope, const Instruction& x, std::shared_ptr<const VendorCall> call) {
  PlanBuilder& plan = scope.plan;
  const View left = scope.Stored(OperandOfVendor(x, 0));
  const View right = scope.Stored(OperandOfVendor(x, 1));
  const View result = plan.Allocate(x.type.dtype, x.type.dims);
  const View workspace = plan.Allocate(DType::kU8, {static_cast<int64_t>(call->workspace_bytes())});
  for (const View* view : {&left, &right, &result, &workspace}) plan.Uses(*view);
  plan.Call(CallVendor{std::move(call), left.base, right.base, result.base, workspace.base}, cpu::Flops(x));
  scope.Bind(&x, {result});
}

void LowerGroup(Scope& scope, const Group& group) {
  const Instruction& x = group.anchor != nullptr ? *group.anchor : *group.root;
  if (group.row_length > 0) return EmitRows(scope, group);

  switch (x.opcode) {
    case Opcode::kReduce: return EmitReduce(scope, group);
    case Opcode::kReduceWindow: return EmitReduceWindow(scope, group);
    case Opcode::kDot:
    case Opcode::kConvolution: return EmitProduct(scope, group);
    case Opcode::kConcatenate: return EmitConcatenate(scope, group);
    case Opcode::kDynamicUpdateSlice: return EmitDynamicUpdateSlice(scope, group);
    case Opcode::kScatter: return EmitScatter(scope, x);
    case Opcode::kScan: return EmitScan(scope, x);
    case Opcode::kSelectAndScatter: return EmitSelectAndScatter(scope, x);
    case Opcode::kTopK: return scope.Bind(&x, {EmitTopK(scope, x.operands[0], x.type.dims.back())});

    case Opcode::kWhile: return LowerWhile(scope, x);
    case Opcode::kConditional: return LowerConditional(scope, x);
    default: Fail(Code::kInternal, "the GPU back end has no kernel for {}", InfoOf(x.opcode).text);
  }
}

void NameGroups(PlanBuilder& plan, std::span<const Group> groups) {
  std::vector<ir::OriginPtr> origins;
  for (const Group& group : groups) {
    for (const Instruction* x : group.members) {
      // Equal constants have been merged, so theirs may be any node.
      if (!x->origin || (x->is_constant && x != group.root)) continue;
      if (origins.empty() || origins.back() != x->origin) origins.push_back(x->origin);
    }
  }
  const Group& group = groups[0];
  const Opcode opcode = (group.anchor != nullptr ? group.anchor : group.root)->opcode;
  // The text of a comparison is just its direction.
  plan.BeginGroup(IsCompare(opcode) ? "compare" : InfoOf(opcode).text, std::move(origins));
}

}  // namespace

std::vector<View> LowerComputation(PlanBuilder& plan, const ir::Computation& computation,
                                   std::span<const Place> arguments,
                                   std::span<const Instruction* const> results) {
  Scope scope(plan, computation.size());
  for (size_t i = 0; i < arguments.size(); ++i) scope.Bind(computation.parameters()[i], arguments[i]);
  const VendorCalls calls = AskVendor(plan.driver(), computation);
  const std::vector<Group> groups =
      FormGroups(computation, results, [&](const Instruction& x) { return calls.contains(&x); });
  for (std::span<const Group> rest = groups; !rest.empty();) {
    const std::span<const Group> next = rest.first(CountMapsTogether(rest));
    NameGroups(plan, next);
    if (IsMap(next[0])) {
      EmitMaps(scope, next);
    } else if (const auto call = calls.find(next[0].root); call != calls.end()) {
      LowerToVendor(scope, *call->first, call->second);
    } else {
      LowerGroup(scope, next[0]);
    }
    rest = rest.subspan(next.size());
  }
  plan.BeginGroup("copy");
  std::vector<View> views;
  views.reserve(results.size());
  for (const Instruction* result : results) views.push_back(scope.Stored(result));
  return views;
}

}  // namespace millrace::gpu
