// The gradient of a TensorList is a list of the same length, in which an item that was never set is zeros.

#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

using F = const Forward&;

Term AnyShape(F f) { return Int(f.x(), -1); }
Term Length(F f) { return Op("TensorListLength", {f.x()}); }

Term FromTensor(F f) { return f.Like("TensorListStack", {f.dy(), TrailingShape(f.x())}); }
Term Stack(F f) { return Op("TensorListFromTensor", {f.dy(), AnyShape(f)}); }
Term Scatter(F f) { return f.Like("TensorListGather", {f.dy(), f.x(1), TrailingShape(f.x())}); }

Term Gather(F f) {
  return Op("TensorListFromTensor", {Op("UnsortedSegmentSum", {f.dy(), f.x(1), Length(f)}), AnyShape(f)});
}

Term GetItem(F f) {
  return Op("TensorListSetItem", {f.Like("TensorListReserve", {AnyShape(f), Length(f)}), f.x(1), f.dy()});
}

Term SetItem(F f, int input) {
  if (input == 2) return f.Like("TensorListGetItem", {f.dy(), f.x(1), Shape(f.x(2))});
  if (input == 1) return {};
  const Term cleared = Op("TensorListSetItem", {f.dy(), f.x(1), ZerosLike(f.x(2))});
  return f.flag("resize_if_index_out_of_bounds") ? Op("TensorListResize", {cleared, Length(f)}) : cleared;
}

Terms PushBack(F f) { return Siblings(f.Like("TensorListPopBack", {f.dy(), Shape(f.x(1))})); }
Term PopBack(F f) { return Op("TensorListPushBack", {f.dy(0), f.dy(1)}); }
Term Resize(F f) { return Op("TensorListResize", {f.dy(), Length(f)}); }

}  // namespace

void AddListRules(Rules& r) {
  r.Add("TensorListFromTensor", FromTensor);
  r.Add("TensorListStack", Stack);
  r.Add({"TensorListScatter", "TensorListScatterV2"}, Scatter);
  r.Add("TensorListGather", Gather);
  r.Add("TensorListGetItem", GetItem);
  r.Add("TensorListSetItem", SetItem);
  r.Add("TensorListPushBack", PushBack);
  r.Add("TensorListPopBack", PopBack);
  r.Add("TensorListResize", Resize);
}

}  // namespace millrace::gradients
