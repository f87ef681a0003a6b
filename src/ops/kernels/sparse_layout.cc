// Ops that move the entries of sparse tensors without computing on them.

#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// For ops that need only the indices: values that take no memory to speak of.
Tensor NoValues(const Tensor& indices) { return {DType::kU8, {indices.rank() > 0 ? indices.dim(0) : 1}}; }

Tensor SparseToDense(HostContext& op) {
  Tensor indices = op.Input("sparse_indices");
  const Tensor& values = op.Input("sparse_values");
  if (indices.rank() < 2) indices = indices.Reshaped({indices.size(), 1});
  const bool one_value = values.rank() == 0;
  const SparseTensor sparse(indices, one_value ? NoValues(indices) : values, op.Input("output_shape"));
  sparse.RequireInBounds();
  if (op.attr("validate_indices").Bool()) sparse.RequireOrdered();
  const Tensor dense(values.dtype(), sparse.dims());
  FillWith(dense, 0, dense.size(), op.Input("default_value", 0));
  for (int64_t i = 0; i < sparse.size(); ++i) {
    dense.CopyFrom(FlatPosition(sparse.index(i), sparse.dims()), values, one_value ? 0 : i, 1);
  }
  return dense;
}

void SparseToDenseShape(ShapeContext& op) {
  const int64_t rank = InferredDim(op, "output_shape", 0);
  if (const Tensor& shape = op.Input("output_shape").constant) {
    ElementCount(shape.ToInts());
    op.Output(0).shape = shape.ToInts();
  } else if (rank != kUnknownDim && rank <= kMaxRank) {
    op.Output(0).shape = Dims(rank, kUnknownDim);
  }
}

// Works out the size that is given as -1.
Dims ResolvedDims(const Dims& wanted, const Dims& from) {
  Dims dims = wanted;
  int64_t* open = std::find(dims.begin(), dims.end(), -1);
  if (open != dims.end()) {
    *open = 1;
    const int64_t rest = ElementCount(dims);
    Require(rest > 0, "cannot work out the open size of {} beside a size of 0", wanted);
    *open = ElementCount(from) / rest;
  }
  Require(ElementCount(dims) == ElementCount(from), "cannot reshape a sparse tensor from {} to {}", from,
          wanted);
  return dims;
}

std::vector<Tensor> SparseReshape(HostContext& op) {
  const SparseTensor sparse(op.Input(0), NoValues(op.Input(0)), op.Input(1));
  const Dims dims = ResolvedDims(op.Input(2, 1).ToInts(), sparse.dims());
  if (dims == sparse.dims()) return {op.Input(0), op.Input(1)};
  sparse.RequireInBounds();
  const Tensor indices(DType::kI64, {sparse.size(), std::ssize(dims)});
  for (int64_t i = 0; i < sparse.size(); ++i) {
    int64_t position = FlatPosition(sparse.index(i), sparse.dims());
    int64_t* index = indices.data<int64_t>() + i * dims.size();
    for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) index[axis] = position % dims[axis];
  }
  return {indices, IntVector(dims)};
}

void SparseReshapeShapes(ShapeContext& op) {
  op.Output(0).shape = Dims{InferredDim(op, 0, 0), InferredDim(op, 2, 0)};
  op.Output(1).shape = Dims{InferredDim(op, 2, 0)};
}

std::vector<Tensor> SparseReorder(HostContext& op) { return SparseTensor(op, 0).Ordered().Parts(); }

void SparseReorderShapes(ShapeContext& op) {
  for (const int part : {0, 1}) op.Output(part).shape = op.Input(part).shape;
}

// Those entries, in a tensor of shape `dims` whose origin lies at `start`.
std::vector<Tensor> Window(const SparseTensor& sparse, std::span<const int64_t> entries, const Dims& start,
                           const Dims& dims) {
  const SparseTensor taken = sparse.Take(entries);
  const std::span<int64_t> coordinates = taken.indices().values<int64_t>();
  for (size_t i = 0; i < coordinates.size(); ++i) coordinates[i] -= start[i % start.size()];
  return {taken.indices(), taken.values(), IntVector(dims)};
}

