// Optionals, and the arithmetic that gradients do on variants.

#include "ops/host_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/state/optional.h"
#include "ops/state/sum.h"

namespace millrace::ops {
namespace {

Tensor HasValue(HostContext& op) {
  return Tensor::Scalar(ObjectOf<OptionalValue>(op.Input(0))->components.has_value());
}

std::vector<Tensor> GetValue(HostContext& op) {
  const auto optional = ObjectOf<OptionalValue>(op.Input(0));
  Require(optional->components.has_value(), "the optional has no value");
  const std::vector<Tensor>& components = *optional->components;
  const std::vector<DType>& dtypes = op.attr("output_types").Types();
  Require(components.size() == dtypes.size(), "the optional has {} components, not {}", components.size(),
          dtypes.size());
  for (size_t i = 0; i < dtypes.size(); ++i) {
    Require(components[i].dtype() == dtypes[i], "component {} is {}, not {}", i, components[i].dtype(),
            dtypes[i]);
  }
  return components;
}

Tensor AddVariants(HostContext& op) {
  Tensor sum;
  for (const Tensor& term : op.InputList("inputs")) sum = SumOnHost(sum, term);
  return sum;
}

const Registration kOps([](Registry& r) {
  r.Host("OptionalFromValue", [](HostContext& op) {
     return OptionalValue::Wrap(op.InputList("components"));
   }).Shape(ScalarShape);
  r.Host("OptionalNone", [](HostContext&) { return OptionalValue::Wrap(std::nullopt); })
      .Fixed()
      .Shape(ScalarShape);
  r.Host("OptionalHasValue", HasValue).Shape(ScalarShape);
  r.Host("OptionalGetValue", GetValue);
  r.Host("AddN", AddVariants).Where("T", {DType::kVariant}).Shape(ShapeOfFirstInput);
  r.Host("ZerosLike", [](HostContext& op) { return ZerosLikeOnHost(op.Input(0)); })
      .Where("T", {DType::kVariant})
      .Shape(ShapeOfFirstInput);
});

}  // namespace
}  // namespace millrace::ops
