#include "ir/value.h"

#include <algorithm>

#include "ir/builder.h"

namespace millrace::ir {
namespace {

// An instruction in the making, already where it will stay.
class Op {
 public:
  Op(Opcode opcode, std::initializer_list<Value> operands, std::span<const Value> more_operands = {})
      : builder_((operands.size() > 0 ? *operands.begin() : more_operands.front()).builder()),
        x_(builder_.New()) {
    x_->opcode = opcode;
    for (const Value operand : operands) x_->operands.push_back(operand.get());
    for (const Value operand : more_operands) x_->operands.push_back(operand.get());
  }

  // As much of the result's type as the operands leave open.
  Op& Giving(DType dtype, const Dims& dims = {}) {
    x_->type.dtype = dtype;
    x_->type.dims = dims;
    return *this;
  }
  Op& Along(const Dims& dimensions) {
    x_->attributes.dimensions = dimensions;
    return *this;
  }
  Op& With(Attributes&& attributes) {
    x_->attributes = std::move(attributes);
    return *this;
  }
  Value Add() { return builder_.AddNew(std::move(x_)); }
  operator Value() { return Add(); }

 private:
  Builder& builder_;
  InstructionPtr x_;
};

// Both as values of one dtype.
std::pair<Value, Value> Pair(Operand a, Operand b) {
  const Value typed = a.value() ? a.value() : b.value();
  Require(bool{typed}, "one of two operands must be a value");
  return {a.In(typed.builder(), typed.dtype()), b.In(typed.builder(), typed.dtype())};
}

Dims SortedAxes(const Dims& axes, int rank) {
  Dims sorted;
  for (const int64_t axis : axes) sorted.push_back(CanonicalAxis(axis, rank));
  std::sort(sorted.begin(), sorted.end());
  sorted.resize(std::unique(sorted.begin(), sorted.end()) - sorted.begin());
  return sorted;
}

Dims With(Dims dims, int axis, int64_t value) {
  dims[CanonicalAxis(axis, std::ssize(dims))] = value;
  return dims;
}

bool AllAre(const Dims& values, int64_t wanted) {
  return std::all_of(values.begin(), values.end(), [&](int64_t value) { return value == wanted; });
}

}  // namespace

const Dims& Value::dims() const {
  if (!IsFullyKnown(partial_dims())) throw UnknownShape();
  return partial_dims();
}

int64_t Value::dim(int axis) const {
  const int64_t size = partial_dim(axis);
  if (size == kUnknownDim) throw UnknownShape();
  return size;
}

Value Operand::In(Builder& builder, DType dtype) const {
  if (value_) return value_;
  if (dtype == DType::kString && is_integer_ && integer_ == 0) return builder.Zeros(dtype, {});
  return builder.Constant(is_integer_ ? Tensor::FromInts(dtype, {}, {&integer_, 1})
                                      : Tensor::FromDoubles(dtype, {}, {&real_, 1}));
}

Value Unary(Opcode opcode, Value x) { return Op(opcode, {x}); }

Value Binary(Opcode opcode, Operand a, Operand b) {
  const auto [left, right] = Pair(a, b);
  if (left.partial_dims() == right.partial_dims()) return Op(opcode, {left, right});
  const Dims dims = BroadcastDims(left.partial_dims(), right.partial_dims());
  return Op(opcode, {BroadcastTo(left, dims), BroadcastTo(right, dims)});
}

Value Select(Value condition, Operand if_true, Operand if_false) {
  const auto [yes, no] = Pair(if_true, if_false);
  const Dims dims =
      BroadcastDims(condition.partial_dims(), BroadcastDims(yes.partial_dims(), no.partial_dims()));
  return Op(Opcode::kSelect, {BroadcastTo(condition, dims), BroadcastTo(yes, dims), BroadcastTo(no, dims)});
}

Value Conjugate(Value x) { return IsComplex(x.dtype()) ? Complex(Real(x), -Imag(x)) : x; }

Value Cast(Value x, DType dtype) { return x.dtype() == dtype ? x : Op(Opcode::kConvert, {x}).Giving(dtype); }

Value Bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : Op(Opcode::kBitcast, {x}).Giving(dtype);
}

Value FullLike(Value x, Operand value) { return x.builder().Full(x.dtype(), x.partial_dims(), value); }

Value ZerosLike(Value x) { return x.builder().Zeros(x.dtype(), x.partial_dims()); }

Value BroadcastInDim(Value x, const Dims& dims, const Dims& axes) {
  if (x.partial_dims() == dims && axes == AxisRange(0, x.rank())) return x;
  return Op(Opcode::kBroadcast, {x}).Along(axes).Giving(x.dtype(), dims);
}

