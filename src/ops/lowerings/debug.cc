// The debugger's ops.

#include "ops/debug_dump.h"
#include "ops/file_access.h"
#include "ops/lowerings/numeric_summary.h"
#include "ops/lowerings/probe.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "proto/graph_def.h"

namespace millrace::ops {
namespace {

void PassOn(OpContext& op) { op.SetOutput(0, op.InputExpression(0)); }

// An op that writes files runs on the host.
void LowerProbe(OpContext& op) {
  if (op.attr("debug_urls").list_size() > 0) throw NotLowerable();
  const Probe probe(op.op_name(), op.attrs());
  if (probe.is_identity()) return PassOn(op);
  op.SetOutput(0, probe.Measure(op.Input("input")));
}

Tensor RunProbe(HostContext& op) {
  const Probe probe(op.op_name(), op.attrs());
  Tensor value = probe.Measure(op.Input("input"), op.run().workers);
  const TensorName name = ParseTensorName(op.attr("tensor_name").String());
  const DumpKey key = {op.attr("device_name").String(), std::string(name.node), name.index, op.op_name()};
  for (const std::string& url : op.attr("debug_urls").Strings()) {
    const std::string folder = FolderOfDebugUrl(url);
    if (!probe.IsWorthDumping(value)) continue;
    const std::string owner = op.attr_or("io_of_node", "").String();
    const std::string path =
        owner.empty() ? TensorDumpPath(folder, key)
                      : PortDumpPath(folder, owner, op.attr("is_input").Bool(), op.attr("io_index").Int());
    WriteTensorDump(AllowedPath(op, path, Access::kWrite), key, value);
  }
  return value;
}

// The numbers of TensorDebugMode.
enum DebugMode { kCurtHealth = 2, kConciseHealth = 3, kFullHealth = 4, kShapeOnly = 5, kThreeSlots = 8 };

std::vector<Operand> SummaryItems(Value x, int64_t mode, int64_t id) {
  using Limits = std::numeric_limits<double>;
  const int dtype = static_cast<int>(x.dtype());
  if (mode == kShapeOnly) {
    constexpr int kMostAxes = 6;
    Dims last_dims = x.dims().from(std::max(0, x.rank() - kMostAxes));
    last_dims.resize(kMostAxes);
    std::vector<Operand> items = {id, dtype, x.rank(), x.size()};
    items.insert(items.end(), last_dims.begin(), last_dims.end());
    return items;
  }
  const ElementCounts counts = CountElements(x);
  const Value low = counts.negative_infinity;
  const Value high = counts.positive_infinity;
  const auto flag = [](Value count, double value) { return Select(count > 0, FullLike(count, value), 0); };
  constexpr int kNoDevice = -1;
  switch (mode) {
    case kCurtHealth: return {id, flag(low + high + counts.nan, 1)};
    case kConciseHealth: return {id, x.size(), low, high, counts.nan};
    case kFullHealth:
      return {id,   kNoDevice,  dtype,           x.rank(),    x.size(),       low,
              high, counts.nan, counts.negative, counts.zero, counts.positive};
    case kThreeSlots:
      return {flag(low, -Limits::infinity()), flag(high, Limits::infinity()),
              flag(counts.nan, Limits::quiet_NaN())};
    default: Fail(Code::kUnimplemented, "tensor_debug_mode must be 2, 3, 4, 5 or 8, got {}", mode);
  }
}

Value DebugNumericSummaryV2(OpContext& op) {
  const int64_t mode = op.attr("tensor_debug_mode").Int();
  const int64_t id = op.attr("tensor_id").Int();
  const int64_t largest_id = int64_t{1} << (op.output_dtype() == DType::kF32 ? 24 : 53);
  Require(mode == kThreeSlots || id <= largest_id, "tensor_id {} does not fit a {}", id, op.output_dtype());
  return Cast(VectorOf(op.builder(), SummaryItems(op.Input("input"), mode, id)), op.output_dtype());
}

const Registration kOps([](Registry& r) {
  r.Lower({"Copy", "DebugIdentityV2"}, PassOn);
  r.Lower("CopyHost", PassOn).HostMemory({"input", "output"});
  const auto probe = [&](OpNames names) -> Kernel& {
    return r.Lower(std::move(names), LowerProbe).OrOnHost(RunProbe).HostMemory({"input", "output"});
  };
  probe({"DebugIdentity", "DebugIdentityV3"}).Shape(ShapeOfFirstInput);
  probe("DebugNanCount").Shape(VectorShape);
  probe("DebugNumericSummary").Where("T", kReals | kBools);
  r.Lower("DebugNumericSummaryV2", DebugNumericSummaryV2).Where("T", kReals | kBools);
});

}  // namespace
}  // namespace millrace::ops