std::vector<Tensor> SparseSlice(HostContext& op) {
  const SparseTensor sparse(op, 0);
  const Dims start = op.Input("start", 1).ToInts();
  Dims dims = op.Input("size", 1).ToInts();
  Require(std::ssize(start) == sparse.rank() && dims.size() == start.size(),
          "start {} and size {} must each have {} elements", start, dims, sparse.rank());
  for (int axis = 0; axis < sparse.rank(); ++axis) {
    Require(start[axis] >= 0 && dims[axis] >= 0, "start {} and size {} must not be negative", start, dims);
    dims[axis] = std::min(dims[axis], std::max<int64_t>(0, sparse.dims()[axis] - start[axis]));
  }
  std::vector<int64_t> entries;
  for (int64_t i = 0; i < sparse.size(); ++i) {
    const SparseTensor::Index at = sparse.index(i);
    int axis = 0;
    while (axis < sparse.rank() && at[axis] >= start[axis] && at[axis] - start[axis] < dims[axis]) ++axis;
    if (axis == sparse.rank()) entries.push_back(i);
  }
  return Window(sparse, entries, start, dims);
}

// The first pieces are one longer where the axis does not divide evenly.
void SparseSplit(HostContext& op) {
  const SparseTensor sparse(op, 1);
  const int axis = CanonicalAxis(op.Input("split_dim", 0).item<int64_t>(), sparse.rank());
  const int count = op.num_outputs() / 3;
  const int64_t size = sparse.dims()[axis];
  Require(count <= size, "cannot split an axis of size {} into {} pieces", size, count);
  std::vector<int64_t> starts(count + 1);
  for (int i = 0; i <= count; ++i) starts[i] = size / count * i + std::min<int64_t>(i, size % count);
  std::vector<std::vector<int64_t>> entries(count);
  for (int64_t i = 0; i < sparse.size(); ++i) {
    const int64_t coordinate = sparse.index(i)[axis];
    Require(coordinate >= 0 && coordinate < size, "indices[{},{}] = {} is not in [0, {})", i, axis,
            coordinate, size);
    entries[std::upper_bound(starts.begin(), starts.end(), coordinate) - starts.begin() - 1].push_back(i);
  }
  Dims start(sparse.rank());
  Dims dims = sparse.dims();
  for (int i = 0; i < count; ++i) {
    start[axis] = starts[i];
    dims[axis] = starts[i + 1] - starts[i];
    const std::vector<Tensor> parts = Window(sparse, entries[i], start, dims);
    for (int part = 0; part < 3; ++part) op.SetOutput(part * count + i, parts[part]);
  }
}

std::vector<Tensor> SparseConcat(HostContext& op) {
  const int count = op.num_inputs() / 3;
  Dims dims = op.Input(2 * count).ToInts();
  const int axis = CanonicalAxis(op.attr("concat_dim").Int(), std::ssize(dims));
  dims[axis] = 0;
  const Dims others = OtherAxes({axis}, std::ssize(dims));
  std::vector<Tensor> indices;
  for (int i = 0; i < count; ++i) {
    const SparseTensor part(op.Input(i), op.Input(count + i), op.Input(2 * count + i));
    Require(part.dims().size() == dims.size() && Pick(part.dims(), others) == Pick(dims, others),
            "the shapes may differ only on axis {}, but input {} has {}", axis, i, part.dims());
    part.RequireInBounds();
    const int64_t offset = std::exchange(dims[axis], CheckedSum(dims[axis], part.dims()[axis]));
    int64_t* shifted = indices.emplace_back(part.indices().Clone()).data<int64_t>();
    for (int64_t entry = 0; entry < part.size(); ++entry) shifted[entry * part.rank() + axis] += offset;
  }
  const Tensor values = JoinVectors(op.InputList("values"), op.attr("T").Type());
  const Tensor joined = JoinVectors(indices, DType::kI64).Reshaped({values.size(), std::ssize(dims)});
  return SparseTensor(joined, values, IntVector(dims)).Ordered().Parts();
}

