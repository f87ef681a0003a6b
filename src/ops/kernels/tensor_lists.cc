// While its length is known and its items have one shape, a list is traced as one array, and a loop over it
// compiles whole. Anything else falls to the host kernels, which also report what is wrong.

#include <algorithm>

#include "ops/host_context.h"
#include "ops/lowerings/indices.h"
#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/state/tensor_list.h"

namespace millrace::ops {
namespace {

void Provided(bool holds) {
  if (!holds) throw NotLowerable();
}

DenseList DenseInput(OpContext& op) {
  const auto* list = std::get_if<DenseList>(&op.InputExpression(0));
  Provided(list != nullptr && list->dtype == op.attr_or("element_dtype", list->dtype).Type());
  return *list;
}

// The array behind a list, with items of a shape that `hint` allows.
Value ItemsOf(OpContext& op, const DenseList& list, const PartialShape& hint) {
  const PartialShape shape = MergeItemShapes(list.element_shape, hint);
  if (list.items) {
    Provided(AreCompatible(shape, list.items.partial_dims().from(1)));
    return list.items;
  }
  Provided(shape && IsFullyKnown(*shape));
  return op.builder().Zeros(list.dtype, Dims{list.size} + *shape);
}

PartialShape KnownElementShape(OpContext& op) { return ElementShapeOf(op.Known("element_shape")); }

// Where the item at the input `index` starts.
Values StartOfItem(OpContext& op, Value items) {
  const Value index = op.Input("index");
  Provided(index.rank() == 0 && items.dim(0) > 0);
  CheckIndices(index, items.dim(0), "index");
  Values starts(items.rank(), op.builder().Zeros(DType::kI32, {}));
  starts[0] = index;
  return starts;
}

void Reserve(OpContext& op) {
  const DType dtype = op.attr("element_dtype").Type();
  const int64_t size = op.KnownInt("num_elements");
  Provided(size >= 0 && kMovable.Has(dtype));
  op.SetOutput(0, DenseList{dtype, KnownElementShape(op), size});
}

void FromTensor(OpContext& op) {
  const Value tensor = op.Input("tensor");
  const PartialShape shape = KnownElementShape(op);
  Provided(tensor.rank() >= 1 && AreCompatible(shape, tensor.partial_dims().from(1)));
  op.SetOutput(0, DenseList{tensor.dtype(), shape, tensor.dim(0), tensor});
}

Value GetItem(OpContext& op) {
  const DenseList list = DenseInput(op);
  const Value items = list.items ? list.items : ItemsOf(op, list, KnownElementShape(op));
  return Squeeze(DynamicSlice(items, StartOfItem(op, items), Dims{1} + items.dims().from(1)), 0);
}

void SetItem(OpContext& op) {
  DenseList list = DenseInput(op);
  const Value item = op.Input("item");
  Provided(!op.attr("resize_if_index_out_of_bounds").Bool() &&
           AreCompatible(list.element_shape, item.dims()));
  const Value items = ItemsOf(op, list, item.dims());
  list.items = DynamicUpdateSlice(items, ExpandDims(item, 0), StartOfItem(op, items));
  op.SetOutput(0, std::move(list));
}

Value StackItems(OpContext& op) {
  const DenseList list = DenseInput(op);
  Provided(op.attr("num_elements").Int() == -1 || op.attr("num_elements").Int() == list.size);
  return ItemsOf(op, list, KnownElementShape(op));
}

Value GatherItems(OpContext& op) {
  const DenseList list = DenseInput(op);
  const Value indices = op.Input("indices", 1);
  CheckIndices(indices, list.size);
  return Gather(ItemsOf(op, list, KnownElementShape(op)), indices);
}

Value Length(OpContext& op) { return op.builder().Full(DType::kI32, {}, DenseInput(op).size); }

using ListPtr = std::shared_ptr<TensorList>;

Tensor Wrap(ListPtr list) { return Tensor::Holding(DType::kVariant, std::move(list)); }

ListPtr ListInput(HostContext& op) {
  ListPtr list = ObjectOf<TensorList>(op.Input(0));
  list->RequireDType(op.attr_or("element_dtype", list->dtype).Type());
  return list;
}

// The input list itself if nothing else can see it, which keeps filling a list linear in its length.
ListPtr ListToChange(HostContext& op) {
  ListPtr list = ListInput(op);
  const bool is_last_handle = op.TakeInput(0).is_unique();
  return is_last_handle && list.use_count() == 1 ? list : std::make_shared<TensorList>(*list);
}

PartialShape ElementShape(HostContext& op) { return ElementShapeOf(op.Input("element_shape")); }

int64_t IntInput(HostContext& op, const char* name) { return op.Input(name).item<int32_t>(); }

ListPtr NewList(HostContext& op, int64_t size) {
  auto list = std::make_shared<TensorList>();
  list->dtype = op.attr("element_dtype").Type();
  list->element_shape = ElementShape(op);
  list->Resize(size);
  return list;
}

Tensor EmptyOnHost(HostContext& op) {
  ListPtr list = NewList(op, 0);
  list->max_size = IntInput(op, "max_num_elements");
  return Wrap(std::move(list));
}

Tensor ScatterRows(ListPtr list, const Tensor& tensor, const Dims& indices) {
  Require(tensor.rank() >= 1 && tensor.dim(0) == std::ssize(indices),
          "{} indices do not match a tensor of shape {}", indices.size(), tensor.dims());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] >= std::ssize(list->items)) list->Resize(indices[i] + 1);
    list->Set(indices[i], tensor.Row(i));
  }
  return Wrap(std::move(list));
}

