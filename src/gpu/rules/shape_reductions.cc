#include "gpu/fusion/traits.h"
#include "gpu/rules/rules.h"
#include "passes/match.h"

namespace millrace::gpu {
namespace {

using ir::Value;

// One block takes about 10 microseconds over this many terms, which is when a second launch begins to pay.
constexpr int64_t kLongestReduction = 1 << 14;
// With this many results there is work for every multiprocessor without a split.
constexpr int64_t kManyResults = 1024;
// Sixteen terms for each thread of a block.
constexpr int64_t kPartLength = 4096;

// A thread scans one line, and a GPU wants about this many threads.
constexpr int64_t kManyLines = 1 << 14;
// A cache line of float32.
constexpr int64_t kScanBlock = 32;

// Splits an axis into blocks of `length`, and fills up the last.
Value InBlocks(Value x, int axis, int64_t length, ir::Operand fill) {
  const Dims& dims = x.dims();
  const int64_t blocks = CeilDiv(dims[axis], length);
  const int64_t missing = blocks * length - dims[axis];
  return Reshape(missing > 0 ? PadAxis(x, fill, axis, 0, missing) : x,
                 dims.sub(0, axis) + Dims{blocks, length} + dims.from(axis + 1));
}

}  // namespace

passes::Replacement ReduceThinProducts(Value x, const passes::Surroundings& /*around*/) {
  if (x->opcode != Opcode::kDot || std::min(x.dim(-2), x.dim(-1)) > kThinSide) return {};
  const Value left = x.operand(0);
  const Value right = x.operand(1);
  const int last = x.rank() - 1;
  const bool reads_along_depth =
      x.dim(-2) >= x.dim(-1) ? FastAxis(*left.get()) == last : FastAxis(*right.get()) == last - 1;
  const bool is_long = left.dim(-1) > kLongestReduction && x.size() < kManyResults;
  if (!reads_along_depth && !is_long) return {};
  const Value columns = MoveAxis(right, -1, -2);
  return ReduceSum(ExpandDims(left, last) * ExpandDims(columns, last - 1), {-1});
}

passes::Replacement ShapeReductions(Value x, const passes::Surroundings& /*around*/) {
  if (x->opcode != Opcode::kReduce || IsAlias(*x.get())) return {};
  const Value terms = x.operand(0);
  const ir::Combiner combiner = x->attributes.combiner;
  const Dims& axes = x->attributes.dimensions;
  const int64_t count = terms.size() / x.size();
  const bool has_rows = Contains(axes, passes::LongAxes(terms.dims()).back());
  const bool splits = count > kLongestReduction && x.size() < kManyResults;
  if (!splits && (!has_rows || RowLength(*x.get()) > 0)) return {};

  const Dims kept = OtherAxes(axes, terms.rank());
  const int axis = has_rows ? 1 : 0;
  Value matrix = has_rows ? Reshape(Transpose(terms, kept + axes), {x.size(), count})
                          : Reshape(Transpose(terms, axes + kept), {count, x.size()});
  if (splits) {
    const Value identity = x.builder().Constant(IdentityTensor(combiner, x.dtype()));
    matrix = Reduce(InBlocks(matrix, axis, kPartLength, identity), combiner, {axis + 1});
  }
  return Reshape(Reduce(matrix, combiner, {axis}), x.dims());
}

passes::Replacement SplitScans(Value x, const passes::Surroundings& /*around*/) {
  if (x->opcode != Opcode::kScan) return {};
  const int axis = x->axis();
  const int64_t length = x.dim(axis);
  if (length <= 2 * kScanBlock || x.size() / length >= kManyLines) return {};
  const ir::Combiner combiner = x->attributes.combiner;
  const int64_t outer = ElementCount(x.dims().sub(0, axis));
  const Value lines = Reshape(x.operand(0), {outer, length, x.size() / outer / length});
  const Value local = Scan(InBlocks(lines, 1, kScanBlock, 0), combiner, 2);
  const Value totals = Scan(SliceAxis(local, 2, kScanBlock - 1, 1), combiner, 1);
  const Value carried = Binary(OpcodeOf(combiner), PadAxis(totals, 0, 1, 1, -1), local);
  const Value is_first = Equal(x.builder().Iota(DType::kI64, local.dims(), 1), 0);
  return Reshape(SliceAxis(Collapse(Select(is_first, local, carried), 1, 3), 1, 0, length), x.dims());
}

}  // namespace millrace::gpu
