#include "runtime/miss_history.h"

#include <algorithm>

#include "base/hash.h"

namespace millrace::runtime {
namespace {

// A further segment costs about as much to trace and compile as ten instructions, and a little on every run.
constexpr int64_t kLeastSteadyWork = 32;
// Products plan their tiles and look up their packed weights, and loops compile their bodies.
constexpr int64_t kHeavyWork = 8;
// The same shapes need not come twice in a row, as in a loop over the scales of an image.
constexpr size_t kMostKeptTraces = 16;
constexpr size_t kMostKeptSteps = 4096;

std::optional<size_t> CutAtRepeat(std::span<const StepDigest> trace, std::span<const StepDigest> before) {
  const size_t count = trace.size();
  if (before.size() != count) return std::nullopt;
  for (size_t first = 0, last = 0; first < count; first = ++last) {
    int64_t work = 0;
    for (; last < count && trace[last].hash == before[last].hash; ++last) work += trace[last].work;
    if (work < kLeastSteadyWork || last - first == count) continue;
    // Where the stretch starts later, the segment that starts there will find its end.
    if (first > 0) return first;
    // The shape arithmetic for what follows stays with that.
    while (trace[last - 1].work == 0) --last;
    return last;
  }
  return std::nullopt;
}

}  // namespace

StepDigest StepDigest::Of(const ir::Builder& builder, size_t first, size_t last) {
  StepDigest digest;
  const auto mix = [&](const ir::Type& type) {
    for (const int64_t dim : type.dims) digest.hash = HashMix(digest.hash + 1, dim);
  };
  for (size_t id = first; id < last; ++id) {
    const ir::Instruction& x = builder[id];
    if (x.is_constant) continue;
    digest.hash = HashMix(digest.hash + 1, static_cast<uint64_t>(x.opcode));
    mix(x.type);
    for (const ir::Instruction* operand : x.operands) mix(operand->type);
    const bool is_heavy =
        x.opcode == ir::Opcode::kDot || x.opcode == ir::Opcode::kConvolution || !x.attributes.callees.empty();
    digest.work += is_heavy ? kHeavyWork : 1;
  }
  return digest;
}

std::optional<size_t> MissHistory::FindCut(std::vector<StepDigest> trace) {
  for (const std::vector<StepDigest>& before : earlier_) {
    if (const std::optional<size_t> cut = CutAtRepeat(trace, before)) {
      earlier_.clear();
      return cut;
    }
  }
  if (earlier_.size() >= std::clamp<size_t>(kMostKeptSteps / trace.size(), 1, kMostKeptTraces))
    earlier_.erase(earlier_.begin());
  earlier_.push_back(std::move(trace));
  return std::nullopt;
}

}  // namespace millrace::runtime