Tensor FromTensorOnHost(HostContext& op) {
  const Tensor& tensor = op.Input("tensor");
  Require(tensor.rank() >= 1, "tensor must have rank 1 or more, got a scalar");
  ListPtr list = NewList(op, tensor.dim(0));
  return ScatterRows(list, tensor, list->AllIndices());
}

Tensor ScatterOnHost(HostContext& op) {
  const int64_t size = op.has_input("num_elements") ? IntInput(op, "num_elements") : -1;
  ListPtr list = NewList(op, size == -1 ? 0 : size);
  const Dims indices = op.Input("indices", 1).ToInts();
  for (const int64_t index : indices) {
    Require(size == -1 || index < size, "index {} is not in a list of {} items", index, size);
  }
  return ScatterRows(std::move(list), op.Input("tensor"), indices);
}

Tensor ScatterIntoOnHost(HostContext& op) {
  return ScatterRows(ListToChange(op), op.Input("tensor"), op.Input("indices", 1).ToInts());
}

Tensor SplitOnHost(HostContext& op) {
  ListPtr list = NewList(op, 0);
  list->items = SplitRows(op.Input("tensor"), op.Input("lengths", 1).ToInts());
  for (const Tensor& item : list->items) MergeItemShapes(list->element_shape, item.dims());
  return Wrap(std::move(list));
}

Tensor SetItemOnHost(HostContext& op) {
  ListPtr list = ListToChange(op);
  const int64_t index = IntInput(op, "index");
  if (op.attr("resize_if_index_out_of_bounds").Bool() && index >= std::ssize(list->items))
    list->Resize(index + 1);
  list->Set(index, op.Input("item"));
  return Wrap(std::move(list));
}

Tensor PushBackOnHost(HostContext& op) {
  ListPtr list = ListToChange(op);
  const int64_t index = std::ssize(list->items);
  list->Resize(index + 1);
  list->Set(index, op.Input("tensor"));
  return Wrap(std::move(list));
}

std::vector<Tensor> PopBackOnHost(HostContext& op) {
  ListPtr list = ListToChange(op);
  Require(!list->items.empty(), "cannot pop from an empty list");
  Tensor last = list->Get(std::ssize(list->items) - 1, ElementShape(op));
  list->items.pop_back();
  return {Wrap(std::move(list)), std::move(last)};
}

Tensor ResizeOnHost(HostContext& op) {
  ListPtr list = ListToChange(op);
  list->Resize(IntInput(op, "size"));
  return Wrap(std::move(list));
}

Tensor StackOnHost(HostContext& op) {
  const ListPtr list = ListInput(op);
  const int64_t wanted = op.attr("num_elements").Int();
  Require(wanted == -1 || wanted == std::ssize(list->items), "the list has {} items, not {}",
          list->items.size(), wanted);
  return list->Stack(list->AllIndices(), ElementShape(op));
}

