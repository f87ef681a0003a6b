#include <numeric>

#include "gpu/kernels/kernels.h"

namespace millrace::gpu {
namespace {

// Each part takes a few of a kernel's arguments.
constexpr size_t kMostParts = 12;

// Stores the elements of `part`, each at `where(position)` in `whole`.
void Paste(Kernel& kernel, const Instruction* part, int64_t lanes, const View& whole,
           FunctionRef<Index(const Index&)> where) {
  kernel.ForEachPosition(part->type.size(), lanes, [&](const Indices& positions) {
    Indices targets;
    Names values;
    for (const Index& position : positions) {
      values.push_back(kernel.Element(part, position));
      targets.push_back(where(position));
    }
    kernel.Store(whole, targets, values);
  });
}

int64_t LanesOfPart(Scope& scope, const Group& group, const Instruction* part) {
  return LanesFor(scope, {.outputs = {part}, .weight = group.weight}, part->type.size());
}

// The end of the stretch of ranks from `first` on that pass the test, by steps that double and then halve.
std::string EndOfStretch(Kernel& kernel, const Index& first, int64_t count,
                         FunctionRef<std::string(const Index&)> test) {
  std::string end = kernel.Mutable("I", kernel.Text(first + 1));
  kernel.Block("for (I step = 1, grows = 1; step > 0; step = grows ? 2 * step : step / 2)", [&] {
    const std::string fits = kernel.Let("bool", fmt::format("{} + step <= {}", end, count));
    const std::string passes = test(kernel.Variable(Choose(fits, end + " + step - 1", "0"), count));
    kernel.Line("if ({} && {}) {} += step; else grows = 0;", fits, passes, end);
  });
  return end;
}

// A copy of the first operand, which costs nothing if that is not needed again. Operands that are computed
// from it are stored first, or else they would need it.
View CloneForUpdate(Scope& scope, const Instruction& x) {
  const View array = scope.Stored(x.operands[0]);
  for (const Instruction* operand : std::span(x.operands).subspan(1)) {
    Kernel trial(scope);
    trial.Element(operand, trial.Variable("0", operand->type.size()));
    if (trial.Reads(array) && scope.Find(operand) == nullptr) Materialize(scope, operand);
  }
  return scope.plan.Clone(array);
}

}  // namespace

void EmitConcatenate(Scope& scope, const Group& group) {
  const Instruction& x = *group.root;
  const View whole = scope.plan.Allocate(x.type.dtype, x.type.dims);
  int64_t start = 0;
  for (size_t first = 0; first < x.operands.size(); first += kMostParts) {
    Kernel kernel(scope);
    for (const Instruction* part :
         std::span(x.operands).subspan(first, std::min(kMostParts, x.operands.size() - first))) {
      const int64_t extent = part->type.dims[x.axis()];
      const cpu::Layout layout = whole.layout.Sliced(x.axis(), std::exchange(start, start + extent), extent);
      // The start is an argument, so that the kernels of a long list are the same. Its alignment stays in
      // sight.
      const int64_t unit = std::gcd(layout.offset, kVectorBytes);
      const std::string units = "(I)" + kernel.Number({.offset = layout.offset / unit});
      Paste(kernel, part, LanesOfPart(scope, group, part), whole, [&](const Index& position) {
        return Follow({layout.dims, layout.strides}, position) +
               kernel.Variable(units, layout.offset / unit + 1) * unit;
      });
    }
    kernel.Launch();
  }
  scope.Bind(&x, {whole});
}

void EmitDynamicUpdateSlice(Scope& scope, const Group& group) {
  const Instruction& x = *group.root;
  const Instruction* update = x.operands[1];
  const View whole = CloneForUpdate(scope, x);
  Kernel kernel(scope);
  Paste(kernel, update, LanesOfPart(scope, group, update), whole, [&](const Index& position) {
    return InDynamicBlock(kernel, x, x.type.dims, update->type.dims, position);
  });
  kernel.Launch();
  scope.Bind(&x, {whole});
}

// A stable sort brings the updates of each row together, and the thread of the first applies them all in
// order.
void EmitScatter(Scope& scope, const Instruction& x) {
  const Instruction* indices = x.operands[1];
  const int64_t count = indices->type.size();
  const int64_t rows = x.type.dims[0];
  const int64_t width = x.type.size() / rows;
  if (count > INT32_MAX) Fail(Code::kUnimplemented, "a device scatters at most 2^31 - 1 rows, not {}", count);
  const View whole = CloneForUpdate(scope, x);
  const View order = count > 1 ? EmitTopK(scope, indices, count) : View();
  Kernel kernel(scope);
  const auto update_at = [&](const Index& rank) {
    return count > 1 ? kernel.Variable(kernel.Load(order, rank), count) : 0;
  };
  kernel.ForEachPosition(count * width, [&](const Index& position) {
    const Index first = position / width;
    const std::string row = kernel.Element(indices, update_at(first));
    const auto has_row = [&](const Index& rank) {
      return kernel.Element(indices, update_at(rank)) + " == " + row;
    };
    const Guarded before = kernel.Within(first + -1, count);
    kernel.Line("if ({0} < 0 || {0} >= {1} || ({2})) return;", row, rows,
                Both(before.condition, has_row(before.index)));
    const Index target = kernel.Variable(row, rows) * width + position % width;
    const std::string total = kernel.Mutable(TypeName(x.type.dtype), kernel.Load(whole, target));
    // With the end known, only the additions wait for each other, and not the loads.
    const std::string end = EndOfStretch(kernel, first, count, has_row);
    const std::string start =
        x.attributes.combiner == ir::Combiner::kReplace ? end + " - 1" : kernel.Text(first);
    kernel.Block(fmt::format("UNROLL(8) for (I rank = {}; rank < {}; ++rank)", start, end), [&] {
      const Index update = update_at(kernel.Variable("rank", count));
      const std::string value = kernel.Element(x.operands[2], update * width + position % width);
      kernel.Line("{} = {};", total, Combine(x.attributes.combiner, total, value));
    });
    kernel.Store(whole, target, total);
  });
  kernel.Launch();
  scope.Bind(&x, {whole});
}

// A thread for each line. SplitScans has seen to it that there are many, or that they are short.
void EmitScan(Scope& scope, const Instruction& x) {
  const int64_t length = x.type.dims[x.axis()];
  const int64_t inner = DenseStrides(x.type.dims)[x.axis()];
  const View out = scope.plan.Allocate(x.type.dtype, x.type.dims);
  Kernel kernel(scope);
  kernel.ForEachPosition(x.type.size() / length, [&](const Index& line) {
    const std::string total = kernel.Mutable(TypeName(x.type.dtype), Zero(x.type.dtype));
    kernel.For(length, 8, [&](const Index& step) {
      const Index position = (line / inner * length + step) * inner + line % inner;
      const std::string value = kernel.Element(x.operands[0], position);
      kernel.Line("{} = {};", total,
                  Choose(kernel.Text(step) + " == 0", value, Combine(x.attributes.combiner, total, value)));
      kernel.Store(out, position, total);
    });
  });
  kernel.Launch(x.type.size());
  scope.Bind(&x, {out});
}

}  // namespace millrace::gpu
