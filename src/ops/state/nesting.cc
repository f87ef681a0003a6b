#include "ops/state/nesting.h"

#include "ops/state/optional.h"
#include "ops/state/tensor_list.h"

namespace millrace::ops {
namespace {

// Each order of gradient of each nested loop adds one level, and a level takes about a kilobyte of stack.
constexpr int kDeepest = 100;
// Sixty levels that each hold the next one twice would never be done.
constexpr int kMostVisits = 1 << 22;

thread_local int depth = 0;
thread_local int visits = 0;

}  // namespace

NestingLevel::NestingLevel() {
  if (depth == 0) visits = 0;
  if (depth > kDeepest)
    Fail(Code::kResourceExhausted, "lists and optionals are nested more than {} deep", kDeepest);
  if (++visits > kMostVisits)
    Fail(Code::kResourceExhausted, "a list or an optional holds more than {} others", kMostVisits);
  ++depth;
}

NestingLevel::~NestingLevel() { --depth; }

Tensor MapNested(const Tensor& tensor, FunctionRef<Tensor(const Tensor&)> map) {
  if (!tensor) return tensor;
  if (tensor.dtype() != DType::kVariant) return map(tensor);
  const NestingLevel level;
  const auto map_each = [&](std::vector<Tensor>& items) {
    for (Tensor& item : items) item = MapNested(item, map);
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
