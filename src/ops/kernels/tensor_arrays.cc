// TF1's containers, which change in place: TensorArray and Stack. A handle holds its container, so that lives
// exactly as long as a run can reach it. The flow scalar only orders the ops.

#include <algorithm>
#include <map>

#include "ops/host_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/state/sum.h"
#include "ops/state/tensor_list.h"

namespace millrace::ops {
namespace {

struct TensorArray : Object {
  static constexpr std::string_view kKind = "tensor array";

  void RequireReadable(int64_t index) {
    if (index < 0 || index >= std::ssize(list.items)) return;
    was_read.resize(list.items.size());
    Require(!was_read[index] || !clears_after_read,
            "item {} was cleared by an earlier read; set clear_after_read to false to read it twice", index);
    was_read[index] = true;
  }

  // Gradient arrays need the shapes of what was read, so the items stay even where they count as cleared.
  void Write(int64_t index, const Tensor& value) {
    if (grows && index >= std::ssize(list.items)) list.Resize(index + 1);
    const bool is_taken = index >= 0 && index < std::ssize(list.items) && list.items[index];
    Require(!is_taken || accumulates, "item {} has already been written", index);
    list.Set(index, is_taken ? SumOnHost(list.items[index], value) : value);
    if (has_one_shape) list.element_shape = value.dims();
  }

  std::mutex mutex;
  TensorList list;
  std::vector<bool> was_read;
  bool grows = false;
  bool clears_after_read = false;
  bool has_one_shape = false;
  bool accumulates = false;
  // Their handles, by source.
  std::map<std::string, Tensor> gradients;
};

// The array of the first input, locked.
class ArrayInput {
 public:
  explicit ArrayInput(const HostContext& op)
      : array_(ObjectOf<TensorArray>(op.Input(0))), lock_(array_->mutex) {
    array_->list.RequireDType(op.attr_or("dtype", array_->list.dtype).Type());
  }
  TensorArray* operator->() const { return array_.get(); }

