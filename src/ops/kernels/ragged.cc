// Ops on ragged tensors.

#include <cmath>
#include <numeric>

#include "ops/kernels/broadcasting.h"
#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/range_size.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Also what a variant holds.
struct Ragged : Object {
  static constexpr std::string_view kKind = "ragged tensor";

  // How many items the splits of `level` divide; the outermost level is 0.
  int64_t ItemsBelow(size_t level) const { return RowsAt(level + 1); }
  int64_t RowsAt(size_t level) const {
    return level < splits.size() ? std::ssize(splits[level]) - 1 : values.dim(0);
  }

  std::vector<Tensor> Parts(DType splits_dtype) const {
    std::vector<Tensor> parts;
    for (const Dims& level : splits) parts.push_back(IntVector(level, splits_dtype));
    parts.push_back(values);
    return parts;
  }

  std::vector<Dims> splits;
  Tensor values;
};

// From the first inputs: `levels` vectors of splits, then the values.
Ragged RaggedInput(const HostContext& op, int levels) {
  Ragged ragged;
  ragged.values = op.Input(levels);
  Require(ragged.values.rank() >= 1 || levels == 0, "a ragged tensor's values must not be a scalar");
  ragged.splits.resize(levels);
  for (int level = levels - 1; level >= 0; --level) {
    ragged.splits[level] = CheckedRowSplits(op.Input(level), ragged.ItemsBelow(level)).ToInts();
  }
  return ragged;
}

// Those rows of `level`, with all that lies below them.
Ragged TakeRagged(const Ragged& source, size_t level, Dims rows) {
  Ragged taken;
  for (const Dims& splits : std::span(source.splits).subspan(level)) {
    Dims items;
    Dims& ends = taken.splits.emplace_back(Dims{0});
    for (const int64_t row : rows) {
      for (int64_t item = splits[row]; item < splits[row + 1]; ++item) items.push_back(item);
      ends.push_back(std::ssize(items));
    }
    rows = std::move(items);
  }
  taken.values = TakeRows(source.values, rows);
  return taken;
}

// The splits that give a flat list the shape `dims`.
std::vector<Dims> UniformSplits(const Dims& dims) {
  std::vector<Dims> levels;
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    levels.push_back(AxisRange(0, CheckedSum(ElementCount(dims.sub(0, axis)), 1)));
    for (int64_t& split : levels.back()) split *= dims[axis];
  }
  return levels;
}

void PutFirst(std::vector<Dims>& splits, const std::vector<Dims>& outer) {
  splits.insert(splits.begin(), outer.begin(), outer.end());
}

std::vector<Tensor> PartsAsOutputs(const HostContext& op, const Ragged& ragged) {
  Require(std::ssize(ragged.splits) == op.num_outputs() - 1,
          "the result has ragged rank {}, but the attr says {}", ragged.splits.size(), op.num_outputs() - 1);
  return ragged.Parts(op.attr("Tsplits").Type());
}

std::vector<Tensor> RaggedGather(HostContext& op) {
  const Ragged params = RaggedInput(op, op.num_inputs() - 2);
  const Tensor& indices = op.Input("indices");
  const Dims rows = indices.ToInts();
  for (const int64_t row : rows) {
    Require(row >= 0 && row < params.RowsAt(0), "the index {} is not in [0, {})", row, params.RowsAt(0));
  }
  Ragged gathered = TakeRagged(params, 0, rows);
  if (indices.rank() == 0) gathered.splits.erase(gathered.splits.begin());
  PutFirst(gathered.splits, UniformSplits(indices.dims()));
  return PartsAsOutputs(op, gathered);
}

template <typename T>
Ragged Ranges(const HostContext& op, int64_t rows) {
  const Tensor bounds[] = {op.Input(0).ConvertedTo(kDTypeOf<T>), op.Input(1).ConvertedTo(kDTypeOf<T>),
                           op.Input(2).ConvertedTo(kDTypeOf<T>)};
  const auto bound = [&](int which, int64_t row) {
    return bounds[which].template data<T>()[bounds[which].rank() * row];
  };
  const int64_t most = op.attr("Tsplits").Type() == DType::kI32 ? INT32_MAX : INT64_MAX - 1;
  Ragged ranges;
  Dims& splits = ranges.splits.emplace_back(Dims{0});
  for (int64_t row = 0; row < rows; ++row) {
    splits.push_back(CheckedSum(splits.back(), RangeSize(bound(0, row), bound(1, row), bound(2, row))));
    Require(splits.back() <= most, "the ranges have more than {} values", most);
  }
  const Tensor values(kDTypeOf<T>, {splits.back()});
  for (int64_t row = 0; row < rows; ++row) {
    T* next = values.data<T>();
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      next[i] = i == splits[row] ? bound(0, row) : next[i - 1] + bound(2, row);
    }
  }
  ranges.values = values.ConvertedTo(op.Input(0).dtype());
  return ranges;
}

