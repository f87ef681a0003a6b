#include "ops/state/nesting.h"

#include "ops/state/optional.h"
#include "ops/state/tensor_list.h"

namespace millrace::ops {

void RequireShallowNesting(int depth) {
  // Each order of gradient of each nested loop adds one level, and a level takes about a kilobyte of stack.
  constexpr int kDeepest = 100;
  if (depth > kDeepest) {
    Fail(Code::kResourceExhausted, "lists and optionals are nested more than {} deep", kDeepest);
  }
}

Tensor MapNested(const Tensor& tensor, FunctionRef<Tensor(const Tensor&)> map, int depth) {
  if (!tensor) return tensor;
  if (tensor.dtype() != DType::kVariant) return map(tensor);
  RequireShallowNesting(depth);
  const auto map_each = [&](std::vector<Tensor>& items) {
    for (Tensor& item : items) item = MapNested(item, map, depth + 1);
  };
  const Tensor mapped = tensor.Clone();
  for (ObjectPtr& object : mapped.values<ObjectPtr>()) {
    if (const auto* list = dynamic_cast<const TensorList*>(object.get())) {
      const auto copy = std::make_shared<TensorList>(*list);
      map_each(copy->items);
      object = copy;
    } else if (const auto* optional = dynamic_cast<const OptionalValue*>(object.get())) {
      const auto copy = std::make_shared<OptionalValue>(*optional);
      if (copy->components) map_each(*copy->components);
      object = copy;
    } else {
      object = map(Tensor::Holding(DType::kVariant, object)).item<ObjectPtr>();
    }
  }
  return mapped;
}

}  // namespace millrace::ops