 private:
  std::shared_ptr<TensorArray> array_;
  std::lock_guard<std::mutex> lock_;
};

int64_t IntInput(HostContext& op, const char* name) { return op.Input(name, 0).item<int32_t>(); }

std::vector<Tensor> WithFlow(const Tensor& handle) { return {handle, Tensor::Scalar(0.0F)}; }

std::vector<Tensor> NewArray(HostContext& op) {
  auto array = std::make_shared<TensorArray>();
  array->list.dtype = op.attr("dtype").Type();
  array->list.element_shape = op.attr("element_shape").Shape();
  array->list.Resize(IntInput(op, "size"));
  array->grows = op.attr("dynamic_size").Bool();
  array->clears_after_read = op.attr("clear_after_read").Bool();
  array->has_one_shape = op.attr_or("identical_element_shapes", false).Bool();
  return WithFlow(Tensor::Holding(DType::kResource, std::move(array)));
}

std::vector<Tensor> Gradient(HostContext& op) {
  const ArrayInput forward(op);
  Tensor& gradient = forward->gradients[op.attr("source").String()];
  if (!gradient) {
    const Dims prefix = op.has_input("shape_to_prepend") ? op.Input("shape_to_prepend").ToInts() : Dims();
    auto made = std::make_shared<TensorArray>();
    made->accumulates = true;
    made->list.dtype = forward->list.dtype;
    if (forward->list.element_shape) made->list.element_shape = prefix + *forward->list.element_shape;
    for (const Tensor& item : forward->list.items) {
      made->list.items.push_back(item ? Tensor::Zeros(item.dtype(), prefix + item.dims()) : item);
    }
    forward->grows = false;
    gradient = Tensor::Holding(DType::kResource, std::move(made));
  }
  return WithFlow(gradient);
}

Tensor Read(HostContext& op) {
  const ArrayInput array(op);
  const int64_t index = IntInput(op, "index");
  array->RequireReadable(index);
  return array->list.Get(index, std::nullopt);
}

Tensor Write(HostContext& op) {
  ArrayInput(op)->Write(IntInput(op, "index"), op.Input("value"));
  return op.Input("flow_in");
}

Tensor Gather(HostContext& op) {
  const ArrayInput array(op);
  const Dims indices = op.has_input("indices") ? op.Input("indices", 1).ToInts() : array->list.AllIndices();
  for (const int64_t index : indices) array->RequireReadable(index);
  return array->list.Stack(indices, op.attr("element_shape").Shape());
}

Tensor Scatter(HostContext& op) {
  const ArrayInput array(op);
  const Tensor& value = op.Input("value");
  Require(value.rank() >= 1, "value must have rank 1 or more, got a scalar");
  const Dims indices = op.has_input("indices") ? op.Input("indices", 1).ToInts() : AxisRange(0, value.dim(0));
  Require(value.dim(0) == std::ssize(indices), "{} indices do not match a value of shape {}", indices.size(),
          value.dims());
  for (int64_t i = 0; i < value.dim(0); ++i) array->Write(indices[i], value.Row(i));
  return op.Input("flow_in");
}

std::vector<Tensor> Concat(HostContext& op) {
  const ArrayInput array(op);
  for (const int64_t index : array->list.AllIndices()) array->RequireReadable(index);
  const PartialShape& rest = op.attr("element_shape_except0").Shape();
  return array->list.Concat(rest ? PartialShape(Dims{kUnknownDim} + *rest) : std::nullopt);
}

Tensor Split(HostContext& op) {
  const ArrayInput array(op);
  const std::vector<Tensor> parts = SplitRows(op.Input("value"), op.Input("lengths", 1).ToInts());
  Require(array->grows || parts.size() == array->list.items.size(),
          "{} lengths do not match an array of size {}", parts.size(), array->list.items.size());
  for (int64_t i = 0; i < std::ssize(parts); ++i) array->Write(i, parts[i]);
  return op.Input("flow_in");
}

Tensor Size(HostContext& op) {
  return Tensor::Scalar(static_cast<int32_t>(ArrayInput(op)->list.items.size()));
}

void Close(HostContext& op) { ArrayInput(op)->list.items.clear(); }

// A stack is an array that grows, up to its maximum size.
Tensor NewStack(HostContext& op) {
  auto stack = std::make_shared<TensorArray>();
  stack->list.dtype = op.attr("elem_type").Type();
  stack->list.max_size = op.num_inputs() > 0 ? IntInput(op, "max_size") : -1;
  stack->grows = true;
  return Tensor::Holding(DType::kResource, std::move(stack));
}

Tensor Push(HostContext& op) {
  const ArrayInput stack(op);
  stack->Write(std::ssize(stack->list.items), op.Input("elem"));
  return op.Input("elem");
}

Tensor Pop(HostContext& op) {
  const ArrayInput stack(op);
  stack->list.RequireDType(op.attr("elem_type").Type());
  Require(!stack->list.items.empty(), "cannot pop from an empty stack");
  Tensor top = std::move(stack->list.items.back());
  stack->list.items.pop_back();
  return top;
}

void HandleShape(ShapeContext& op) {
  op.Output(0).shape = Dims{2};
  if (op.num_outputs() > 1) op.Output(1).shape = Dims();
}

const Registration kOps([](Registry& r) {
  r.Host({"TensorArray", "TensorArrayV2", "TensorArrayV3"}, NewArray).Shape(HandleShape);
  r.Host({"TensorArrayGrad", "TensorArrayGradV2", "TensorArrayGradV3", "TensorArrayGradWithShape"}, Gradient)
      .Shape(HandleShape);
  r.Host({"TensorArrayRead", "TensorArrayReadV2", "TensorArrayReadV3"}, Read);
  r.Host({"TensorArrayWrite", "TensorArrayWriteV2", "TensorArrayWriteV3"}, Write).Shape(ScalarShape);
  r.Host({"TensorArrayPack", "TensorArrayGather", "TensorArrayGatherV2", "TensorArrayGatherV3"}, Gather);
  r.Host({"TensorArrayUnpack", "TensorArrayScatter", "TensorArrayScatterV2", "TensorArrayScatterV3"}, Scatter)
      .Shape(ScalarShape);
  r.Host({"TensorArrayConcat", "TensorArrayConcatV2", "TensorArrayConcatV3"}, Concat);
  r.Host({"TensorArraySplit", "TensorArraySplitV2", "TensorArraySplitV3"}, Split).Shape(ScalarShape);
  r.Host({"TensorArraySize", "TensorArraySizeV2", "TensorArraySizeV3"}, Size).Shape(ScalarShape);
  r.Host({"TensorArrayClose", "TensorArrayCloseV2", "TensorArrayCloseV3", "StackClose", "StackCloseV2"},
         Close);
  r.Host({"Stack", "StackV2"}, NewStack).Shape(HandleShape);
  r.Host({"StackPush", "StackPushV2"}, Push);
  r.Host({"StackPop", "StackPopV2"}, Pop);
});

}  // namespace
}  // namespace millrace::ops