// Gives each empty row one entry at its start. Returns indices, values, which rows were empty, and where each
// entry went.
std::vector<Tensor> FillEmptyRows(const SparseTensor& sparse, const Tensor& filler) {
  Require(sparse.rank() > 0, "the dense shape must not be empty");
  const int64_t rows = sparse.dims()[0];
  const Tensor was_empty(DType::kBool, {rows});
  std::vector<int64_t> next(rows);
  bool ordered = true;
  for (int64_t i = 0; i < sparse.size(); ++i) {
    const int64_t row = sparse.index(i)[0];
    Require(row >= 0 && row < rows, "entry {} is in row {}, which is not in [0, {})", i, row, rows);
    ordered = ordered && (i == 0 || sparse.index(i - 1)[0] <= row);
    ++next[row];
  }
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    was_empty.data<bool>()[row] = next[row] == 0;
    total += std::max<int64_t>(1, std::exchange(next[row], total));
  }
  const Tensor moved(DType::kI64, {sparse.size()});
  int64_t* places = moved.data<int64_t>();
  for (int64_t i = 0; i < sparse.size(); ++i) places[i] = next[sparse.index(i)[0]]++;
  if (ordered && total == sparse.size()) return {sparse.indices(), sparse.values(), was_empty, moved};

  const Tensor indices = Tensor::Zeros(DType::kI64, {total, sparse.rank()});
  const Tensor values(filler.dtype(), {total});
  for (int64_t i = 0; i < sparse.size(); ++i) {
    std::copy_n(sparse.index(i).begin(), sparse.rank(), indices.data<int64_t>() + places[i] * sparse.rank());
    values.CopyFrom(places[i], sparse.values(), i, 1);
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (!was_empty.data<bool>()[row]) continue;
    indices.data<int64_t>()[next[row] * sparse.rank()] = row;
    values.CopyFrom(next[row], filler, 0, 1);
  }
  return {indices, values, was_empty, moved};
}

std::vector<Tensor> SparseFillEmptyRows(HostContext& op) {
  return FillEmptyRows(SparseTensor(op, 0), op.Input(3, 0));
}

std::vector<Tensor> RaggedFillEmptyRows(HostContext& op) {
  const Tensor& rows = op.Input("value_rowids", 1);
  const SparseTensor sparse(rows.Reshaped({rows.size(), 1}), op.Input("values"),
                            op.Input("nrows", 0).Reshaped({1}));
  std::vector<Tensor> outputs = FillEmptyRows(sparse, op.Input("default_value", 0));
  outputs[0] = outputs[0].Reshaped({outputs[0].size()});
  return outputs;
}

void FillEmptyRowsShapes(ShapeContext& op) {
  VectorShape(op);
  op.Output(0).shape = Dims{kUnknownDim, InferredDim(op, 0, 1)};
}

const Registration kOps([](Registry& r) {
  r.Host("SparseToDense", SparseToDense).Shape(SparseToDenseShape);
  r.Host("SparseReshape", SparseReshape).Shape(SparseReshapeShapes);
  r.Host("SparseReorder", SparseReorder).Shape(SparseReorderShapes);
  r.Host("SparseSlice", SparseSlice).Shape(SameRankShapes);
  r.Host("SparseSplit", SparseSplit);
  r.Host("SparseConcat", SparseConcat).Shape(SameRankShapes);
  r.Host("SparseFillEmptyRows", SparseFillEmptyRows).Shape(FillEmptyRowsShapes);
  r.Host("RaggedFillEmptyRows", RaggedFillEmptyRows).Shape(VectorShape);
});

}  // namespace
}  // namespace millrace::ops
