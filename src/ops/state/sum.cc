#include "ops/state/sum.h"

#include <algorithm>

#include "ops/state/nesting.h"
#include "ops/state/optional.h"
#include "ops/state/resource.h"
#include "ops/state/tensor_list.h"

namespace millrace::ops {
namespace {

std::vector<Tensor> SumEach(std::vector<Tensor> a, const std::vector<Tensor>& b) {
  Require(a.size() == b.size(), "cannot add containers of {} and {} tensors", a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) a[i] = SumOnHost(a[i], b[i]);
  return a;
}

Tensor SumVariants(const Tensor& a, const Tensor& b) {
  const NestingLevel level;
  if (const auto* first = dynamic_cast<const OptionalValue*>(a.item<ObjectPtr>().get())) {
    const auto second = ObjectOf<OptionalValue>(b);
    if (!first->components || !second->components) return first->components ? a : b;
    return OptionalValue::Wrap(SumEach(*first->components, *second->components));
  }
  auto sum = std::make_shared<TensorList>(*ObjectOf<TensorList>(a));
  sum->items = SumEach(std::move(sum->items), ObjectOf<TensorList>(b)->items);
  return Tensor::Holding(DType::kVariant, std::move(sum));
}

}  // namespace

Tensor SumOnHost(const Tensor& a, const Tensor& b) {
  if (!a || !b) return a ? a : b;
  Require(a.dtype() == b.dtype() && a.dims() == b.dims(), "cannot add {}{} and {}{}", a.dtype(), a.dims(),
          b.dtype(), b.dims());
  if (a.dtype() == DType::kVariant) return SumVariants(a, b);
  const DType wide = IsInteger(a.dtype()) ? DType::kU64 : AccumulatorType(a.dtype());
  const Tensor left = a.ConvertedTo(wide);
  const Tensor right = b.ConvertedTo(wide);
  const Tensor sum(wide, a.dims());
  Dispatch<float, double, uint64_t, Complex64, Complex128>(wide, [&]<typename T>() {
    std::transform(left.data<T>(), left.data<T>() + a.size(), right.data<T>(), sum.data<T>(), std::plus<T>());
  });
  return sum.ConvertedTo(a.dtype());
}

Tensor ZerosLikeOnHost(const Tensor& tensor) {
  return MapNested(tensor, [](const Tensor& item) {
    Require(item.dtype() != DType::kVariant, "a variant has zeros only if it is a list or an optional");
    return Tensor::Zeros(item.dtype(), item.dims());
  });
}

}  // namespace millrace::ops