Value BroadcastTo(Value x, const Dims& dims) {
  if (x.partial_dims() == dims) return x;
  const int64_t rank = std::ssize(dims);
  Require(x.rank() <= rank, "cannot broadcast shape {} to {}", x.partial_dims(), dims);
  return BroadcastInDim(x, dims, AxisRange(rank - x.rank(), rank));
}

Value Reshape(Value x, const Dims& dims) {
  if (x->opcode == Opcode::kReshape && IsFullyKnown(x.operand(0).partial_dims())) x = x.operand(0);
  return x.partial_dims() == dims ? x : Op(Opcode::kReshape, {x}).Giving(x.dtype(), dims);
}

Value ExpandDims(Value x, int axis) {
  Dims dims = x.partial_dims();
  dims.insert(dims.begin() + CanonicalAxis(axis, x.rank() + 1), 1);
  return Reshape(x, dims);
}

Value Squeeze(Value x, int axis) {
  Dims dims = x.partial_dims();
  const int64_t* dim = dims.begin() + CanonicalAxis(axis, x.rank());
  Require(*dim == 1 || *dim == kUnknownDim, "cannot squeeze axis {} of shape {}: its size is not 1", axis,
          dims);
  dims.erase(dim);
  return Reshape(x, dims);
}

Value Collapse(Value x, int first, int last) {
  const Dims& dims = x.partial_dims();
  Require(first >= 0 && first <= last && last <= x.rank(), "shape {} has no axes [{}, {})", dims, first,
          last);
  const Dims joined = dims.sub(first, last);
  return Reshape(x, dims.sub(0, first) + Dims{IsFullyKnown(joined) ? ElementCount(joined) : kUnknownDim} +
                        dims.from(last));
}

Value Transpose(Value x, const Dims& order) {
  Dims axes;
  for (const int64_t axis : order) axes.push_back(CanonicalAxis(axis, x.rank()));
  return axes == AxisRange(0, x.rank()) ? x : Op(Opcode::kTranspose, {x}).Along(axes);
}

Value MoveAxis(Value x, int from, int to) {
  from = CanonicalAxis(from, x.rank());
  Dims order = OtherAxes({from}, x.rank());
  order.insert(order.begin() + CanonicalAxis(to, x.rank()), from);
  return Transpose(x, order);
}

Value Slice(Value x, const Dims& starts, const Dims& counts, Dims strides) {
  if (strides.empty()) strides = Dims(starts.size(), 1);
  if (counts == x.partial_dims() && starts == Dims(counts.size()) && strides == Dims(counts.size(), 1))
    return x;
  return Op(Opcode::kSlice, {x}).With({.dimensions = starts, .strides = strides}).Giving(x.dtype(), counts);
}

Value SliceAxis(Value x, int axis, int64_t start, int64_t count, int64_t stride) {
  Require(count >= 0, "a slice cannot have {} elements", count);
  return Slice(x, With(Dims(x.rank()), axis, start), With(x.partial_dims(), axis, count),
               With(Dims(x.rank(), 1), axis, stride));
}

Value Reverse(Value x, const Dims& axes) {
  return axes.empty() ? x : Op(Opcode::kReverse, {x}).Along(SortedAxes(axes, x.rank()));
}

Value Pad(Value x, Operand fill, const Dims& low, const Dims& high, const Dims& interior) {
  const size_t rank = x.rank();
  Require(low.size() == rank && high.size() == rank && (interior.empty() || interior.size() == rank),
          "padding of {} and {} does not fit shape {}", low, high, x.partial_dims());
  if (AllAre(low, 0) && AllAre(high, 0) && AllAre(interior, 0)) return x;
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back({.pad_low = low[i],
                      .pad_high = high[i],
                      .base_dilation = interior.empty() ? 1 : CheckedSum(interior[i], 1)});
  }
  return Op(Opcode::kPad, {x, fill.In(x.builder(), x.dtype())}).With({.window = std::move(window)});
}

Value PadAxis(Value x, Operand fill, int axis, int64_t low, int64_t high) {
  return Pad(x, fill, With(Dims(x.rank()), axis, low), With(Dims(x.rank()), axis, high));
}

