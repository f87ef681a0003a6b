#include "gpu/kernels/kernels.h"

namespace millrace::gpu {
namespace {

// For each window, the position of its first maximum, or -1 if it covers nothing.
View SelectMaxima(Scope& scope, const Instruction& x) {
  const ir::Window& window = x.attributes.window;
  const Dims sizes = SizesOf(window);
  const View choices =
      scope.plan.Allocate(x.type.size() > INT32_MAX ? DType::kI64 : DType::kI32, x.operand_type(1).dims);
  Kernel kernel(scope);
  kernel.ForEachPosition(choices.size(), [&](const Index& place) {
    const std::string choice = kernel.Mutable(TypeName(choices.dtype), "-1");
    const std::string best = kernel.Mutable(TypeName(x.type.dtype), "0");
    if (!Contains(sizes, 0)) {
      kernel.For(ElementCount(sizes), 9, [&](const Index& tap) {
        const Guarded at = UnderWindow(kernel, window, x.type.dims, Coordinates(place, choices.dims()),
                                       Coordinates(tap, sizes));
        const std::string value = kernel.Element(x.operands[0], at.index);
        kernel.Line("if ({}) {} = {}, {} = {};",
                    Both(at.condition, fmt::format("({} < 0 || {} > {})", choice, value, best)), choice,
                    kernel.Text(at.index), best, value);
      });
    }
    kernel.Store(choices, place, choice);
  });
  kernel.Launch();
  return choices;
}

// How many places of the window may cover one element.
int64_t Overlap(const ir::WindowDim& w, int64_t places) {
  return std::min(places, std::max<int64_t>(w.size - 1, 0) * w.window_dilation / w.stride + 1);
}

// One of a run of places that includes all whose window covers the element at `index`.
Guarded PlaceNear(Writer& writer, const ir::WindowDim& w, int64_t places, const Index& index,
                  const Index& which) {
  const int64_t overlap = Overlap(w, places);
  if (overlap == places) return {which};
  const Index last = (index * w.base_dilation + w.pad_low) / w.stride;
  return writer.Within(last + which + (1 - overlap), places);
}

}  // namespace

Dims SizesOf(const ir::Window& window) {
  Dims sizes;
  for (const ir::WindowDim& w : window) sizes.push_back(w.size);
  return sizes;
}

void EmitReduceWindow(Scope& scope, const Group& group) {
  const Instruction& x = *group.anchor;
  const Dims sizes = SizesOf(x.attributes.window);
  const bool is_empty = Contains(sizes, 0);
  const auto term = [&](Kernel& kernel, const Index& position, const Index& tap) {
    if (is_empty) return Fold::Term{Zero(x.type.dtype), "", "false"};
    const Guarded at = UnderWindow(kernel, x.attributes.window, x.operand_type(0).dims,
                                   Coordinates(position, x.type.dims), Coordinates(tap, sizes));
    return Fold::Term{kernel.Element(x.operands[0], at.index), "", at.condition};
  };
  EmitFold(scope, group, {is_empty ? 1 : ElementCount(sizes), x.attributes.combiner, term});
}

// Each element collects from the windows that chose it, so nothing is added in a race.
void EmitSelectAndScatter(Scope& scope, const Instruction& x) {
  const ir::Window& window = x.attributes.window;
  const View choices = SelectMaxima(scope, x);
  Dims overlaps;
  for (size_t axis = 0; axis < window.size(); ++axis)
    overlaps.push_back(Overlap(window[axis], choices.dims()[axis]));
  const auto term = [&](Kernel& kernel, const Index& position, const Index& which) {
    const Indices at = Coordinates(position, x.type.dims);
    Indices place = Coordinates(which, overlaps);
    std::string condition;
    for (size_t axis = 0; axis < window.size(); ++axis) {
      const Guarded near = PlaceNear(kernel, window[axis], choices.dims()[axis], at[axis], place[axis]);
      place[axis] = near.index;
      condition = Both(condition, near.condition);
    }
    const Index from = Position(place, choices.dims());
    const std::string is_chosen =
        fmt::format("(I){} == {}", kernel.Load(choices, from), kernel.Text(position));
    return Fold::Term{kernel.Element(x.operands[1], from), "", Both(condition, is_chosen)};
  };
  EmitFold(scope, {.root = &x, .outputs = {&x}, .anchor = &x, .size = x.type.size()},
           {ElementCount(overlaps), ir::Combiner::kAdd, term});
}

}  // namespace millrace::gpu
