// Reductions over the rows that share a segment id. Each is a scatter.

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/indices.h"
#include "ops/lowerings/ordering.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

// What a segment's sum is divided by.
enum class Divisor { kNone, kCount, kRootOfCount };

int64_t KnownCount(const OpContext& op, InputName input) {
  const int64_t count = op.KnownInt(input);
  Require(count >= 0, "{} must not be negative, got {}", op.NameOf(input), count);
  return count;
}

// Rows whose id is negative are dropped. A segment with no rows is `initial`.
Value Combine(Value rows, Value ids, int64_t segments, Combiner combiner, Operand initial) {
  Require(rows.rank() >= ids.rank() && MergeDims(rows.partial_dims().sub(0, ids.rank()), ids.partial_dims()),
          "the shape of segment_ids, {}, must begin that of the data, {}", ids.partial_dims(),
          rows.partial_dims());
  const Dims dims = Dims{segments} + rows.partial_dims().from(ids.rank());
  return Scatter(rows.builder().Full(rows.dtype(), dims, initial), ids, rows, combiner);
}

Value SumRows(Value rows, Value ids, int64_t segments) {
  return Combine(rows, ids, segments, Combiner::kAdd, 0);
}

Value SegmentSizes(Value ids, int64_t segments) { return SumRows(FullLike(ids, 1), ids, segments); }

Value Divided(Value sums, Value ids, Divisor divisor) {
  if (divisor == Divisor::kNone) return sums;
  const Value sizes = Cast(Maximum(SegmentSizes(ids, sums.dim(0)), 1), sums.dtype());
  return sums / AlignLeft(divisor == Divisor::kCount ? sizes : Sqrt(sizes), sums.rank());
}

template <Combiner kCombiner>
Value UnsortedSegmentReduction(OpContext& op) {
  const Value data = op.Input("data");
  const Value ids = op.Input("segment_ids");
  const int64_t segments = KnownCount(op, "num_segments");
  const Value wide_ids = WideIndices(ids, segments);
  Check(wide_ids < segments, Code::kInvalidArgument,
        fmt::format("segment_ids{{index}} = {{}} is out of range [0, {})", segments), {ids});
  Operand initial = kCombiner == Combiner::kMultiply ? 1 : 0;
  if (kCombiner == Combiner::kMaximum) initial = Widen(LowestOf(op.builder(), data.dtype()));
  if (kCombiner == Combiner::kMinimum) initial = Widen(HighestOf(op.builder(), data.dtype()));
  return Cast(Combine(Widen(data), wide_ids, segments, kCombiner, initial), data.dtype());
}

// Checks that the ids ascend from 0 or more, and gives the number of segments.
int64_t CountSortedSegments(const OpContext& op, Value ids) {
  const int64_t size = ids.dim(0);
  int64_t segments = 0;
  if (op.has_input("num_segments")) {
    segments = KnownCount(op, "num_segments");
    CheckIndices(ids, segments, "segment_ids");
  } else if (size > 0) {
    segments = CheckedSum(op.Known(SliceAxis(ids, 0, size - 1, 1)).IntAt(0), 1);
    Require(segments > 0, "segment ids must be >= 0, got {}", segments - 1);
  }
  Check(ids >= PadAxis(ids, 0, 0, 1, -1), Code::kInvalidArgument,
        "segment ids must be >= 0 and sorted, but segment_ids{index} = {}", {ids});
  return segments;
}

template <Combiner kCombiner, Divisor kDivisor = Divisor::kNone>
Value SegmentReduction(OpContext& op) {
  const Value data = op.Input("data");
  const Value ids = op.Input("segment_ids", 1);
  const int64_t segments = CountSortedSegments(op, ids);
  const Value rows = Widen(data);
  if (kCombiner == Combiner::kAdd || kCombiner == Combiner::kMultiply) {
    const Value combined = Combine(rows, ids, segments, kCombiner, kCombiner == Combiner::kAdd ? 0 : 1);
    return Cast(Divided(combined, ids, kDivisor), data.dtype());
  }
  // An extreme starts from any one of its rows, which leaves an empty segment at zero.
  return Cast(Scatter(Combine(rows, ids, segments, Combiner::kReplace, 0), ids, rows, kCombiner),
              data.dtype());
}

// The rows of `table` that `indices` names.
Value CheckedRows(Value table, Value indices, std::string_view what) {
  CheckIndices(indices, table.dim(0), what);
  return Widen(Gather(table, indices));
}

