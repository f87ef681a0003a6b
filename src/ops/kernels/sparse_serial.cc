// Ops that pack a sparse tensor into three scalars, so that it can be batched like a dense one.

#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/registry.h"
#include "proto/tensor_proto.h"

namespace millrace::ops {
namespace {

constexpr int kParts = 3;

struct BoxedTensor : Object {
  static constexpr std::string_view kKind = "tensor";

  explicit BoxedTensor(Tensor tensor) : tensor(std::move(tensor)) {}

  Tensor tensor;
};

void Pack(const RunScope& run, const SparseTensor& sparse, const Tensor& into) {
  const std::vector<Tensor> parts = sparse.Parts();
  for (int i = 0; i < kParts; ++i) {
    if (into.dtype() == DType::kString) {
      into.data<TString>()[i] = Serialize(parts[i]);
    } else {
      into.data<ObjectPtr>()[i] = std::make_shared<BoxedTensor>(run.Keep(parts[i]));
    }
  }
}

SparseTensor Unpack(const Tensor& packed, DType dtype) {
  const auto part = [&](int i) {
    return packed.dtype() == DType::kString ? ParseTensor(packed.data<TString>()[i].view())
                                            : ObjectOf<BoxedTensor>(packed.Row(i))->tensor;
  };
  SparseTensor sparse(part(0), part(1), part(2));
  Require(sparse.values().dtype() == dtype, "the sparse tensor holds {}, not {}", sparse.values().dtype(),
          dtype);
  return sparse;
}

Tensor SerializeSparse(HostContext& op) {
  const Tensor packed(op.output_dtype(), {kParts});
  Pack(op.run(), SparseTensor(op, 0), packed);
  return packed;
}

Tensor SerializeManySparse(HostContext& op) {
  const SparseTensor sparse(op, 0);
  Require(sparse.rank() >= 2, "the tensor must have rank 2 or more, got shape {}", sparse.dims());
  sparse.RequireInBounds();
  sparse.RequireOrdered();
  const Tensor packed(op.output_dtype(), {sparse.dims()[0], kParts});
  const Tensor shape = IntVector(sparse.dims().from(1));
  for (int64_t row = 0, end = 0; row < sparse.dims()[0]; ++row) {
    const int64_t start = end;
    Dims indices;
    for (; end < sparse.size() && sparse.index(end)[0] == row; ++end)
      indices.append(sparse.index(end).subspan(1));
    Pack(op.run(),
         {IntVector(indices).Reshaped({end - start, shape.size()}), sparse.values().Rows(start, end), shape},
         packed.Row(row));
  }
  return packed;
}

// Stacks the tensors in a shape that is large enough for each.
std::vector<Tensor> DeserializeSparse(HostContext& op) {
  const Tensor& packed = op.Input(0);
  Require(packed.rank() >= 1 && packed.dim(-1) == kParts && packed.size() > 0,
          "serialized_sparse must not be empty, and its last size must be 3, got shape {}", packed.dims());
  const DType dtype = op.attr("dtype").Type();
  const Dims outer = packed.dims().sub(0, packed.rank() - 1);
  const Tensor rows = packed.Reshaped({packed.size() / kParts, kParts});
  Dims place(outer.size());
  Dims inner;
  Dims indices;
  std::vector<Tensor> values;
  do {
    const SparseTensor sparse = Unpack(rows.Row(std::ssize(values)), dtype);
    if (values.empty()) inner = sparse.dims();
    Require(sparse.dims().size() == inner.size(), "the tensors must have one rank, got shapes {} and {}",
            inner, sparse.dims());
    for (int axis = 0; axis < sparse.rank(); ++axis) inner[axis] = std::max(inner[axis], sparse.dims()[axis]);
    for (int64_t i = 0; i < sparse.size(); ++i) indices.append(place + Dims(sparse.index(i)));
    values.push_back(sparse.values());
  } while (NextIndex(place, outer));
  const Tensor joined = JoinVectors(values, dtype);
  const Dims dims = outer + inner;
  return {IntVector(indices).Reshaped({joined.size(), std::ssize(dims)}), joined, IntVector(dims)};
}

const Registration kOps([](Registry& r) {
  r.Host("SerializeSparse", SerializeSparse).Shape([](ShapeContext& op) {
    op.Output(0).shape = Dims{kParts};
  });
  r.Host("SerializeManySparse", SerializeManySparse).Shape([](ShapeContext& op) {
    op.Output(0).shape = Dims{kUnknownDim, kParts};
  });
  r.Host({"DeserializeSparse", "DeserializeManySparse"}, DeserializeSparse).Shape([](ShapeContext& op) {
    SetSparseShapes(op, kUnknownDim);
  });
});

}  // namespace
}  // namespace millrace::ops
