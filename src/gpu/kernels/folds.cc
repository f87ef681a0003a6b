#include <bit>

#include "gpu/kernels/kernels.h"

namespace millrace::gpu {
namespace {

// A GPU fetches no less than this from memory, so neighbouring threads should read as much together.
constexpr int64_t kSectorBytes = 32;
// Sharing out fewer terms costs more in barriers than it saves.
constexpr int64_t kLeastTermsToShare = 32;
constexpr int64_t kLeastTermsOfThread = 4;
// Rounding errors grow with the length of a running sum.
constexpr int64_t kMostTermsOfThread = 1024;
// A window of 5 by 5 is unrolled whole, which makes constants of its offsets.
constexpr int64_t kMostUnrolled = 25;

int64_t FoldLanes(const Group& group, const Fold& fold) {
  const ir::Type& type = group.anchor->type;
  const auto lanes = std::min<int64_t>(4, kVectorBytes / static_cast<int64_t>(ElementSize(type.dtype)));
  const bool is_worth_it = group.size >= kManyThreads / fold.count && group.weight < 64;
  return type.rank() > 0 && type.dims.back() % lanes == 0 && is_worth_it ? lanes : 1;
}

// How many threads share the terms of one position.
int64_t TeamSize(const Group& group, const Fold& fold, int64_t lanes) {
  if (fold.count < kLeastTermsToShare) return 1;
  const int64_t packs = group.size / lanes;
  const int64_t neighbours =
      kSectorBytes / lanes / static_cast<int64_t>(ElementSize(group.anchor->type.dtype));
  const int64_t most = kBlockThreads / std::min<int64_t>(neighbours, std::bit_ceil<uint64_t>(packs));
  int64_t team = 1;
  while (team < most && fold.count / team >= 2 * kLeastTermsOfThread &&
         (packs * team < kManyThreads || fold.count / team > kMostTermsOfThread)) {
    team *= 2;
  }
  return team;
}

}  // namespace

// Neighbouring threads take neighbouring positions, and the members of a team are far apart.
void EmitFold(Scope& scope, const Group& group, const Fold& fold) {
  const DType dtype = group.anchor->type.dtype;
  const int64_t lanes = FoldLanes(group, fold);
  const int64_t team = TeamSize(group, fold, lanes);
  const int64_t teams = kBlockThreads / team;
  const int64_t blocks = CeilDiv(group.size / lanes, teams);

  Kernel kernel(scope);
  kernel.set_lanes(lanes);
  const Index thread = kernel.Variable("THREAD", kBlockThreads);
  const Guarded first =
      kernel.Within((kernel.Variable("BLOCK", blocks) * teams + thread % teams) * lanes, group.size);
  const Indices positions = Lanes(first.index, lanes);
  Names totals(lanes);
  for (std::string& total : totals) total = kernel.Mutable(TypeName(dtype), Identity(fold.combiner, dtype));
  const int64_t turns = CeilDiv(fold.count, team);
  kernel.For(turns, turns <= kMostUnrolled ? turns : 8, [&](const Index& turn) {
    const Guarded which = kernel.Within(turn * team + thread / teams, fold.count);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Fold::Term term = fold.term(kernel, positions[lane], which.index);
      const std::string& total = totals[lane];
      const std::string sum = term.factor.empty()
                                  ? Combine(fold.combiner, total, term.value)
                                  : fmt::format("MultiplyAdd({}, {}, {})", term.value, term.factor, total);
      kernel.Line("{} = {};", total, Choose(Both(which.condition, term.condition), sum, total));
    }
  });
  totals = kernel.CombineAcross(totals, dtype, fold.combiner, team, teams);
  for (int64_t lane = 0; lane < lanes; ++lane) kernel.Define(group.anchor, positions[lane], totals[lane]);
  kernel.If(Both(first.condition, team > 1 ? fmt::format("THREAD < {}", teams) : ""),
            [&] { kernel.StoreOutputs(group, group.size, positions); });
  const bool multiplies =
      group.anchor->opcode == Opcode::kDot || group.anchor->opcode == Opcode::kConvolution;
  kernel.Launch(blocks, kBlockThreads, SaturatedProduct(group.size * (multiplies ? 2 : 1), fold.count));
}

void EmitReduce(Scope& scope, const Group& group) {
  const Instruction& x = *group.anchor;
  const Dims& axes = x.attributes.dimensions;
  const cpu::Layout whole = cpu::Layout::Dense(x.operand_type(0).dims);
  const auto term = [&](Kernel& kernel, const Index& position, const Index& which) {
    const Index at = Follow(whole.Transposed(OtherAxes(axes, x.operand_type(0).rank())), position) +
                     Follow(whole.Transposed(axes), which);
    return Fold::Term{kernel.Element(x.operands[0], at)};
  };
  EmitFold(scope, group, {whole.size() / group.size, x.attributes.combiner, term});
}

}  // namespace millrace::gpu
