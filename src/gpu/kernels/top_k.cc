#include "gpu/kernels/kernels.h"

// A merge sort in which each element counts those before it, and so finds its place with no help from another
// thread. A run keeps only its first k, so a small k soon leaves little to do.

namespace millrace::gpu {
namespace {

// A warp's threads compare with the same elements.
constexpr int64_t kFirstRun = kWarpThreads;
// A launch takes about as long as this many comparisons, or as one thread takes for a row this long.
constexpr int64_t kFewComparisons = 1 << 24;
constexpr int64_t kShortRow = 512;
// Merging more runs at once saves launches, but each run is one more search.
constexpr int64_t kRunsInMerge = 8;

// Each row of `length` keys as sorted runs of positions.
struct Runs {
  Runs(PlanBuilder& plan, int64_t rows, int64_t length, int64_t span, int64_t k)
      : span(std::min(span, length)),
        count(CeilDiv(length, span)),
        kept(std::min(this->span, k)),
        kept_in_last(std::min(length - (count - 1) * span, k)),
        view(plan.Allocate(DType::kI32, {rows, count, kept})) {}

  Index At(const Index& row, const Index& run, const Index& rank) const {
    return Position({row, run, rank}, view.dims());
  }
  std::string Length(Kernel& kernel, const Index& run) const {
    return fmt::format("(I)({} == {} ? {} : {})", kernel.Text(run), count - 1, kept_in_last, kept);
  }
  void Put(Kernel& kernel, const Index& row, const Index& run, const std::string& rank,
           const Index& column) const {
    kernel.If(fmt::format("{} < {}", rank, kept),
              [&] { kernel.Store(view, At(row, run, kernel.Variable(rank, kept)), kernel.Text(column)); });
  }

  int64_t span;
  int64_t count;
  int64_t kept;
  int64_t kept_in_last;
  View view;
};

// Whether the key in one column of a row comes before that in another.
std::string Precedes(Kernel& kernel, const Instruction* keys, const Index& row, const Index& a,
                     const Index& b) {
  const auto key = [&](const Index& column) {
    return kernel.Element(keys, row * keys->type.dims.back() + column) + ", " + kernel.Text(column);
  };
  const std::string first = key(a);
  return fmt::format("Precedes({}, {})", first, key(b));
}

void MakeRuns(Scope& scope, const Instruction* keys, const Runs& runs) {
  const int64_t length = keys->type.dims.back();
  Kernel kernel(scope);
  kernel.ForEachPosition(keys->type.size(), [&](const Index& position) {
    const Index row = position / length;
    const Index column = position % length;
    const Index run = column / runs.span;
    const std::string rank = kernel.Mutable("I", "0");
    kernel.For(runs.span, 8, [&](const Index& step) {
      const Guarded other = kernel.Within(run * runs.span + step, length);
      kernel.Line("{} += {};", rank, Both(other.condition, Precedes(kernel, keys, row, other.index, column)));
    });
    runs.Put(kernel, row, run, rank, column);
  });
  kernel.Launch();
}

void Merge(Scope& scope, const Instruction* keys, const Runs& from, const Runs& to) {
  const int64_t length = keys->type.dims.back();
  Kernel kernel(scope);
  kernel.ForEachPosition(from.view.size(), [&](const Index& position) {
    const Indices at = Coordinates(position, from.view.dims());
    const Index& row = at[0];
    const Index family = at[1] / kRunsInMerge;
    kernel.Line("if ({} >= {}) return;", kernel.Text(at[2]), from.Length(kernel, at[1]));
    const Index column = kernel.Variable(kernel.Load(from.view, position), length);
    const std::string rank = kernel.Mutable("I", "0");
    kernel.For(std::min(kRunsInMerge, from.count), 1, [&](const Index& sibling) {
      const Guarded run = kernel.Within(family * kRunsInMerge + sibling, from.count);
      kernel.Line("I low = 0, high = {};", Choose(run.condition, from.Length(kernel, run.index), "0"));
      kernel.Block("while (low < high)", [&] {
        kernel.Line("const I middle = (low + high) / 2;");
        const Index place = from.At(row, run.index, kernel.Variable("middle", from.kept));
        const Index other = kernel.Variable(kernel.Load(from.view, place), length);
        kernel.Line("if ({}) low = middle + 1; else high = middle;",
                    Precedes(kernel, keys, row, other, column));
      });
      kernel.Line("{} += low;", rank);
    });
    to.Put(kernel, row, family, rank, column);
  });
  kernel.Launch();
}

}  // namespace

View EmitTopK(Scope& scope, const Instruction* keys, int64_t k) {
  const int64_t length = keys->type.dims.back();
  const int64_t rows = keys->type.size() / length;
  const bool is_one_run =
      length <= 2 * kFirstRun || (length <= kShortRow && keys->type.size() <= kFewComparisons / length);
  Runs runs(scope.plan, rows, length, is_one_run ? length : kFirstRun, k);
  MakeRuns(scope, keys, runs);
  while (runs.count > 1) {
    Runs merged(scope.plan, rows, length, runs.span * kRunsInMerge, k);
    Merge(scope, keys, runs, merged);
    runs = std::move(merged);
  }
  return runs.view;
}

}  // namespace millrace::gpu
