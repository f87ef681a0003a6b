#include <algorithm>

#include "gpu/kernels/kernels.h"
#include "passes/match.h"

namespace millrace::gpu {
namespace {

// Below this, one position a thread still leaves most of a GPU idle.
constexpr int64_t kLeastForLanes = 4096;

// A map of this size is done in about the time of a launch.
constexpr int64_t kSmallMap = 1 << 16;
// These keep a kernel within the 256 arguments of an OpenCL GPU.
constexpr size_t kMostMapsTogether = 16;
constexpr int kMostWeightTogether = 160;
constexpr int64_t kSquare = 4;

// If the group transposes its input: the sizes before the axis that is contiguous there, of that axis,
// between it and the last, and of the last.
std::optional<Dims> CrossedAxes(const Group& group) {
  if (group.weight * kSquare * kSquare > kMostOperations) return std::nullopt;
  for (const Instruction* x : group.members) {
    if (x->opcode != Opcode::kTranspose || x->type.size() != group.size) continue;
    const Dims& dims = x->type.dims;
    const int64_t fast = FastAxis(*x);
    const int64_t last = passes::LongAxes(dims).back();
    if (fast >= last || dims[fast] % kSquare != 0 || dims[last] % kSquare != 0) continue;
    return Dims{ElementCount(dims.sub(0, fast)), dims[fast], ElementCount(dims.sub(fast + 1, last)),
                dims[last]};
  }
  return std::nullopt;
}

// A thread turns a square over in its registers, so both its loads and its stores are whole packs. Pairs of
// threads read the two halves of a sector.
void ForEachSquare(Kernel& kernel, const Dims& dims, FunctionRef<void(const Indices&)> body) {
  const int64_t pair = dims[1] % (2 * kSquare) == 0 ? 2 : 1;
  const Dims threads = {dims[0], dims[1] / kSquare / pair, dims[2], dims[3] / kSquare, pair};
  kernel.ForEachPosition(ElementCount(threads), [&](const Index& thread) {
    const Indices at = Coordinates(thread, threads);
    Indices positions;
    for (const Index& line : Lanes((at[1] * pair + at[4]) * kSquare, kSquare)) {
      for (const Index& column : Lanes(at[3] * kSquare, kSquare))
        positions.push_back(Position({at[0], line, at[2], column}, dims));
    }
    kernel.set_lanes(kSquare);
    body(positions);
  });
}

}  // namespace

int64_t LanesFor(Scope& scope, const Group& group, int64_t size) {
  if (size < kLeastForLanes) return 1;
  size_t widest = 1;
  for (const Instruction* x : group.outputs) widest = std::max(widest, ElementSize(x->type.dtype));
  for (const Instruction* x : group.members) {
    for (const Instruction* operand : x->operands) {
      if (operand->type.size() * kVectorBytes >= size && scope.Find(operand) != nullptr) {
        widest = std::max(widest, ElementSize(operand->type.dtype));
      }
    }
  }
  int64_t lanes = kVectorBytes / static_cast<int64_t>(widest);
  while (lanes > 1 && lanes * group.weight > kMostOperations) lanes /= 2;
  return lanes;
}

size_t CountMapsTogether(std::span<const Group> groups) {
  size_t count = 0;
  int weight = 0;
  for (const Group& group : groups.first(std::min(groups.size(), kMostMapsTogether))) {
    const auto is_needed = [&](const Group& earlier) { return Needs(group, earlier); };
    weight += group.weight;
    if (!IsMap(group) || group.size > kSmallMap || weight > kMostWeightTogether ||
        std::ranges::any_of(groups.first(count), is_needed)) {
      break;
    }
    ++count;
  }
  return std::max<size_t>(count, 1);
}

void EmitMaps(Scope& scope, std::span<const Group> groups) {
  Kernel kernel(scope);
  int64_t flops = 0;
  for (const Group& group : groups) {
    flops += group.size * (group.weight - std::ssize(group.outputs));
    const int64_t lanes = LanesFor(scope, group, group.size);
    const auto store = [&](const Indices& positions) { kernel.StoreOutputs(group, group.size, positions); };
    if (const std::optional<Dims> dims = lanes >= kSquare ? CrossedAxes(group) : std::nullopt) {
      ForEachSquare(kernel, *dims, store);
    } else {
      kernel.ForEachPosition(group.size, lanes, store);
    }
  }
  kernel.Launch(flops);
}

void Materialize(Scope& scope, const Instruction* x) {
  const Group group = {.root = x, .outputs = {x}, .size = x->type.size(), .weight = 1};
  EmitMaps(scope, {&group, 1});
}

}  // namespace millrace::gpu
