// Ops on sparse tensors whose results have the shape of an input.

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/indices.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// The shape that inputs 0 to 2 give to a sparse tensor.
Dims SparseDims(const OpContext& op) {
  const Value indices = op.Input(0, 2);
  const Value values = op.Input(1, 1);
  Require(indices.dims() == Dims{values.dim(0), op.Input(2, 1).dim(0)},
          "a sparse tensor needs indices [n,rank], values [n] and a shape [rank], got {}, {} and {}",
          indices.dims(), values.dims(), op.Input(2).dims());
  return op.Known(2).ToInts();
}

// Where each entry lies among the elements of a dense tensor that is broadcast to the sparse one's `dims`.
Value FlatPositions(const OpContext& op, const Dims& dims, const Dims& dense_dims) {
  Builder& builder = op.builder();
  const Value indices = Cast(op.Input(0), DType::kI64);
  Check((indices >= 0) & (indices < builder.Ints(DType::kI64, dims)), Code::kInvalidArgument,
        fmt::format("indices{{index}} = {{}} is out of bounds for shape {}", dims), {indices});
  const Dims padded = Dims(dims.size() - dense_dims.size(), 1) + dense_dims;
  Dims strides = DenseStrides(padded);
  for (size_t axis = 0; axis < padded.size(); ++axis) strides[axis] *= padded[axis] == 1 ? 0 : 1;
  return ReduceSum(indices * builder.Ints(DType::kI64, strides), {1});
}

template <Opcode kOpcode>
Value SparseDenseCwise(OpContext& op) {
  const Dims dims = SparseDims(op);
  const Value dense = op.Input("dense");
  Require(BroadcastDims(dims, dense.dims()) == dims,
          "the dense shape {} must broadcast to the sparse shape {}", dense.dims(), dims);
  const Value right = Gather(Flatten(dense), FlatPositions(op, dims, dense.dims()));
  if (kOpcode == Opcode::kDivide) CheckDivisor(right);
  return Binary(kOpcode, op.Input("sp_values"), right);
}

Value SparseTensorDenseAdd(OpContext& op) {
  const Dims dims = SparseDims(op);
  const Value dense = op.Input("b");
  Require(dense.dims() == dims, "the shapes must be equal, got {} and {}", dims, dense.dims());
  return Reshape(Scatter(Flatten(dense), FlatPositions(op, dims, dims), op.Input("a_values"), Combiner::kAdd),
                 dims);
}

Values FillEmptyRowsGrad(OpContext& op) {
  const Value places = op.Input("reverse_index_map", 1);
  const Value gradient = op.Input("grad_values", 1);
  CheckIndices(places, gradient.dim(0), "reverse_index_map");
  const Value taken = Gather(gradient, places);
  return {taken, ReduceSum(Scatter(gradient, places, ZerosLike(taken), Combiner::kReplace), {0})};
}

const Registration kOps([](Registry& r) {
  r.Lower("SparseDenseCwiseAdd", SparseDenseCwise<Opcode::kAdd>).HostMemory({"sp_shape"});
  r.Lower("SparseDenseCwiseMul", SparseDenseCwise<Opcode::kMultiply>).HostMemory({"sp_shape"});
  r.Lower("SparseDenseCwiseDiv", SparseDenseCwise<Opcode::kDivide>).HostMemory({"sp_shape"});
  r.Lower("SparseTensorDenseAdd", SparseTensorDenseAdd).HostMemory({"a_shape"});
  r.Lower({"SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"}, FillEmptyRowsGrad);
});

}  // namespace
}  // namespace millrace::ops