std::vector<Tensor> RaggedRange(HostContext& op) {
  Dims dims;
  for (int i = 0; i < 3; ++i) {
    const Dims& next = op.Input(i).dims();
    Require(next.size() <= 1 && (next.empty() || dims.empty() || next == dims),
            "starts, limits and deltas must be scalars or vectors of one size, got {} beside {}", next, dims);
    if (!next.empty()) dims = next;
  }
  const DType dtype = op.Input(0).dtype();
  return PartsAsOutputs(
      op, Dispatch<int64_t, float, double>(IsInteger(dtype) ? DType::kI64 : AccumulatorType(dtype),
                                           [&]<typename T>() { return Ranges<T>(op, ElementCount(dims)); }));
}

// The number of rows, then each level's longest row, then the shape of one value.
Dims BoundingDims(const Ragged& ragged) {
  Dims dims = {ragged.RowsAt(0)};
  for (const Dims& splits : ragged.splits) dims.push_back(LongestRow(splits));
  return dims + ragged.values.dims().from(1);
}

// Calls visit(row of the values, its index on the outer and the ragged axes).
void ForEachValue(const Ragged& ragged, FunctionRef<void(int64_t, const Dims&)> visit) {
  const size_t levels = ragged.splits.size();
  Dims rows(levels);
  Dims index(levels + 1);
  for (int64_t value = 0; value < ragged.values.dim(0); ++value) {
    int64_t item = value;
    for (size_t level = levels; level-- > 0; item = rows[level]) {
      while (ragged.splits[level][rows[level] + 1] <= item) ++rows[level];
      index[level + 1] = item - ragged.splits[level][rows[level]];
    }
    index[0] = item;
    visit(value, index);
  }
}

std::vector<Tensor> RaggedTensorToSparse(HostContext& op) {
  const Ragged ragged = RaggedInput(op, op.num_inputs() - 1);
  const Dims dims = BoundingDims(ragged);
  const Dims inner = ragged.values.dims().from(1);
  const Tensor indices(DType::kI64, {ragged.values.size(), std::ssize(dims)});
  int64_t* next = indices.data<int64_t>();
  Dims within(inner.size());
  if (indices.size() > 0) {
    ForEachValue(ragged, [&](int64_t /*value*/, const Dims& index) {
      do {
        next = std::copy(within.begin(), within.end(), std::copy(index.begin(), index.end(), next));
      } while (NextIndex(within, inner));
    });
  }
  return {indices, ragged.values.Reshaped({ragged.values.size()}), IntVector(dims)};
}

Dims SplitsOfRowIds(const Dims& ids, int64_t rows) {
  Require(rows >= 0 && std::is_sorted(ids.begin(), ids.end()) &&
              (ids.empty() || (ids.front() >= 0 && ids.back() < rows)),
          "row ids must be in order and in [0, {})", rows);
  Dims splits(CheckedSum(rows, 1));
  for (const int64_t id : ids) ++splits[id + 1];
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  return splits;
}

Ragged PartitionedInput(const HostContext& op) {
  const std::vector<Tensor> partitions = op.InputList("row_partition_tensors");
  const std::vector<std::string>& kinds = op.attr("row_partition_types").Strings();
  Require(kinds.size() == partitions.size(), "{} partitions need as many types, got {}", partitions.size(),
          kinds.size());
  const bool has_size = kinds[0] == "FIRST_DIM_SIZE";
  int64_t rows = has_size ? partitions[0].IntAt(0) : partitions[0].size() - 1;
  Ragged ragged;
  ragged.values = op.Input("values");
  for (size_t i = has_size ? 1 : 0; i < kinds.size(); ++i) {
    Require(kinds[i] == "ROW_SPLITS" || (kinds[i] == "VALUE_ROWIDS" && i > 0), "partition {} cannot be {}", i,
            kinds[i]);
    const Dims given = partitions[i].ToInts();
    ragged.splits.push_back(kinds[i] == "VALUE_ROWIDS"
                                ? SplitsOfRowIds(given, rows)
                                : CheckedRowSplits(partitions[i], given.empty() ? 0 : given.back()).ToInts());
    Require(std::ssize(ragged.splits.back()) - 1 == rows, "partition {} must have {} rows", i, rows);
    rows = ragged.splits.back().back();
  }
  Require(!ragged.splits.empty() && ragged.values.rank() >= 1 && ragged.values.dim(0) == rows,
          "the partitions divide {} values, but values has shape {}", rows, ragged.values.dims());
  return ragged;
}

