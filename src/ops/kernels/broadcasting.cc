#include "ops/kernels/broadcasting.h"

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/registry.h"

namespace millrace::ops {

Tensor Stretched(const Tensor& source, const Dims& dims) {
  if (source.dims() == dims) return source;
  Tensor stretched(source.dtype(), dims);
  Dims index(dims.size());
  for (int64_t position = 0; position < stretched.size(); ++position, NextIndex(index, dims)) {
    stretched.CopyFrom(position, source, BroadcastPosition(index, source.dims()), 1);
  }
  return stretched;
}

void BroadcastShape(ShapeContext& op) {
  Dims dims;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.Input(i).shape) return;
    dims = BroadcastDims(dims, *op.Input(i).shape);
  }
  op.Output(0).shape = dims;
}

namespace {

Tensor AddStrings(HostContext& op) {
  Tensor joined(DType::kString, BroadcastDims(op.Input("x").dims(), op.Input("y").dims()));
  const Tensor heads = Stretched(op.Input("x"), joined.dims());
  const Tensor tails = Stretched(op.Input("y"), joined.dims());
  std::string text;
  for (int64_t i = 0; i < joined.size(); ++i) {
    joined.data<TString>()[i] =
        text.assign(heads.data<TString>()[i].view()).append(tails.data<TString>()[i].view());
  }
  return joined;
}

const Registration kOps([](Registry& r) {
  r.Host("Add", AddStrings).Where("T", kStrings).Shape(BroadcastShape);
});

}  // namespace
}  // namespace millrace::ops
