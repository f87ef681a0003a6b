#include "hlo/collectives.h"
#include "hlo/operations.h"
#include "service/internals.h"

namespace millrace::service {
namespace {

using hlo::Nest;
using ir::Value;

// The builder that an op is being added to, and its view of the op's operands.
class Site {
 public:
  explicit Site(const Internals::BuilderPtr& owner) : builder(owner->builder), owner_(owner) {}

  const Nest& Any(const Op& op) const {
    const auto* state = Internals::Find(op);
    Require(state != nullptr, "an operand was never set");
    Require(state->owner == owner_, "an operand belongs to another builder");
    return *state->value;
  }
  Value operator()(const Op& op) const { return Any(op).leaf(); }
  ir::Operand operator()(const Operand& operand) const {
    return operand.number ? ir::Operand(*operand.number) : ir::Operand((*this)(operand.op));
  }
  std::vector<Nest> All(const std::vector<Op>& ops) const {
    std::vector<Nest> nests;
    for (const Op& op : ops) nests.push_back(Any(op));
    return nests;
  }
  ir::Values Arrays(const std::vector<Op>& ops) const {
    ir::Values arrays;
    for (const Op& op : ops) arrays.push_back((*this)(op));
    return arrays;
  }
  ir::Values Indices(const std::vector<Op>& ops) const {
    ir::Values indices = Arrays(ops);
    for (Value& index : indices) index = hlo::ToIndex(index);
    return indices;
  }

  hlo::FunctionBuilder& builder;

