#include <algorithm>

#include "base/convert.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {
namespace {

using ir::Instruction;

// The block of `array` that begins at the instruction's last operands, clamped to fit.
View DynamicWindow(Scope& scope, const Instruction& x, const View& array, const Dims& sizes) {
  struct Start {
    Address address;
    bool is_wide;
    int64_t most;
    int64_t byte_stride;
  };
  SmallVector<Start, 2> starts;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t most = array.dims()[axis] - sizes[axis];
    if (most == 0) continue;
    const View start = scope.Operand(x, x.operands.size() - sizes.size() + axis);
    scope.plan.Uses(start);
    starts.push_back({start.address(), start.dtype == DType::kI64, most,
                      array.layout.strides[axis] * array.element_size()});
  }
  const BufferId window = scope.plan.memory().WindowOn(array.base.buffer);
  scope.plan.Emit([starts, window, origin = array.address()](Frame& frame) {
    Address address = origin;
    for (const Start& start : starts) {
      const int64_t index =
          start.is_wide ? *frame.At<int64_t>(start.address) : *frame.At<int32_t>(start.address);
      address.offset += std::clamp<int64_t>(index, 0, start.most) * start.byte_stride;
    }
    frame.bases[window] = reinterpret_cast<intptr_t>(frame[address]);
  });
  return {array.dtype, {window}, {sizes, array.layout.strides}};
}

View SliceOf(const View& view, int axis, int64_t start, int64_t count, int64_t step = 1) {
  return view.With(view.layout.Sliced(axis, start, count, step));
}

}  // namespace

void LowerIota(Scope& scope, const Instruction& x) {
  const View out = scope.plan.Allocate(x.type.dtype, {x.type.dims[x.axis()]});
  scope.Bind(x, out);
  using Count = void (*)(std::byte*, int64_t, int64_t);
  const Count count = DispatchPlain(out.dtype, []<typename T>() -> Count {
    return [](std::byte* to, int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) reinterpret_cast<T*>(to)[i] = ConvertElement<T>(i);
    };
  });
  scope.plan.Emit(
      [count, to = out.address(), size = out.size()](Frame& frame) {
        ForPieces(frame.workers, size, 1,
                  [&](int64_t first, int64_t last, int) { count(frame[to], first, last); });
      },
      {&out});
}

void LowerPad(Scope& scope, const Instruction& x) {
  View from = scope.Operand(x, 0);
  const View fill = scope.Operand(x, 1);
  const View out = scope.Output(x);
  View inside = out;
  std::vector<View> borders;
  bool fills_all = from.size() == 0;
  for (int axis = 0; axis < x.type.rank() && from.size() > 0; ++axis) {
    const ir::WindowDim& w = x.attributes.window[axis];
    const int64_t size = x.type.dims[axis];
    // Negative padding crops these elements away.
    const int64_t skipped = w.pad_low < 0 ? CeilDiv(-w.pad_low, w.base_dilation) : 0;
    const int64_t start = w.pad_low + skipped * w.base_dilation;
    const int64_t count =
        std::max<int64_t>(0, std::min(from.dims()[axis] - skipped, CeilDiv(size - start, w.base_dilation)));
    fills_all |= count == 0 || (count > 1 && w.base_dilation > 1);
    if (!fills_all) {
      borders.push_back(SliceOf(inside, axis, 0, start));
      borders.push_back(SliceOf(inside, axis, start + count, size - start - count));
    }
    from = SliceOf(from, axis, count > 0 ? skipped : 0, count);
    inside = SliceOf(inside, axis, count > 0 ? start : 0, count, w.base_dilation);
  }
  // One call on a small array is quicker than a call for each border.
  constexpr int64_t kSmallBytes = 2048;
  if (fills_all || out.byte_size() <= kSmallBytes) borders = {out};
  for (const View& border : borders) scope.plan.Fill(border, fill);
  if (from.size() > 0) scope.plan.Copy(inside, from);
}

void LowerConcatenate(Scope& scope, const Instruction& x) {
  const View out = scope.Output(x);
  int64_t start = 0;
  for (const Instruction* operand : x.operands) {
    const View part = scope[operand];
    const View place = SliceOf(out, x.axis(), start, part.dims()[x.axis()]);
    start += part.dims()[x.axis()];
    if (place.layout.is_dense() && scope.plan.memory().IsMovable(part)) {
      scope.plan.memory().Place(part.base.buffer, place.address());
    } else {
      scope.plan.Copy(place, part);
    }
  }
}

void LowerDynamicSlice(Scope& scope, const Instruction& x) {
  scope.Bind(x, DynamicWindow(scope, x, scope.Operand(x, 0), x.type.dims));
}

void LowerDynamicUpdateSlice(Scope& scope, const Instruction& x) {
  const View array = scope.Operand(x, 0);
  const View update = scope.plan.Apart(scope.Operand(x, 1), array);
  const View out = scope.plan.Clone(array);
  scope.Bind(x, out);
  if (update.size() > 0) scope.plan.Copy(DynamicWindow(scope, x, out, update.dims()), update);
}

}  // namespace millrace::cpu
