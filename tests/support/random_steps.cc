#include "support/random_steps.h"

#include <cmath>

namespace millrace::testing {
namespace {

using ir::Combiner;
using ir::Opcode;
using ir::Value;
using Need = ValuePool::Need;

int AnyAxis(Value x, Random& random) { return static_cast<int>(random.Between(0, x.rank() - 1)); }

Dims With(Dims dims, int axis, int64_t size) {
  dims[axis] = size;
  return dims;
}

// Holds elements of both.
Sample Mixed(Value value, const Sample& a, const Sample& b = {}) {
  return {value, a.is_rounded || b.is_rounded, std::max(a.slack, b.slack)};
}

Sample Rounded(Value value, double slack = 0) {
  return kInexact.Has(value.dtype()) ? Sample{value, true, slack} : Sample{value};
}

// Each element sums `terms` numbers up to `magnitude`, each off by `error`.
Sample Summed(Value value, int64_t terms, double magnitude, double error) {
  const auto count = static_cast<double>(terms);
  const double rounding = ToleranceOf(AccumulatorType(value.dtype())).relative;
  return Rounded(value, count * error + std::sqrt(count) * magnitude * rounding);
}

Sample SummedProducts(ValuePool& pool, Value value, int64_t terms, const Sample& a, const Sample& b) {
  const double left = pool.Magnitude(a.value) + pool.ErrorOf(a);
  const double right = pool.Magnitude(b.value);
  return Summed(value, terms, left * right, pool.ErrorOf(a) * right + pool.ErrorOf(b) * left);
}

bool IsExact(Opcode opcode, DType dtype) {
  if (!kInexact.Has(dtype) || IsCompare(opcode)) return true;
  using enum Opcode;
  for (const Opcode exact : {kNegate, kReal, kImag, kAdd, kSubtract}) {
    if (opcode == exact) return true;
  }
  for (const Opcode exact :
       {kAbs, kSign, kFloor, kCeil, kRound, kSqrt, kIsFinite, kMultiply, kDivide, kRemainder, kComplex}) {
    if (opcode == exact) return !IsComplex(dtype);
  }
  return false;
}

Opcode AnyArithmetic(Random& random) {
  return static_cast<Opcode>(random.Between(0, static_cast<int>(Opcode::kSelect) - 1));
}

Value Apply(Opcode opcode, Value a, ValuePool& pool) {
  return IsUnary(opcode) ? Unary(opcode, a) : Binary(opcode, a, pool.Take(a->type, Need::kExact).value);
}

// Some are out of range.
Value Indices(ValuePool& pool, Random& random, const Dims& dims, int64_t extent) {
  return pool.Leaf(random.Integers({random.OneOf({DType::kI32, DType::kI64}), dims}, -1, extent));
}

Sample Reshaped(const Sample& x, Random& random) {
  const Value value = x.value;
  const int axis = AnyAxis(value, random);
  if (random.OneIn(3))
    return Mixed(Collapse(value, axis, static_cast<int>(random.Between(axis, value.rank()))), x);
  int64_t factor = random.Between(1, 8);
  while (value.dim(axis) % factor != 0) --factor;
  Dims dims = With(value.dims(), axis, factor);
  dims.insert(dims.begin() + axis + random.Between(0, 1), value.dim(axis) / factor);
  return Mixed(Reshape(value, dims), x);
}

Value Sliced(Value x, Random& random) {
  Dims starts(x.rank());
  Dims counts = x.dims();
  Dims strides(x.rank(), 1);
  for (const int64_t axis : random.Axes(x.rank())) {
    starts[axis] = random.Between(0, counts[axis] / 2);
    strides[axis] = random.OneOf({1, 1, 1, 2, 3});
    const int64_t most = CeilDiv(counts[axis] - starts[axis], strides[axis]);
    counts[axis] = random.Between((most + 1) / 2, most);
  }
  return Slice(x, starts, counts, strides);
}

Value Padded(Value x, Value fill, Random& random) {
  Dims low(x.rank());
  Dims high(x.rank());
  Dims interior(x.rank());
  for (const int64_t axis : random.Axes(x.rank())) {
    low[axis] = random.Between(x.dims()[axis] > 1 ? -1 : 0, 2);
    high[axis] = random.Between(x.dims()[axis] > 1 ? -1 : 0, 2);
    interior[axis] = random.OneIn(5) ? 1 : 0;
  }
  return Pad(x, fill, low, high, interior);
}

// `movable` axes get more than one tap.
ir::Window AnyWindow(Random& random, int rank, const Dims& movable) {
  ir::Window window(rank);
  const int64_t size = random.OneOf({1, 2, 3, 3, 5});
  for (const int64_t axis : movable) {
    ir::WindowDim& w = window[axis];
    w.size = random.OneIn(4) || movable.size() > 2 ? random.Between(1, 3) : size;
    w.stride = random.OneOf({1, 1, 1, 2, 3});
    w.pad_low = random.OneIn(4) ? random.Between(-1, 2) : (w.size - 1) / 2;
    w.pad_high = random.OneIn(4) ? random.Between(-1, 2) : w.size / 2;
    w.base_dilation = random.OneIn(12) ? 2 : 1;
    w.window_dilation = random.OneIn(8) ? 2 : 1;
  }
  return window;
}

int64_t TapsOf(const ir::Window& window) {
  int64_t taps = 1;
  for (const ir::WindowDim& w : window) taps *= w.size;
  return taps;
}

Combiner AnyCombiner(DType dtype, Random& random) {
  while (true) {
    const auto combiner = random.OneIn(3) ? Combiner::kAdd : static_cast<Combiner>(random.Between(0, 5));
    if (InfoOf(OpcodeOf(combiner)).dtypes.Has(dtype)) return combiner;
  }
}

// A long product of other floats would leave their range.
Sample Factors(ValuePool& pool, Random& random, const ir::Type& type) {
  const Tensor factors(DType::kF64, type.dims);
  for (double& factor : factors.values<double>()) {
    factor = random.OneOf({1.0, -1.0}) * (random.OneIn(factors.size() / 2 + 1) ? 1.25 : 1);
  }
  return {pool.Leaf(factors.ConvertedTo(type.dtype))};
}

void AddScatter(ValuePool& pool, Random& random) {
  const Sample x = pool.Take(kPlain, Need::kTame, 1);
  const DType dtype = x.value.dtype();
  const Combiner combiner = AnyCombiner(dtype, random);
  const int64_t count = random.Between(0, std::min<int64_t>(x.value.dim(0), 40) + 1);
  const ir::Type type = {dtype, With(x.value.dims(), 0, count)};
  const bool multiplies = combiner == Combiner::kMultiply && kInexact.Has(dtype);
  const Sample updates = multiplies ? Factors(pool, random, type) : pool.Take(type, Need::kTame);
  const Value scattered =
      Scatter(x.value, Indices(pool, random, {count}, x.value.dim(0)), updates.value, combiner);
  // The sum may or may not be rounded after each update.
  const double rounding =
      ToleranceOf(dtype).relative * (pool.Magnitude(x.value) + pool.Magnitude(updates.value));
  pool.Add(Rounded(scattered, 4 * (pool.ErrorOf(x) + pool.ErrorOf(updates) + rounding)));
}

// The pattern of a softmax or a layer norm: reduce, broadcast back, and combine.
void AddNormalization(ValuePool& pool, Random& random) {
  const Sample x = pool.Take(kFloats, Need::kTameAndFinite, 1);
  const Dims axes = {random.OneIn(4) ? AnyAxis(x.value, random) : x.value.rank() - 1};
  const Sample shifted = Rounded(x.value - ReduceMax(x.value, axes, ir::kKeepDims), 2 * pool.ErrorOf(x));
  const Value weights = Exp(shifted.value);
  pool.Add(Rounded(weights / ReduceSum(weights, axes, ir::kKeepDims), 4 * pool.ErrorOf(shifted)));
}

void AddFft(ValuePool& pool, Random& random) {
  Sample x = pool.Take(InfoOf(Opcode::kFft).dtypes, Need::kTameAndFinite, 1);
  // The interpreter's time is quadratic in the length.
  const int64_t length = std::min(x.value.dim(-1), random.OneOf<int64_t>({16, 30, 64, 97}));
  x.value = SliceAxis(x.value, -1, 0, length);
  const ir::FftKind kind =
      !IsComplex(x.value.dtype())
          ? ir::FftKind::kReal
          : random.OneOf({ir::FftKind::kForward, ir::FftKind::kInverse, ir::FftKind::kInverseReal});
  const int64_t samples = length <= 1 ? length : 2 * length - random.Between(1, 2);
  pool.Add(Summed(Fft(x.value, kind, samples), 2 * length, pool.Magnitude(x.value), pool.ErrorOf(x)));
}

Sample Convolution(ValuePool& pool, Random& random) {
  const Sample x = pool.Take(kReals, Need::kTame, 3, 5);
  const int64_t channels = std::min<int64_t>(x.value.dim(-1), 67);
  const int spatial = x.value.rank() - 2;
  int64_t groups = std::max<int64_t>(1, random.OneOf<int64_t>({1, 1, 1, 2, channels}));
  if (channels % groups != 0) groups = 1;
  const ir::Window window = AnyWindow(random, spatial, AxisRange(0, spatial));
  Dims dims;
  for (const ir::WindowDim& w : window) dims.push_back(w.size);
  const int64_t outputs = groups > 2 ? random.Between(1, 2) : random.Between(1, 2 * channels + 3);
  // Whether padding times an infinite weight is NaN is open.
  const Sample kernel =
      pool.Take({x.value.dtype(), dims + Dims{channels / groups, outputs * groups}}, Need::kTameAndFinite);
  const Value convolved = Convolve(SliceAxis(x.value, -1, 0, channels), kernel.value, window, groups);
  return SummedProducts(pool, convolved, TapsOf(window) * channels / groups, x, kernel);
}

Sample Dot(ValuePool& pool, Random& random) {
  const Sample left = pool.Take(kNumbers, Need::kTameAndFinite, 2);
  const Dims& dims = left.value.dims();
  const Dims batch = random.OneIn(2) ? dims.sub(0, dims.size() - 2) : Dims();
  const int64_t rows = ElementCount(dims.sub(0, dims.size() - 1));
  const int64_t longest = std::max({rows, ElementCount(batch) * dims.back(), int64_t{1}});
  const int64_t columns = random.Shape(1, std::clamp<int64_t>(2 * pool.most_elements() / longest, 1, 200))[0];
  const Sample right = pool.Take({left.value.dtype(), batch + Dims{dims.back(), columns}},
                                 left.is_exact() ? Need::kTame : Need::kTameAndFinite);
  // Zero times infinity is NaN, and a tiny number times infinity is not.
  const bool is_safe = right.is_exact() || left.is_exact();
  const Sample factor = is_safe ? right : Sample{pool.Fresh(right.value->type, false)};
  return SummedProducts(pool, MatMul(left.value, factor.value), dims.back(), left, factor);
}

}  // namespace

void AddExactArithmetic(ValuePool& pool, Random& random) {
  if (random.OneIn(8)) {
    const Sample yes = pool.Take(ir::kMovable, Need::kAny);
    const Sample no = pool.Take(yes.value->type, Need::kAny);
    const Value condition = pool.Take({DType::kBool, yes.value.dims()}, Need::kExact).value;
    return pool.Add(Mixed(Select(condition, yes.value, no.value), yes, no));
  }
  if (random.OneIn(6)) return pool.Add({Cast(pool.Take(kPlain, Need::kExact).value, random.DTypeIn(kPlain))});
  if (random.OneIn(20)) {
    // Only integers: the bits of a NaN are open, and those of a subnormal may be flushed.
    const Value x = pool.Take(kIntegers, Need::kExact).value;
    DType dtype = DType::kInvalid;
    while (ElementSize(dtype) != ElementSize(x.dtype()))
      dtype = random.DTypeIn(kIntegers | kFloats | kQuantized);
    const Value bits = Bitcast(x, dtype);
    return pool.Add({IsFloat(dtype) ? Bitcast(Reverse(bits, random.Axes(x.rank())), x.dtype()) : bits});
  }
  const Opcode common = random.OneOf({Opcode::kAdd, Opcode::kSubtract, Opcode::kMultiply, Opcode::kDivide});
  const Opcode opcode = random.OneIn(3) ? common : AnyArithmetic(random);
  const Value x = pool.Take(InfoOf(opcode).dtypes, Need::kExact).value;
  if (IsExact(opcode, x.dtype())) return pool.Add({Apply(opcode, x, pool)});
  pool.Add(pool.is_callee() ? Sample{-x} : Rounded(Apply(opcode, x, pool)));
}

void AddRoundedArithmetic(ValuePool& pool, Random& random) {
  if (random.OneIn(2)) {
    // None of these makes an error grow.
    const Sample x = pool.Take(kFloats, Need::kTame);
    const Opcode opcode =
        random.OneOf({Opcode::kTanh, Opcode::kLogistic, Opcode::kAbs, Opcode::kErf, Opcode::kMaximum});
    const Value y = IsUnary(opcode) ? Unary(opcode, x.value) : Maximum(x.value, 0);
    return pool.Add(Rounded(y, 2 * pool.ErrorOf(x)));
  }
  const Opcode opcode = random.OneOf({Opcode::kAdd, Opcode::kSubtract, Opcode::kMultiply, Opcode::kMinimum});
  const Need need = opcode == Opcode::kMultiply ? Need::kTameAndFinite : Need::kTame;
  const Sample a = pool.Take(kFloats, need);
  const Sample b = pool.Take(a.value->type, need);
  const Value y = Binary(opcode, a.value, b.value);
  pool.Add(opcode == Opcode::kMultiply ? SummedProducts(pool, y, 1, a, b)
                                       : Rounded(y, pool.ErrorOf(a) + pool.ErrorOf(b)));
}

void AddView(ValuePool& pool, Random& random) {
  const Sample x = pool.Take(ir::kMovable, Need::kAny, 1, 4);
  const Value value = x.value;
  switch (random.Between(0, 7)) {
    case 0:
    case 1: return pool.Add(Reshaped(x, random));
    case 2:
    case 3: return pool.Add(Mixed(Transpose(value, random.Permutation(value.rank())), x));
    case 4:
    case 5: return pool.Add(Mixed(Sliced(value, random), x));
    case 6: return pool.Add(Mixed(Reverse(value, random.Axes(value.rank())), x));
    default: {
      const int axis = static_cast<int>(random.Between(0, value.rank()));
      const Value expanded = ExpandDims(value, axis);
      pool.Add(Mixed(BroadcastTo(expanded, With(expanded.dims(), axis, random.Between(1, 3))), x));
    }
  }
}

void AddCopy(ValuePool& pool, Random& random) {
  const Sample x = pool.Take(ir::kMovable, Need::kAny, 1, 4);
  const Value value = x.value;
  const int axis = AnyAxis(value, random);
  const auto other = [&](const Dims& dims) { return pool.Take({value.dtype(), dims}, Need::kAny); };
  const auto starts = [&] {
    ir::Values scalars;
    for (const int64_t extent : value.dims()) scalars.push_back(Indices(pool, random, {}, extent));
    return scalars;
  };
  const Dims block = With(value.dims(), axis, random.Between(value.dim(axis) / 3, value.dim(axis)));
  switch (random.Between(0, 7)) {
    case 0: {
      const Sample fill = other({});
      return pool.Add(Mixed(Padded(value, fill.value, random), x, fill));
    }
    case 1:
    case 2: {
      const Sample part = other(block);
      const Value joined = random.OneIn(2) ? ir::Concat({part.value, value}, axis)
                                           : ir::Concat({value, part.value, value}, axis);
      return pool.Add(Mixed(joined, x, part));
    }
    case 3: return pool.Add(Mixed(DynamicSlice(value, starts(), block), x));
    case 4: {
      const Sample update = other(block);
      return pool.Add(Mixed(DynamicUpdateSlice(value, update.value, starts()), x, update));
    }
    case 5: {
      const Dims dims = random.Shape(static_cast<int>(random.Between(0, 2)), value.dim(axis) + 1);
      return pool.Add(Mixed(Gather(value, Indices(pool, random, dims, value.dim(axis)), axis), x));
    }
    case 6: {
      const int64_t count = random.Between(0, value.dim(0) + 1);
      const Sample updates = other(With(value.dims(), 0, count));
      const Value indices = Indices(pool, random, {count}, value.dim(0));
      return pool.Add(Mixed(Scatter(value, indices, updates.value, Combiner::kReplace), x, updates));
    }
    default: {
      pool.Add(x);
      if (random.OneIn(2)) return pool.Add({pool.builder().Iota(random.DTypeIn(kReals), value.dims(), axis)});
      const Value key = pool.Leaf(random.Elements({DType::kU32, {2}}, true));
      const Value counter = pool.Leaf(random.Integers({DType::kU32, {4}}, -2, 0));
      pool.Add({Philox(key, counter, value.size() / 4)});
    }
  }
}

void AddReduction(ValuePool& pool, Random& random) {
  const int64_t kind = random.Between(0, 11);
  if (kind == 0) return AddScatter(pool, random);
  if (kind <= 2) return AddNormalization(pool, random);
  if (kind == 3) {
    const Value x = pool.Take(kReals, Need::kExact, 1).value;
    return pool.Add(
        {TopK(x, random.OneIn(3) ? std::min<int64_t>(1, x.dim(-1)) : random.Between(0, x.dim(-1)))});
  }
  if (kind == 4) {
    // Small integers, so that maxima are tied and sums are exact, up to the sign of a zero.
    const ir::Type type = {random.DTypeIn(kReals), random.Shape(4, pool.most_elements())};
    const Value x = pool.Leaf(random.Integers(type, 0, 9));
    const ir::Window window = AnyWindow(random, 4, random.OneIn(3) ? random.Axes(4) : Dims{1, 2});
    const Value source = pool.Leaf(random.Integers(ReduceWindow(x, Combiner::kMaximum, window)->type, 0, 3));
    return pool.Add(Rounded(SelectAndScatter(x, source, window)));
  }
  Sample x = pool.Take(kind <= 6 ? kReals : kPlain, Need::kTame, 1);
  const Combiner combiner = AnyCombiner(x.value.dtype(), random);
  if (combiner == Combiner::kMultiply && kInexact.Has(x.value.dtype()))
    x = Factors(pool, random, x.value->type);
  const auto add = [&](Value y, int64_t terms) {
    pool.Add(Summed(y, combiner == Combiner::kAdd ? terms : 1, pool.Magnitude(x.value), pool.ErrorOf(x)));
  };
  const int axis = AnyAxis(x.value, random);
  const Dims axes = random.OneIn(2) ? Dims{axis} : random.Axes(x.value.rank());
  if (kind <= 6) {
    const ir::Window window =
        AnyWindow(random, x.value.rank(), x.value.rank() == 4 && kind == 5 ? Dims{1, 2} : axes);
    return add(ReduceWindow(x.value, combiner, window), TapsOf(window));
  }
  if (kind == 7) return add(Scan(x.value, combiner, axis), x.value.dim(axis));
  add(Reduce(x.value, combiner, axes, random.OneIn(2)), ElementCount(Pick(x.value.dims(), axes)));
}

void AddProduct(ValuePool& pool, Random& random) {
  if (random.OneIn(8)) return AddFft(pool, random);
  Sample product = random.OneIn(2) ? Dot(pool, random) : Convolution(pool, random);
  // The usual epilogue: a bias, a residual and an activation.
  for (const Dims& dims : {Dims{product.value.dim(-1)}, product.value.dims()}) {
    if (random.OneIn(2)) continue;
    const Value term = pool.Fresh({product.value.dtype(), dims}, false);
    product = Rounded(product.value + term,
                      pool.ErrorOf(product) + ToleranceOf(term.dtype()).relative * pool.Magnitude(term));
  }
  if (IsFloat(product.value.dtype()) && random.OneIn(2)) {
    product =
        Rounded(random.OneIn(2) ? Maximum(product.value, 0) : Clamp(product.value, 0, 6), product.slack);
  }
  pool.Add(product);
}

}  // namespace millrace::testing