 private:
  const Internals::BuilderPtr& owner_;
};

using Recipe = FunctionRef<Nest(const Site&)>;

Op Emit(std::string_view name, const Internals::BuilderPtr& owner, Recipe recipe) {
  if (!owner)
    throw StatusError(StatusCode::kInvalidArgument,
                      fmt::format("{}: there is no builder to add it to", name));
  std::optional<Nest> value;
  try {
    Require(!owner->built, "the builder has already built its computation");
    if (!owner->first_error) value = recipe(Site(owner));
  } catch (...) {
    if (!owner->first_error) owner->first_error = CurrentError().Within(name);
  }
  return Internals::Make<Op>(owner, std::move(value));
}

// Adds the op to the builder of the first operand that has one.
Op Emit(std::string_view name, const std::vector<Op>& operands, Recipe recipe) {
  for (const Op& operand : operands) {
    if (const auto* state = Internals::Find(operand)) return Emit(name, state->owner, recipe);
  }
  return Emit(name, Internals::BuilderPtr(), recipe);
}

ir::Combiner ToCombiner(Reduction reduction) {
  Require(reduction >= Reduction::kSum && reduction <= Reduction::kAny, "{} is no reduction",
          static_cast<int>(reduction));
  static_assert(static_cast<int>(Reduction::kAny) == static_cast<int>(ir::Combiner::kOr));
  return static_cast<ir::Combiner>(reduction);
}

auto JoinBy(Reduction reduction) {
  return [opcode = OpcodeOf(ToCombiner(reduction))](Value a, Value b) { return hlo::Binary(opcode, a, b); };
}

ir::Window ToWindow(const Window& window) {
  ir::Window axes;
  for (const WindowAxis& w : window) {
    Require(w.size > 0, "a window's size must be positive, got {}", w.size);
    axes.push_back({w.size, w.stride, w.pad_low, w.pad_high, w.base_dilation, w.window_dilation});
  }
  return axes;
}

std::vector<Dims> ToLists(const std::vector<Ints>& lists) {
  std::vector<Dims> converted;
  for (const Ints& list : lists) converted.push_back(ToDims(list));
  return converted;
}

Dims ToAxes(const Ints& axes, int64_t rank) {
  Dims canonical;
  for (const int64_t axis : axes) canonical.push_back(CanonicalAxis(axis, rank));
  return canonical;
}

Value ScatterRows(Value x, Value indices, Value updates, const hlo::Function& reducer) {
  Require(x.rank() >= 1 && updates.dims() == indices.dims() + x.dims().from(1),
          "updates of shape {} do not match indices of shape {} into shape {}", updates.dims(),
          indices.dims(), x.dims());
  const hlo::IndexMap rows = {.window_axes = AxisRange(indices.rank(), updates.rank()),
                              .dropped_axes = {0},
                              .start_axes = {0},
                              .index_axis = indices.rank()};
  return hlo::Scatter({x}, indices, {updates}, rows, reducer, false)[0];
}

}  // namespace

// The body of an op: `where` is its builder or one operand, and the rest is its value at the Site `s`.
#define MILLRACE_EMIT(where, ...) \
  return Emit(__func__, where, [&](const Site& s) -> Nest { return __VA_ARGS__; })

bool Op::valid() const { return state_ && state_->value; }

Shape Op::shape() const {
  return Guarded([&] {
    const State& state = Internals::Get(*this);
    if (!state.value) throw *state.owner->first_error;
    return ToPublic(hlo::ShapeOf(*state.value));
  });
}

Builder::Builder(int replicas) : state_(Guarded([&] { return std::make_shared<State>(replicas); })) {}

Computation Builder::Build(const Op& result) {
  return Guarded([&] {
    State& state = Internals::Get(*this);
    if (state.first_error) throw *state.first_error;
    Require(!state.built, "the builder has already built its computation");
    state.built = state.builder.Finish(Site(state_).Any(result));
    return Internals::Make<Computation>(state.built);
  });
}

Op Builder::Parameter(const Shape& shape) { MILLRACE_EMIT(state_, s.builder.Parameter(FromPublic(shape))); }
Op Builder::Constant(const Literal& value) {
  MILLRACE_EMIT(
      state_, BuffersOf(value).Map<Value>([&](const Tensor& leaf) { return s.builder.ir().Constant(leaf); }));
}
Op Builder::Full(const Shape& array, double number) {
  MILLRACE_EMIT(state_, s.builder.ir().Full(ToDType(array.type), ToSizes(array.dims), number));
}
Op Builder::Iota(const Shape& array, int axis) {
  MILLRACE_EMIT(state_, s.builder.ir().Iota(ToDType(array.type), ToSizes(array.dims), axis));
}
Op Builder::Tuple(const std::vector<Op>& elements) { MILLRACE_EMIT(state_, Nest::Tuple(s.All(elements))); }
Op Builder::Call(const Computation& callee, const std::vector<Op>& arguments) {
  MILLRACE_EMIT(state_, s.builder.Call(*FunctionOf(callee), s.All(arguments)));
}
Op Builder::ReplicaId() { MILLRACE_EMIT(state_, s.builder.ReplicaId()); }

#define MILLRACE_UNARY(name, opcode) \
  Op name(const Op& x) { MILLRACE_EMIT({x}, hlo::Unary(ir::Opcode::opcode, s(x))); }
#define MILLRACE_BINARY(name, opcode)                                                               \
  Op name(const Operand& a, const Operand& b) {                                                     \
    return Emit(__func__, std::vector{a.op, b.op},                                                  \
                [&](const Site& s) -> Nest { return ir::Binary(ir::Opcode::opcode, s(a), s(b)); }); \
  }

// clang-format off
MILLRACE_UNARY(Abs, kAbs)
MILLRACE_UNARY(Sign, kSign)
MILLRACE_UNARY(Floor, kFloor)
MILLRACE_UNARY(Ceil, kCeil)
MILLRACE_UNARY(Round, kRound)
MILLRACE_UNARY(Sqrt, kSqrt)
MILLRACE_UNARY(Rsqrt, kRsqrt)
MILLRACE_UNARY(Exp, kExp)
MILLRACE_UNARY(Expm1, kExpm1)
MILLRACE_UNARY(Log, kLog)
MILLRACE_UNARY(Log1p, kLog1p)
MILLRACE_UNARY(Logistic, kLogistic)
MILLRACE_UNARY(Sin, kSin)
MILLRACE_UNARY(Cos, kCos)
MILLRACE_UNARY(Tanh, kTanh)
MILLRACE_UNARY(Erf, kErf)
MILLRACE_UNARY(IsFinite, kIsFinite)
MILLRACE_UNARY(Real, kReal)
MILLRACE_UNARY(Imag, kImag)
MILLRACE_UNARY(operator-, kNegate)
MILLRACE_UNARY(operator~, kNot)
MILLRACE_BINARY(operator+, kAdd)
MILLRACE_BINARY(operator-, kSubtract)
MILLRACE_BINARY(operator*, kMultiply)
MILLRACE_BINARY(operator/, kDivide)
MILLRACE_BINARY(operator%, kRemainder)
MILLRACE_BINARY(operator&, kAnd)
MILLRACE_BINARY(operator|, kOr)
MILLRACE_BINARY(operator^, kXor)
MILLRACE_BINARY(operator<, kLess)
MILLRACE_BINARY(operator<=, kLessEqual)
MILLRACE_BINARY(Equal, kEqual)
MILLRACE_BINARY(NotEqual, kNotEqual)
MILLRACE_BINARY(Maximum, kMaximum)
MILLRACE_BINARY(Minimum, kMinimum)
MILLRACE_BINARY(Power, kPower)
MILLRACE_BINARY(Atan2, kAtan2)
MILLRACE_BINARY(Complex, kComplex)
MILLRACE_BINARY(ShiftLeft, kShiftLeft)
MILLRACE_BINARY(ShiftRightArithmetic, kShiftRightArithmetic)
MILLRACE_BINARY(ShiftRightLogical, kShiftRightLogical)
// clang-format on

Op Select(const Op& condition, const Operand& if_true, const Operand& if_false) {
  MILLRACE_EMIT({condition}, ir::Select(s(condition), s(if_true), s(if_false)));
}
Op Convert(const Op& x, ElementType type) { MILLRACE_EMIT({x}, hlo::Convert(s(x), ToDType(type))); }
Op Bitcast(const Op& x, ElementType type) { MILLRACE_EMIT({x}, hlo::BitcastConvert(s(x), ToDType(type))); }

Op Broadcast(const Op& x, const Ints& dims, const Ints& axes) {
  MILLRACE_EMIT({x}, hlo::Broadcast(s(x), ToSizes(dims), ToAxes(axes, std::ssize(dims))));
}
Op Reshape(const Op& x, const Ints& dims) { MILLRACE_EMIT({x}, ir::Reshape(s(x), ToSizes(dims))); }
Op Transpose(const Op& x, const Ints& order) { MILLRACE_EMIT({x}, ir::Transpose(s(x), ToDims(order))); }
Op Reverse(const Op& x, const Ints& axes) { MILLRACE_EMIT({x}, ir::Reverse(s(x), ToDims(axes))); }
Op Slice(const Op& x, const Ints& starts, const Ints& counts, const Ints& strides) {
  MILLRACE_EMIT({x}, ir::Slice(s(x), ToDims(starts), ToSizes(counts), ToDims(strides)));
}
Op Pad(const Op& x, const Operand& fill, const Ints& low, const Ints& high, const Ints& interior) {
  MILLRACE_EMIT({x}, ir::Pad(s(x), s(fill), ToDims(low), ToDims(high), ToDims(interior)));
}
Op Concatenate(const std::vector<Op>& parts, int axis) {
  MILLRACE_EMIT(parts, ir::Concat(s.Arrays(parts), axis));
}
Op DynamicSlice(const Op& x, const std::vector<Op>& starts, const Ints& sizes) {
  MILLRACE_EMIT({x}, ir::DynamicSlice(s(x), s.Indices(starts), ToSizes(sizes)));
}
Op DynamicUpdateSlice(const Op& x, const Op& update, const std::vector<Op>& starts) {
  MILLRACE_EMIT({x}, ir::DynamicUpdateSlice(s(x), s(update), s.Indices(starts)));
}
Op Gather(const Op& x, const Op& indices, int axis) {
  MILLRACE_EMIT({x}, ir::Gather(s(x), hlo::ToIndex(s(indices)), axis));
}
Op Scatter(const Op& x, const Op& indices, const Op& updates, const Computation& reducer) {
  MILLRACE_EMIT({x}, ScatterRows(s(x), s(indices), s(updates), *FunctionOf(reducer)));
}
Op GetTupleElement(const Op& tuple, int64_t index) { MILLRACE_EMIT({tuple}, s.Any(tuple).element(index)); }

Op Reduce(const Op& x, Reduction reduction, const Ints& axes, bool keep_dims) {
  MILLRACE_EMIT({x}, ir::Reduce(s(x), ToCombiner(reduction), ToDims(axes), keep_dims));
}
Op Reduce(const Op& x, const Op& initial, const Computation& reducer, const Ints& axes) {
  MILLRACE_EMIT({x}, hlo::Reduce({s(x)}, {s(initial)}, ToAxes(axes, s(x).rank()), *FunctionOf(reducer))[0]);
}
Op Scan(const Op& x, Reduction reduction, int axis) {
  MILLRACE_EMIT({x}, ir::Scan(s(x), ToCombiner(reduction), axis));
}
Op ReduceWindow(const Op& x, Reduction reduction, const Window& window) {
  MILLRACE_EMIT({x}, ir::ReduceWindow(s(x), ToCombiner(reduction), ToWindow(window)));
}
Op MatMul(const Op& left, const Op& right) { MILLRACE_EMIT({left}, ir::MatMul(s(left), s(right))); }
Op Dot(const Op& left, const DotAxes& left_axes, const Op& right, const DotAxes& right_axes) {
  MILLRACE_EMIT({left}, hlo::Dot(s(left), {ToDims(left_axes.batch), ToDims(left_axes.contracted)}, s(right),
                                 {ToDims(right_axes.batch), ToDims(right_axes.contracted)}, s(left).dtype()));
}
Op Convolution(const Op& input, const Op& kernel, std::string_view labels, const Window& window,
               int64_t groups) {
  MILLRACE_EMIT({input},
                hlo::Convolution(s(input), s(kernel), {labels, ToWindow(window), groups}, s(input).dtype()));
}
Op Sort(const std::vector<Op>& arrays, int axis, const Computation& comparator) {
  MILLRACE_EMIT(arrays, Nest::TupleOf(hlo::Sort(s.Arrays(arrays), axis, *FunctionOf(comparator))));
}
Op TopK(const Op& x, int64_t k) { MILLRACE_EMIT({x}, Nest::TupleOf(hlo::TopK(s(x), k, true))); }

Op While(const Computation& condition, const Computation& body, const Op& initial) {
  MILLRACE_EMIT({initial}, s.builder.While(FunctionOf(condition), FunctionOf(body), s.Any(initial)));
}

Op Conditional(const Op& index, const std::vector<Computation>& branches, const std::vector<Op>& operands) {
  std::vector<hlo::FunctionPtr> functions;
  for (const Computation& branch : branches) functions.push_back(FunctionOf(branch));
  MILLRACE_EMIT({index}, s.builder.Conditional(s(index), functions, s.All(operands)));
}

void Check(const Op& holds, std::string_view message) {
  Emit(__func__, {holds}, [&](const Site& s) {
    ir::Check(s(holds), Code::kInvalidArgument, "{}", {s.builder.ir().Constant(Tensor::String(message))});
    return Nest::Tuple({});
  });
}

Op AllReduce(const Op& x, Reduction reduction, const ReplicaGroups& groups) {
  MILLRACE_EMIT({x}, hlo::AllReduce(s.builder, s(x), ToLists(groups), JoinBy(reduction)));
}
Op AllGather(const Op& x, int axis, const ReplicaGroups& groups) {
  MILLRACE_EMIT({x}, hlo::AllGather(s.builder, s(x), ToLists(groups), axis));
}
Op ReduceScatter(const Op& x, int axis, Reduction reduction, const ReplicaGroups& groups) {
  MILLRACE_EMIT({x}, hlo::ReduceScatter(s.builder, s(x), ToLists(groups), axis, JoinBy(reduction)));
}
Op AllToAll(const Op& x, int axis, const ReplicaGroups& groups) {
  MILLRACE_EMIT({x}, hlo::AllToAll(s.builder, s(x), ToLists(groups), axis));
}
Op CollectivePermute(const Op& x, const std::vector<Ints>& pairs) {
  MILLRACE_EMIT({x}, hlo::CollectivePermute(s.builder, s(x), ToLists(pairs)));
}

}  // namespace millrace::service
