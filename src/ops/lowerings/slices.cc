// Slice, and the StridedSlice family. A start that does not decide the result's shape stays a run-time value.

#include <bitset>

#include "ops/lowerings/indices.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// A vector of integers, such as `begin`. It is often stacked from constants and a loop counter, so each
// element is traced to its own source.
class IndexVector {
 public:
  IndexVector(const OpContext& op, InputName input) : op_(op), vector_(op.Input(input, 1)) {}

  int64_t size() const { return vector_.size(); }
  bool is_constant(int64_t i) const { return Source(i).first.is_constant(); }
  int64_t Known(int64_t i) const {
    const auto [source, position] = Source(i);
    if (source->literal) return source->literal.IntAt(position);
    return source.is_constant() ? op_.Known(source).IntAt(position) : op_.Known(vector_).IntAt(i);
  }
  Value At(int64_t i) const {
    const auto [source, position] = Source(i);
    return AsIndices(Reshape(SliceAxis(source, 0, position, 1), {}));
  }

 private:
  std::pair<Value, int64_t> Source(int64_t i) const {
    if (vector_->opcode != Opcode::kConcatenate) return {vector_, i};
    size_t part = 0;
    while (i >= vector_.operand(part).size()) i -= vector_.operand(part++).size();
    return {vector_.operand(part), i};
  }

  const OpContext& op_;
  Value vector_;
};

// A grid of elements within an array: counts[i] of them from starts[i] on, in positive steps.
struct Region {
  void AddAxis(int64_t start, int64_t count, int64_t step = 1) {
    starts.push_back(start);
    counts.push_back(count);
    steps.push_back(count > 1 ? step : 1);
    late_starts.emplace_back();
  }
  void AddAxis(Value start, int64_t count) {
    AddAxis(0, count);
    late_starts.back() = start;
    is_static = false;
  }

  // From the first element to the last.
  Dims Spans() const {
    Dims spans = counts;
    for (size_t i = 0; i < spans.size(); ++i) {
      if (counts[i] > 0) spans[i] = (counts[i] - 1) * steps[i] + 1;
    }
    return spans;
  }
  Dims Gaps() const {
    Dims gaps = steps;
    for (int64_t& gap : gaps) --gap;
    return gaps;
  }
  Values StartValues(Builder& builder) const {
    Values values = late_starts;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) values[i] = builder.Full(DType::kI64, {}, starts[i]);
    }
    return values;
  }

  Dims starts, counts, steps;
  // Where there is one, it is the start.
  Values late_starts;
  bool is_static = true;
  // The axes that are walked backwards.
  Dims reversed;
  // The shape that users see, with axes dropped and added.
  Dims dims;
};

Value Extract(Value x, const Region& region) {
  if (!region.is_static) x = DynamicSlice(x, region.StartValues(x.builder()), region.Spans());
  const Value grid = Slice(x, region.is_static ? region.starts : Dims(x.rank()), region.counts, region.steps);
  return Reshape(Reverse(grid, region.reversed), region.dims);
}

// Undoes Extract's reshape and reversal.
Value AsGrid(Value elements, const Region& region) {
  return Reverse(Reshape(elements, region.counts), region.reversed);
}

Value Overwrite(Value x, const Region& region, Value elements) {
  elements = BroadcastTo(elements, region.dims);
  if (elements.size() == 0) return x;
  const Values starts = region.StartValues(x.builder());
  const Dims none(x.rank());
  Value block = AsGrid(elements, region);
  if (region.Gaps() != none) {
    const Value on_grid = Pad(x.builder().Full(DType::kBool, region.counts, 1), 0, none, none, region.Gaps());
    block =
        Select(on_grid, Pad(block, 0, none, none, region.Gaps()), DynamicSlice(x, starts, region.Spans()));
  }
  return DynamicUpdateSlice(x, block, starts);
}