std::vector<Tensor> ConcatOnHost(HostContext& op) {
  if (!op.has_input("leading_dims")) return ListInput(op)->Concat(op.attr("element_shape").Shape());
  // The leading sizes give a shape to the items that were never set.
  TensorList list = *ListInput(op);
  const PartialShape hint = ElementShape(op);
  PartialShape shape = MergeItemShapes(list.element_shape, hint);
  const Dims leading = op.Input("leading_dims").ToInts();
  if (list.items.size() < leading.size()) list.Resize(std::ssize(leading));
  for (const Tensor& item : list.items) {
    if (item) shape = item.dims();
  }
  for (size_t i = 0; shape && !shape->empty() && i < leading.size(); ++i) {
    if (!list.items[i]) list.items[i] = Tensor::Zeros(list.dtype, Dims{leading[i]} + shape->from(1));
  }
  return list.Concat(hint);
}

Tensor ElementShapeOnHost(HostContext& op) {
  const PartialShape shape = ListInput(op)->element_shape;
  return Tensor::FromInts(op.output_dtype(), shape ? Dims{std::ssize(*shape)} : Dims(),
                          shape.value_or(Dims{-1}));
}

void ListShape(ShapeContext& op) {
  InferredValue& list = op.Output(0);
  list.shape = Dims();
  if (op.has_input("input_handle")) {
    list.handle_dtype = op.Input(0).handle_dtype;
    list.handle_shape = op.Input(0).handle_shape;
  } else if (const Tensor& shape = op.Input("element_shape").constant) {
    list.handle_dtype = op.attr("element_dtype").Type();
    list.handle_shape = ElementShapeOf(shape);
  }
}

PartialShape InferredItemShape(ShapeContext& op) {
  const Tensor& hint = op.Input("element_shape").constant;
  return MergeItemShapes(op.Input(0).handle_shape, hint ? ElementShapeOf(hint) : std::nullopt);
}

void ItemShape(ShapeContext& op) { op.Output(0).shape = InferredItemShape(op); }

void StackedShape(ShapeContext& op) {
  if (const PartialShape item = InferredItemShape(op)) {
    op.Output(0).shape = Dims{std::max(op.attr_or("num_elements", -1).Int(), kUnknownDim)} + *item;
  }
}

const Registration kOps([](Registry& r) {
  r.Lower("TensorListReserve", Reserve)
      .OrOnHost([](HostContext& op) { return Wrap(NewList(op, IntInput(op, "num_elements"))); })
      .Shape(ListShape)
      .HostMemory({"element_shape", "num_elements"});
  r.Lower("TensorListFromTensor", FromTensor)
      .OrOnHost(FromTensorOnHost)
      .Shape(ListShape)
      .HostMemory({"element_shape"});
  r.Lower("TensorListGetItem", GetItem)
      .OrOnHost([](HostContext& op) { return ListInput(op)->Get(IntInput(op, "index"), ElementShape(op)); })
      .Shape(ItemShape)
      .HostMemory({"element_shape"});
  r.Lower("TensorListSetItem", SetItem).OrOnHost(SetItemOnHost).Shape(ListShape);
  r.Lower("TensorListStack", StackItems)
      .OrOnHost(StackOnHost)
      .Shape(StackedShape)
      .HostMemory({"element_shape"});
  r.Lower("TensorListGather", GatherItems)
      .OrOnHost([](HostContext& op) {
        return ListInput(op)->Stack(op.Input("indices").ToInts(), ElementShape(op));
      })
      .Shape(StackedShape)
      .HostMemory({"element_shape"});
  r.Lower("TensorListLength", Length)
      .OrOnHost(
          [](HostContext& op) { return Tensor::Scalar(static_cast<int32_t>(ListInput(op)->items.size())); })
      .Shape(ScalarShape);
  r.Host("EmptyTensorList", EmptyOnHost).Shape(ListShape);
  r.Host("TensorListPushBack", PushBackOnHost).Shape(ListShape);
  r.Host("TensorListPopBack", PopBackOnHost).Shape(ListShape);
  r.Host("TensorListResize", ResizeOnHost).Shape(ListShape);
  r.Host({"TensorListScatter", "TensorListScatterV2"}, ScatterOnHost).Shape(ListShape);
  r.Host("TensorListScatterIntoExistingList", ScatterIntoOnHost).Shape(ListShape);
  r.Host("TensorListSplit", SplitOnHost).Shape(ListShape);
  r.Host({"TensorListConcat", "TensorListConcatV2"}, ConcatOnHost);
  r.Host("TensorListElementShape", ElementShapeOnHost);
});

}  // namespace
}  // namespace millrace::ops