template <Divisor kDivisor>
Value SparseSegmentReduction(OpContext& op) {
  const Value indices = op.Input("indices", 1);
  const Value ids = InputShapedLike(op, "segment_ids", indices);
  const int64_t segments = CountSortedSegments(op, ids);
  const Value sums = SumRows(CheckedRows(op.Input("data"), indices, "indices"), ids, segments);
  return Cast(Divided(sums, ids, kDivisor), op.output_dtype());
}

// The gradient of each row that the forward op took, and the number of rows that it took them from.
std::pair<Value, int64_t> GradientsOfTakenRows(const OpContext& op, Divisor divisor) {
  const Value indices = op.Input("indices", 1);
  const Value ids = InputShapedLike(op, "segment_ids", indices);
  const int64_t table_rows = KnownCount(op, 3);
  CheckIndices(indices, table_rows);
  return {CheckedRows(Divided(Widen(op.Input("grad")), ids, divisor), ids, "segment_ids"), table_rows};
}

template <Divisor kDivisor>
Value SparseSegmentGrad(OpContext& op) {
  const auto [gradients, table_rows] = GradientsOfTakenRows(op, kDivisor);
  return Cast(SumRows(gradients, op.Input("indices"), table_rows), op.output_dtype());
}

// Gives only the rows that were taken, and their indices.
template <Divisor kDivisor>
Values SparseSegmentGradV2(OpContext& op) {
  const Value gradients = GradientsOfTakenRows(op, kDivisor).first;
  const SortedIndices sorted(op.Input("indices"));
  const Value starts = Cast(sorted.starts_run, DType::kI32);
  const int64_t distinct = op.Known(ReduceSum(starts, {0})).IntAt(0);
  const Value slots = Scan(starts, Combiner::kAdd, 0) - 1;
  return {Cast(SumRows(Gather(gradients, sorted.order), slots, distinct), op.output_dtype()),
          Combine(sorted.values, slots, distinct, Combiner::kReplace, 0)};
}

// An unknown number of rows like those of the data.
void RowsOfData(ShapeContext& op) {
  const PartialShape& data = op.Input(0).shape;
  if (!op.Output(0).shape && data && !data->empty()) op.Output(0).shape = Dims{kUnknownDim} + data->from(1);
}

template <Combiner kCombiner>
void AddSegmentOps(Registry& r, const char* sorted, OpNames counted) {
  r.Lower(sorted, SegmentReduction<kCombiner>).Shape(RowsOfData);
  r.Lower(std::move(counted), UnsortedSegmentReduction<kCombiner>).HostMemory({"num_segments"});
}

template <Divisor kDivisor>
void AddSparseSegmentOps(Registry& r, const char* plain, const char* counted, const char* gradient,
                         const char* gradient_v2) {
  r.Lower(plain, SparseSegmentReduction<kDivisor>).Shape(RowsOfData);
  r.Lower(counted, SparseSegmentReduction<kDivisor>).HostMemory({"num_segments"}).Shape(RowsOfData);
  r.Lower(gradient, SparseSegmentGrad<kDivisor>).HostMemory({"output_dim0"}).Shape(RowsOfData);
  r.Lower(gradient_v2, SparseSegmentGradV2<kDivisor>).HostMemory({"dense_output_dim0"}).Shape(RowsOfData);
}

const Registration kOps([](Registry& r) {
  using enum Combiner;
  AddSegmentOps<kAdd>(r, "SegmentSum", {"UnsortedSegmentSum", "SegmentSumV2"});
  AddSegmentOps<kMultiply>(r, "SegmentProd", {"UnsortedSegmentProd", "SegmentProdV2"});
  AddSegmentOps<kMaximum>(r, "SegmentMax", {"UnsortedSegmentMax", "SegmentMaxV2"});
  AddSegmentOps<kMinimum>(r, "SegmentMin", {"UnsortedSegmentMin", "SegmentMinV2"});
  r.Lower("SegmentMean", SegmentReduction<kAdd, Divisor::kCount>).Shape(RowsOfData);
  AddSparseSegmentOps<Divisor::kNone>(r, "SparseSegmentSum", "SparseSegmentSumWithNumSegments",
                                      "SparseSegmentSumGrad", "SparseSegmentSumGradV2");
  AddSparseSegmentOps<Divisor::kCount>(r, "SparseSegmentMean", "SparseSegmentMeanWithNumSegments",
                                       "SparseSegmentMeanGrad", "SparseSegmentMeanGradV2");
  AddSparseSegmentOps<Divisor::kRootOfCount>(r, "SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments",
                                             "SparseSegmentSqrtNGrad", "SparseSegmentSqrtNGradV2");
});

}  // namespace
}  // namespace millrace::ops