Value SliceOp(OpContext& op) {
  const Value x = op.Input("input");
  const IndexVector begin(op, "begin");
  const Dims sizes = op.Known(op.Input("size", 1)).ToInts();
  Require(begin.size() == x.rank() && std::ssize(sizes) == x.rank(),
          "begin and size must have one number for each axis of shape {}, got {} and {}", x.partial_dims(),
          begin.size(), sizes.size());
  Region region;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.partial_dim(axis);
    const int64_t size = sizes[axis];
    Require(size >= -1 && (size <= extent || extent == kUnknownDim), "size {} does not fit in shape {}",
            sizes, x.partial_dims());
    if (extent == kUnknownDim) {
      region.AddAxis(0, size);
    } else if (size == -1 || begin.is_constant(axis)) {
      const int64_t start = begin.Known(axis);
      const int64_t limit = extent - std::max<int64_t>(size, 0) + 1;
      Require(start >= 0 && start < limit, "begin[{}] = {} is not in [0, {})", axis, start, limit);
      region.AddAxis(start, size == -1 ? extent - start : size);
    } else {
      const Value start = begin.At(axis);
      CheckIndices(start, extent - size + 1, "begin[" + std::to_string(axis) + "]");
      region.AddAxis(start, size);
    }
  }
  region.dims = region.counts;
  return Extract(x, region);
}

// Reads the subscripts of a strided slice, as in Python's x[i, a:b:c, ..., None].
class Subscripts {
 public:
  explicit Subscripts(const OpContext& op)
      : begin_(op, "begin"),
        end_(op, "end"),
        strides_(op, "strides"),
        open_begins_(op.attr("begin_mask").Int()),
        open_ends_(op.attr("end_mask").Int()),
        ellipses_(op.attr("ellipsis_mask").Int()),
        new_axes_(op.attr("new_axis_mask").Int()),
        single_indices_(op.attr("shrink_axis_mask").Int()) {
    Require(begin_.size() == end_.size() && begin_.size() == strides_.size() && begin_.size() < 32,
            "begin, end and strides must have one size, below 32, got {}, {} and {}", begin_.size(),
            end_.size(), strides_.size());
    Require(ellipses_.count() <= 1, "a slice may have only one ellipsis");
  }

  Region In(const Dims& dims) const {
    int64_t indexed_axes = 0;
    for (int i = 0; i < begin_.size(); ++i) {
      if (!ellipses_[i] && !new_axes_[i]) ++indexed_axes;
    }
    Require(indexed_axes <= std::ssize(dims), "{} subscripts are too many for shape {}", indexed_axes, dims);
    Region region;
    const auto next_extent = [&] { return dims[region.counts.size()]; };
    const auto add_whole_axes = [&](size_t count) {
      for (; count > 0; --count) {
        region.dims.push_back(next_extent());
        region.AddAxis(0, next_extent());
      }
    };
    for (int i = 0; i < begin_.size(); ++i) {
      if (ellipses_[i]) {
        add_whole_axes(dims.size() - indexed_axes);
      } else if (new_axes_[i]) {
        region.dims.push_back(1);
      } else if (single_indices_[i]) {
        AddIndex(i, next_extent(), region);
      } else {
        AddRange(i, next_extent(), region);
        region.dims.push_back(region.counts.back());
      }
    }
    add_whole_axes(dims.size() - region.counts.size());
    return region;
  }

 private:
  void AddIndex(int i, int64_t extent, Region& region) const {
    constexpr const char* kMessage = "slice index {} of dimension {} out of bounds: its size is {}";
    const size_t axis = region.counts.size();
    Require(strides_.Known(i) > 0, "strides[{}] must be positive, since it belongs to a single index", i);
    if (extent == kUnknownDim) {
      region.AddAxis(0, 1);
    } else if (extent == 0 || begin_.is_constant(i)) {
      const int64_t index = begin_.Known(i);
      Require(index >= -extent && index < extent, kMessage, index, axis, extent);
      region.AddAxis(index < 0 ? index + extent : index, 1);
    } else {
      const Value index = WideIndices(begin_.At(i), extent);
      Check((index >= -extent) & (index < extent), Code::kInvalidArgument,
            fmt::format(kMessage, "{}", axis, extent), {index});
      region.AddAxis(Select(index < 0, index + extent, index), 1);
    }
  }

