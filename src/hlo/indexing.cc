#include "hlo/formulas.h"
#include "hlo/operations.h"
#include "hlo/scalar_function.h"
#include "passes/match.h"

namespace millrace::hlo {
namespace {

using ir::Combiner;

// The windows that an array of indices picks from an operand. The IR indexes along one axis, so a run of the
// operand's axes is joined into one, and a position along that is worked out for each row of each window.
class Windows {
 public:
  Windows(Dims dims, Dims sizes, Value indices, const IndexMap& map)
      : dims_(std::move(dims)), sizes_(std::move(sizes)), starts_(dims_.size()), builder_(indices.builder()) {
    const auto fits = [](int64_t size, int64_t dim) { return size >= 0 && size <= dim; };
    Require(std::equal(sizes_.begin(), sizes_.end(), dims_.begin(), dims_.end(), fits),
            "a window of shape {} does not fit in shape {}", sizes_, dims_);
    if (map.index_axis == indices.rank()) indices = ExpandDims(indices, -1);
    RequireAxes(map.start_axes + map.batch_axes, std::ssize(dims_));
    RequireAxes(map.index_batch_axes + Dims{map.index_axis}, indices.rank());
    const int index_axis = static_cast<int>(map.index_axis);
    Require(indices.dim(index_axis) == std::ssize(map.start_axes) &&
                Pick(indices.dims(), map.index_batch_axes) == Pick(dims_, map.batch_axes),
            "indices of shape {} do not match axes {} and batch axes {} of shape {}", indices.dims(),
            map.start_axes, map.batch_axes, dims_);
    indices = ToIndex(indices);
    dtype_ = ElementCount(dims_) > INT32_MAX ? DType::kI64 : indices.dtype();
    batch_ = Pick(indices.dims(), OtherAxes({index_axis}, indices.rank()));
    for (size_t i = 0; i < map.start_axes.size(); ++i)
      starts_[map.start_axes[i]] = Cast(Reshape(SliceAxis(indices, index_axis, i, 1), batch_), dtype_);
    for (size_t i = 0; i < map.batch_axes.size(); ++i) {
      const int axis = static_cast<int>(map.index_batch_axes[i]);
      starts_[map.batch_axes[i]] = builder_.Iota(dtype_, batch_, axis > index_axis ? axis - 1 : axis);
    }
  }

  // There is one window for each element of this shape.
  const Dims& batch() const { return batch_; }

  // The shortest run of axes [first, last) outside which the windows are whole.
  std::pair<int, int> PartialAxes() const {
    int first = 0;
    int last = static_cast<int>(dims_.size());
    while (last > 0 && Room(last - 1) == 0) --last;
    while (first < last && Room(first) == 0) ++first;
    return {first, last};
  }

  // In the shape batch + sizes[first, last), with each window moved to where it fits.
  Value Positions(int first, int last) const {
    const Dims sizes = sizes_.sub(first, last);
    const Dims strides = DenseStrides(dims_.sub(first, last));
    Value corners = builder_.Zeros(dtype_, batch_);
    Value offsets = builder_.Zeros(dtype_, sizes);
    for (int axis = first; axis < last; ++axis) {
      const int64_t stride = strides[axis - first];
      if (starts_[axis]) corners = corners + Clamp(starts_[axis], 0, Room(axis)) * stride;
      if (sizes_[axis] > 1) offsets = offsets + builder_.Iota(dtype_, sizes, axis - first) * stride;
    }
    return ForEachRow(corners, batch_ + sizes) + offsets;
  }

  // The positions, but -1 throughout each window that does not fit where it starts.
  Value PositionsOrNone(int last) const {
    Value fits = builder_.Full(DType::kBool, batch_, 1);
    for (int axis = 0; axis < std::ssize(dims_); ++axis) {
      if (starts_[axis]) fits = fits & (starts_[axis] >= 0) & (starts_[axis] <= Room(axis));
    }
    const Value positions = Positions(0, last);
    return Select(ForEachRow(fits, positions.dims()), positions, -1);
  }

 private:
  int64_t Room(int axis) const { return dims_[axis] - sizes_[axis]; }
  static Value ForEachRow(Value x, const Dims& dims) {
    return BroadcastInDim(x, dims, AxisRange(0, x.rank()));
  }

