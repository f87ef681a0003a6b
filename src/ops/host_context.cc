#include "ops/host_context.h"

#include <algorithm>

#include "ops/state/nesting.h"

namespace millrace::ops {

Tensor RunScope::Keep(Tensor tensor) const {
  if (tensor.dtype() == DType::kVariant && !feeds.empty()) {
    return MapNested(tensor, [&](const Tensor& item) { return IsObject(item.dtype()) ? item : Keep(item); });
  }
  const auto holds_it = [&](const Tensor* feed) { return feed->buffer().data() == tensor.buffer().data(); };
  if (tensor.buffer().is_adopted() || std::any_of(feeds.begin(), feeds.end(), holds_it))
    return tensor.Clone();
  return tensor;
}

const Tensor& HostContext::Input(InputName input, int rank) const {
  const Tensor& tensor = Input(input);
  RequireRank(input, tensor.dims(), rank);
  return tensor;
}

std::vector<Tensor> HostContext::InputList(std::string_view name) const {
  const ArgRange range = InputIndices(name);
  std::vector<Tensor> tensors;
  for (int index = range.first; index < range.last; ++index) tensors.push_back(Input(index));
  return tensors;
}

Tensor HostContext::TakeInput(InputName input) const {
  const Argument& argument = inputs_[InputIndex(input)];
  if (argument.expiring != nullptr) return std::exchange(*argument.expiring, Tensor());
  return *argument.tensor;
}

void HostContext::SetOutput(int index, Tensor output) const {
  Invariant(index >= 0 && index < num_outputs(), "a kernel sets only its own outputs");
  outputs_[index] = std::move(output);
}

}  // namespace millrace::ops