Tensor RaggedTensorToTensor(HostContext& op) {
  const Ragged ragged = PartitionedInput(op);
  const Dims inner = ragged.values.dims().from(1);
  Dims dims = BoundingDims(ragged);
  const size_t outer_rank = dims.size() - inner.size();
  const Dims wanted = op.Input("shape").ToInts();
  if (op.Input("shape").rank() > 0 || wanted[0] != kUnknownDim) {
    Require(wanted.size() == dims.size() && AreCompatible(wanted.from(outer_rank), inner),
            "the shape {} does not fit a ragged tensor of bounds {}", wanted, dims);
    for (size_t axis = 0; axis < outer_rank; ++axis)
      dims[axis] = wanted[axis] == kUnknownDim ? dims[axis] : wanted[axis];
  }
  const Tensor dense(ragged.values.dtype(), dims);
  const Tensor& filler = op.Input("default_value");
  Require(BroadcastDims(filler.dims(), inner) == inner, "the default of shape {} must broadcast to {}",
          filler.dims(), inner);
  FillWith(dense, 0, dense.size(), Stretched(filler, inner));
  if (dense.size() == 0) return dense;
  const Dims outer = dims.sub(0, outer_rank);
  const int64_t width = ElementCount(inner);
  ForEachValue(ragged, [&](int64_t value, const Dims& index) {
    if (!std::equal(index.begin(), index.end(), outer.begin(), std::less())) return;
    dense.CopyFrom(FlatPosition(index, outer) * width, ragged.values, value * width, width);
  });
  return dense;
}

Tensor RaggedTensorToVariant(HostContext& op) {
  Ragged ragged = RaggedInput(op, op.num_inputs() - 1);
  ragged.values = op.run().Keep(std::move(ragged.values));
  if (!op.attr("batched_input").Bool())
    return Tensor::Holding(DType::kVariant, std::make_shared<Ragged>(ragged));
  const Tensor variants(DType::kVariant, {ragged.RowsAt(0)});
  for (int64_t row = 0; row < variants.size(); ++row) {
    Ragged item;
    if (ragged.splits.empty()) {
      item.values = ragged.values.Row(row);
    } else {
      item = TakeRagged(ragged, 1, AxisRange(ragged.splits[0][row], ragged.splits[0][row + 1]));
    }
    variants.data<ObjectPtr>()[row] = std::make_shared<Ragged>(std::move(item));
  }
  return variants;
}

// One row for each variant, which must have `levels` of its own.
Ragged Stacked(const Tensor& variants, int64_t levels, DType dtype) {
  Ragged stacked;
  stacked.splits.assign(levels + 1, Dims{0});
  std::vector<Tensor> values;
  for (int64_t i = 0; i < variants.size(); ++i) {
    const std::shared_ptr<Ragged> item = ObjectOf<Ragged>(variants.Row(i));
    Require(std::ssize(item->splits) == levels && item->values.rank() >= 1 &&
                (values.empty() || item->values.dims().from(1) == values[0].dims().from(1)),
            "variant {} has ragged rank {} and values of shape {}, which do not fit the others", i,
            item->splits.size(), item->values.dims());
    stacked.splits[0].push_back(stacked.splits[0].back() + item->RowsAt(0));
    for (int64_t level = 0; level < levels; ++level) {
      Dims& splits = stacked.splits[level + 1];
      const int64_t offset = splits.back();
      for (const int64_t split : item->splits[level].from(1)) splits.push_back(offset + split);
    }
    values.push_back(item->values);
  }
  const Dims inner = values.empty() ? Dims() : values[0].dims().from(1);
  stacked.values = JoinVectors(values, dtype).Reshaped(Dims{stacked.splits.back().back()} + inner);
  return stacked;
}

std::vector<Tensor> RaggedTensorFromVariant(HostContext& op) {
  const Tensor& variants = op.Input(0);
  const DType dtype = op.attr("Tvalues").Type();
  const int64_t levels = op.num_outputs() - 1 - variants.rank();
  const int64_t declared = op.attr("input_ragged_rank").Int();
  if (variants.rank() == 0) {
    const std::shared_ptr<Ragged> ragged = ObjectOf<Ragged>(variants);
    Require(ragged->values.dtype() == dtype, "the ragged tensor holds {}, not {}", ragged->values.dtype(),
            dtype);
    return PartsAsOutputs(op, *ragged);
  }
  Require(levels >= 0 && (declared == -1 || declared == levels),
          "output_ragged_rank must be input_ragged_rank plus {}, the rank of the variants", variants.rank());
  Ragged stacked = Stacked(variants.Reshaped({variants.size()}), levels, dtype);
  PutFirst(stacked.splits, UniformSplits(variants.dims()));
  return PartsAsOutputs(op, stacked);
}

const Registration kOps([](Registry& r) {
  r.Host("RaggedGather", RaggedGather);
  r.Host("RaggedRange", RaggedRange).Shape(VectorShape);
  r.Host("RaggedTensorToSparse", RaggedTensorToSparse).Shape([](ShapeContext& op) {
    SetSparseShapes(op, kUnknownDim);
  });
  r.Host("RaggedTensorToTensor", RaggedTensorToTensor);
  r.Host("RaggedTensorToVariant", RaggedTensorToVariant);
  r.Host("RaggedTensorFromVariant", RaggedTensorFromVariant);
});

}  // namespace
}  // namespace millrace::ops