  Dims dims_;
  Dims sizes_;
  Dims batch_;
  // By axis of the operand; no value where every window starts at 0.
  Values starts_;
  DType dtype_ = DType::kI32;
  ir::Builder& builder_;
};

// The axes of the operand that the window's own axes run along.
Dims KeptAxes(const IndexMap& map, int rank) {
  RequireAxes(map.dropped_axes + map.batch_axes, rank);
  Dims kept = OtherAxes(map.dropped_axes + map.batch_axes, rank);
  Require(kept.size() == map.window_axes.size(), "the window has the axes {}, but must have {}",
          map.window_axes, kept.size());
  return kept;
}

// Right only if no row is named twice.
Values UpdateRows(Values tables, Value positions, const Values& updates, const Function& reducer) {
  Values rows;
  for (const Value table : tables) rows.push_back(ir::Gather(table, positions));
  rows = Combine(reducer, rows, updates);
  for (size_t i = 0; i < tables.size(); ++i)
    tables[i] = ir::Scatter(tables[i], positions, rows[i], Combiner::kReplace);
  return tables;
}

Values UpdateRowsInTurn(const Values& tables, Value positions, const Values& updates,
                        const Function& reducer) {
  Values fixed = updates;
  fixed.push_back(positions);
  const Value turns = positions.builder().Full(DType::kI64, {}, positions.size());
  return Repeat(turns, tables, fixed, [&](Value turn, const Values& before, const Values& inner) {
    Values own;
    for (const Value all : inner) own.push_back(ir::Gather(all, turn));
    return UpdateRows(before, own.back(), {own.begin(), own.end() - 1}, reducer);
  });
}

Values ScatterRows(const Values& tables, Value positions, const Values& updates, const Function& reducer,
                   bool has_unique_indices) {
  const std::string formula = FormulaOf(reducer);
  if (formula == "subtract(0,1)") return {ir::Scatter(tables[0], positions, -updates[0], Combiner::kAdd)};
  if (const auto combiner = formula == "1" ? Combiner::kReplace : CombinerOf(reducer)) {
    return {ir::Scatter(tables[0], positions, updates[0], *combiner)};
  }
  return (has_unique_indices ? UpdateRows(tables, positions, updates, reducer)
                             : UpdateRowsInTurn(tables, positions, updates, reducer));
}

}  // namespace

Value ToIndex(Value x) {
  Require(IsInteger(x.dtype()), "indices must be integers, got {}", x.dtype());
  if (x.dtype() == DType::kU64) x = Minimum(x, INT64_MAX);
  return Cast(x, ElementSize(x.dtype()) == 8 || x.dtype() == DType::kU32 ? DType::kI64 : DType::kI32);
}

Value Broadcast(Value x, const Dims& dims, const Dims& axes) {
  RequireAxes(axes, std::ssize(dims));
  Require(std::ssize(axes) == x.rank(), "shape {} cannot go to the axes {}", x.dims(), axes);
  const Dims order = passes::InverseOrder(passes::RanksOf(axes));
  return BroadcastInDim(Transpose(x, order), dims, Pick(axes, order));
}

Value Gather(Value x, Value indices, const IndexMap& map, const Dims& sizes) {
  const Dims kept = KeptAxes(map, x.rank());
  const Windows windows(x.dims(), sizes, indices, map);
  const auto [first, last] = windows.PartialAxes();
  const Value gathered = ir::Gather(Collapse(x, first, last), windows.Positions(first, last), first);

  // The batch lies after those of the window's axes that come before `first`.
  const int64_t rank = std::ssize(windows.batch()) + std::ssize(kept);
  RequireAxes(map.window_axes, rank);
  const size_t before = std::lower_bound(kept.begin(), kept.end(), first) - kept.begin();
  const auto around = [&](const Dims& window, const Dims& batch) {
    return window.sub(0, before) + batch + window.from(before);
  };
  return Transpose(Reshape(gathered, around(Pick(sizes, kept), windows.batch())),
                   passes::InverseOrder(around(map.window_axes, OtherAxes(map.window_axes, rank))));
}

Values Scatter(Values arrays, Value indices, Values updates, const IndexMap& map, const Function& reducer,
               bool has_unique_indices) {
  RequireReducer(reducer, arrays);
  RequireReducer(reducer, updates);
  const Dims dims = arrays[0].dims();
  const Dims update_dims = updates[0].dims();
  const Dims kept = KeptAxes(map, arrays[0].rank());
  RequireAxes(map.window_axes, std::ssize(update_dims));
  if (arrays[0].size() == 0) return arrays;
  Dims sizes(dims.size(), 1);
  for (size_t i = 0; i < kept.size(); ++i) sizes[kept[i]] = update_dims[map.window_axes[i]];
  const Windows windows(dims, sizes, indices, map);
  const Dims batch_axes = OtherAxes(map.window_axes, std::ssize(update_dims));
  Require(Pick(update_dims, batch_axes) == windows.batch(),
          "updates of shape {} do not match indices of shape {}", update_dims, indices.dims());

  const int last = windows.PartialAxes().second;
  const Value positions = Flatten(windows.PositionsOrNone(last));
  for (Value& array : arrays) array = Collapse(array, 0, last);
  for (Value& update : updates)
    update = Reshape(Transpose(update, batch_axes + map.window_axes), positions.dims() + dims.from(last));
  arrays = ScatterRows(arrays, positions, updates, reducer, has_unique_indices);
  for (Value& array : arrays) array = Reshape(array, dims);
  return arrays;
}

}  // namespace millrace::hlo
