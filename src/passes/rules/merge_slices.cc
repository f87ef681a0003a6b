#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

// The elements that a slice takes.
struct Box {
  explicit Box(Value slice)
      : starts(slice->attributes.dimensions), counts(slice.dims()), strides(slice->attributes.strides) {
    // Such a stride means nothing, and may be large enough to overflow.
    for (size_t axis = 0; axis < counts.size(); ++axis) strides[axis] = counts[axis] == 1 ? 1 : strides[axis];
  }

  int64_t last(size_t axis) const { return starts[axis] + (counts[axis] - 1) * strides[axis]; }
  Value Of(Value x) const { return Slice(x, starts, counts, strides); }
  friend bool operator==(const Box&, const Box&) = default;

  Dims starts;
  Dims counts;
  Dims strides;
};

Value SliceOfSlice(Box box, Value inner) {
  const Box first(inner);
  for (int axis = 0; axis < inner.rank(); ++axis) {
    box.starts[axis] = first.starts[axis] + box.starts[axis] * first.strides[axis];
    box.strides[axis] *= first.strides[axis];
  }
  return box.Of(inner.operand(0));
}

Value SliceOfBroadcast(Box box, Value broadcast) {
  const Value source = broadcast.operand(0);
  const Dims& axes = broadcast->attributes.dimensions;
  Dims starts(source.rank());
  Dims counts = source.dims();
  for (const int64_t axis : LongAxes(source.dims())) {
    starts[axis] = box.starts[axes[axis]];
    counts[axis] = box.counts[axes[axis]];
  }
  return BroadcastInDim(Slice(source, starts, counts, Pick(box.strides, axes)), box.counts, axes);
}

// For a slice that takes none of the padding.
Value SliceOfPad(Box box, Value pad) {
  const Value source = pad.operand(0);
  for (int axis = 0; axis < pad.rank(); ++axis) {
    const ir::WindowDim& w = pad->attributes.window[axis];
    box.starts[axis] -= w.pad_low;
    if (w.base_dilation != 1 || box.starts[axis] < 0 || box.last(axis) >= source.dims()[axis]) return {};
  }
  return box.Of(source);
}

// Leaves out the parts that the slice does not reach.
Value SliceOfConcatenation(Box box, Value whole, const Surroundings& around) {
  const int axis = whole->axis();
  const int64_t first = box.starts[axis];
  const int64_t last = box.last(axis);
  Values parts;
  int64_t end = 0;
  for (size_t i = 0; end <= last; ++i) {
    const int64_t extent = whole->operand_type(i).dims[axis];
    end += extent;
    if (end > first) {
      parts.push_back(whole.operand(i));
    } else {
      box.starts[axis] -= extent;
    }
  }
  const bool saves_work =
      parts.size() == 1 || (parts.size() < whole->operands.size() && around.HasOneUse(whole));
  return saves_work ? box.Of(Concat(parts, axis)) : Value();
}

Value MergeSlice(Value x, Value a, const Surroundings& around) {
  if (x.dims() == a.dims()) return a;
  if (x.size() == 0) return {};
  switch (a->opcode) {
    case Opcode::kSlice: return SliceOfSlice(Box(x), a);
    case Opcode::kBroadcast: return SliceOfBroadcast(Box(x), a);
    case Opcode::kPad: return SliceOfPad(Box(x), a);
    case Opcode::kConcatenate: return SliceOfConcatenation(Box(x), a, around);
    default: return {};
  }
}

Value MergePad(Value x, Value a) {
  const ir::Window& window = x->attributes.window;
  const auto only_crops = [](const ir::WindowDim& w) {
    return w.pad_low <= 0 && w.pad_high <= 0 && w.base_dilation == 1;
  };
  if (x.size() > 0 && std::all_of(window.begin(), window.end(), only_crops)) {
    Dims starts;
    for (const ir::WindowDim& w : window) starts.push_back(-w.pad_low);
    return Slice(a, starts, x.dims());
  }
  const std::optional<Margins> outer = MarginsOf(x);
  const std::optional<Margins> inner = MarginsOf(a);
  if (!outer || !inner || !Same(x.operand(1), a.operand(1))) return {};
  Margins both = *outer;
  for (int axis = 0; axis < x.rank(); ++axis) {
    both.low[axis] += inner->low[axis];
    both.high[axis] += inner->high[axis];
  }
  return Pad(a.operand(0), x.operand(1), both.low, both.high);
}

// One slice that stands for two neighbours, if there is one.
Value Rejoined(Value a, Value b, int axis) {
  if (!Is(a, Opcode::kSlice) || !Is(b, Opcode::kSlice) || !Same(a.operand(0), b.operand(0))) return {};
  Box box(a);
  Box next = box;
  next.starts[axis] += box.counts[axis];
  next.counts[axis] = b.dim(axis);
  if (box.strides[axis] != 1 || next != Box(b)) return {};
  box.counts[axis] += next.counts[axis];
  return box.Of(a.operand(0));
}

Value MergeConcatenation(Value x, const Surroundings& around) {
  Values parts;
  bool changed = x->operands.size() == 1;
  for (const Value part : OperandsOf(x)) {
    if (Is(part, Opcode::kConcatenate) && part->axis() == x->axis() && around.HasOneUse(part)) {
      for (const Value inner : OperandsOf(part)) parts.push_back(inner);
      changed = true;
    } else if (const Value joined = parts.empty() ? Value() : Rejoined(parts.back(), part, x->axis())) {
      parts.back() = joined;
      changed = true;
    } else {
      parts.push_back(part);
    }
  }
  return changed ? Concat(parts, x->axis()) : Value();
}

}  // namespace

Replacement MergeSlices(Value x, const Surroundings& around) {
  switch (x->opcode) {
    case Opcode::kSlice: return MergeSlice(x, x.operand(0), around);
    case Opcode::kPad: return MergePad(x, x.operand(0));
    case Opcode::kConcatenate: return MergeConcatenation(x, around);
    default: return {};
  }
}

}  // namespace millrace::passes