Value Concat(const Values& parts, int axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  axis = CanonicalAxis(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : Op(Opcode::kConcatenate, {}, parts).Along({axis});
}

Value Stack(const Values& parts, int axis) {
  Values expanded;
  for (const Value part : parts) {
    Require(MergeDims(part.partial_dims(), parts[0].partial_dims()).has_value(),
            "cannot stack the different shapes {} and {}", parts[0].partial_dims(), part.partial_dims());
    expanded.push_back(ExpandDims(part, axis));
  }
  return Concat(expanded, axis);
}

Value DynamicSlice(Value x, const Values& starts, const Dims& sizes) {
  return Op(Opcode::kDynamicSlice, {x}, starts).Giving(x.dtype(), sizes);
}

Value DynamicUpdateSlice(Value x, Value update, const Values& starts) {
  return Op(Opcode::kDynamicUpdateSlice, {x, update}, starts);
}

Value Gather(Value x, Value indices, int axis) {
  return Op(Opcode::kGather, {x, indices}).Along({CanonicalAxis(axis, x.rank())});
}

Value Scatter(Value x, Value indices, Value updates, Combiner combiner) {
  Require(
      x.rank() >= 1 && MergeDims(updates.partial_dims(), indices.partial_dims() + x.partial_dims().from(1)),
      "updates of shape {} do not match indices of shape {} into shape {}", updates.partial_dims(),
      indices.partial_dims(), x.partial_dims());
  return Op(Opcode::kScatter, {x, Flatten(indices), Collapse(updates, 0, indices.rank())})
      .With({.combiner = combiner});
}

Value Reduce(Value x, Combiner combiner, const Dims& axes, bool keep_dims) {
  if (axes.empty()) return x;
  const Dims sorted = SortedAxes(axes, x.rank());
  const Value reduced = Op(Opcode::kReduce, {x}).With({.dimensions = sorted, .combiner = combiner});
  if (!keep_dims) return reduced;
  Dims dims = x.partial_dims();
  for (const int64_t axis : sorted) dims[axis] = 1;
  return Reshape(reduced, dims);
}

Value Scan(Value x, Combiner combiner, int axis) {
  return Op(Opcode::kScan, {x}).With({.dimensions = {CanonicalAxis(axis, x.rank())}, .combiner = combiner});
}

Value ReduceWindow(Value x, Combiner combiner, Window window) {
  return Op(Opcode::kReduceWindow, {x}).With({.window = std::move(window), .combiner = combiner});
}

Value SelectAndScatter(Value x, Value source, Window window) {
  return Op(Opcode::kSelectAndScatter, {x, source}).With({.window = std::move(window)});
}

Value TopK(Value x, int64_t k) {
  Require(k >= 0, "k must not be negative, got {}", k);
  return Op(Opcode::kTopK, {x}).Giving(DType::kI32, With(x.partial_dims(), -1, k));
}

Value MatMul(Value left, Value right) {
  const Dims& a = left.partial_dims();
  const Dims& b = right.partial_dims();
  Require(a.size() >= 2 && b.size() >= 2, "cannot multiply shapes {} and {}: both need rank 2 or more", a, b);
  const Dims batch = BroadcastDims(a.sub(0, a.size() - 2), b.sub(0, b.size() - 2));
  if (b.size() == 2 && a.size() > 2) {
    // One product with more rows is quicker than many with the same right side.
    const Value rows = MatMul(Collapse(left, 0, left.rank() - 1), right);
    return Reshape(rows, With(a, -1, b.back()));
  }
  return Op(Opcode::kDot, {BroadcastTo(left, batch + a.from(a.size() - 2)),
                           BroadcastTo(right, batch + b.from(b.size() - 2))});
}

Value Convolve(Value input, Value kernel, Window window, int64_t groups) {
  for (int i = 0; i < std::min<int>(std::ssize(window), kernel.rank()); ++i)
    window[i].size = kernel.partial_dim(i);
  return Op(Opcode::kConvolution, {input, kernel}).With({.window = std::move(window), .number = groups});
}

Value Fft(Value x, FftKind kind, int64_t length) {
  return Op(Opcode::kFft, {x}).With({.fft = kind}).Giving(x.dtype(), With(x.partial_dims(), -1, length));
}

Value Philox(Value key, Value counter, int64_t blocks) {
  return Op(Opcode::kPhilox, {key, counter}).Giving(DType::kU32, {blocks, 4});
}

// Fixed text moves into the message, which lets a device that has no strings make the check.
void Check(Value holds, Code code, std::string message, const Values& details) {
  Values kept;
  size_t field = 0;
  for (const Value detail : details) {
    field = message.find("{}", field);
    if (field == message.npos || !detail->literal || detail->type != Type{DType::kString, {}}) {
      kept.push_back(detail);
      if (field != message.npos) field += 2;
      continue;
    }
    std::string text;
    for (const char letter : detail->literal.item<TString>().view())
      text.append(letter == '{' ? 2 : 1, letter);
    message.replace(field, 2, text);
    field += text.size();
  }
  Op(Opcode::kCheck, {holds}, kept).With({.code = code, .message = std::move(message)}).Add();
}

}  // namespace millrace::ir