  void AddRange(int i, int64_t extent, Region& region) const {
    const int64_t stride = std::max(strides_.Known(i), -INT64_MAX);
    Require(stride != 0, "strides[{}] must be non-zero", i);
    if (extent == kUnknownDim) return region.AddAxis(0, kUnknownDim);
    const bool forwards = stride > 0;
    const int64_t from = forwards ? 0 : extent - 1;
    const int64_t to = forwards ? extent : -1;
    const auto clamped = [&](int64_t bound) {
      return std::clamp(bound < 0 ? bound + extent : bound, std::min(from, to), std::max(from, to));
    };
    const int64_t first = open_begins_[i] ? from : clamped(begin_.Known(i));
    const int64_t last = open_ends_[i] ? to : clamped(end_.Known(i));
    const int64_t count = CeilDiv(forwards ? last - first : first - last, std::abs(stride));
    if (count <= 0) return region.AddAxis(0, 0);
    if (!forwards) region.reversed.push_back(std::ssize(region.counts));
    region.AddAxis(forwards ? first : first + (count - 1) * stride, count, std::abs(stride));
  }

  IndexVector begin_, end_, strides_;
  // By subscript.
  std::bitset<32> open_begins_, open_ends_, ellipses_, new_axes_, single_indices_;
};

Value StridedSlice(OpContext& op) {
  const Value x = op.Input("input");
  return Extract(x, Subscripts(op).In(x.partial_dims()));
}

Value StridedSliceGrad(OpContext& op) {
  op.Input("shape", 1);
  const Value dy = op.Input("dy");
  const Value zeros = op.builder().Zeros(dy.dtype(), op.KnownShape("shape"));
  const Region region = Subscripts(op).In(zeros.dims());
  Require(dy.dims() == region.dims, "dy must have the slice's shape {}, got {}", region.dims, dy.dims());
  if (!region.is_static || dy.size() == 0) return Overwrite(zeros, region, dy);
  Dims after = region.Spans();
  for (int axis = 0; axis < zeros.rank(); ++axis) {
    after[axis] = zeros.dim(axis) - region.starts[axis] - after[axis];
  }
  return Pad(AsGrid(dy, region), 0, region.starts, after, region.Gaps());
}

Value WithSliceReplaced(const OpContext& op, Value x) {
  return Overwrite(x, Subscripts(op).In(x.dims()), op.Input("value"));
}

Value TensorStridedSliceUpdate(OpContext& op) { return WithSliceReplaced(op, op.Input("input")); }

void StridedSliceAssign(OpContext& op) {
  const VariablePtr variable = op.InputVariable("ref");
  op.Write(variable, WithSliceReplaced(op, op.Read(variable)));
  if (op.num_outputs() > 0) op.SetOutput(0, op.InputExpression("ref"));
}

const Registration kOps([](Registry& r) {
  r.Lower("Slice", SliceOp).HostMemory({"begin", "size"});
  r.Lower("StridedSlice", StridedSlice).HostMemory({"begin", "end", "strides"});
  r.Lower("StridedSliceGrad", StridedSliceGrad).HostMemory({"shape", "begin", "end", "strides"});
  r.Lower("TensorStridedSliceUpdate", TensorStridedSliceUpdate).HostMemory({"begin", "end", "strides"});
  r.Lower({"StridedSliceAssign", "ResourceStridedSliceAssign"}, StridedSliceAssign)
      .HostMemory({"begin", "end", "strides"});
});

}  // namespace
}  // namespace millrace::ops
