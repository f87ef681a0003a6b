// Ops that tell or change a shape, compute with shapes, or fill one.

#include "ops/host_context.h"
#include "ops/lowerings/indices.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

// Handles and lists have shapes too.
Dims DimsOfInput(const OpContext& op, int index) {
  const Expression& input = op.InputExpression(index);
  if (const auto* handles = std::get_if<Tensor>(&input)) return handles->dims();
  return std::holds_alternative<DenseList>(input) ? Dims() : op.Input(index).dims();
}

Tensor SizeVector(const NodeView& op, const Dims& sizes) {
  const DType dtype = op.output_dtype();
  for (const int64_t size : sizes) {
    Require(dtype == DType::kI64 || size <= INT32_MAX, "the size {} does not fit in int32; ask for int64",
            size);
  }
  return Tensor::FromInts(dtype, {std::ssize(sizes)}, sizes);
}

Value Sizes(const OpContext& op, const Dims& sizes) { return op.builder().Constant(SizeVector(op, sizes)); }

void ShapeOp(OpContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) op.SetOutput(i, Sizes(op, DimsOfInput(op, i)));
}

// A trace cannot see the variants that a run makes.
void ShapeOnHost(HostContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) op.SetOutput(i, SizeVector(op, op.Input(i).dims()));
}

void ShapeOfShape(ShapeContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    const PartialShape& shape = op.Input(i).shape;
    op.Output(i).shape = Dims{shape ? std::ssize(*shape) : kUnknownDim};
  }
}

Value SizeOp(OpContext& op) { return Reshape(Sizes(op, {ElementCount(DimsOfInput(op, 0))}), {}); }

Tensor SizeOnHost(HostContext& op) { return SizeVector(op, {op.Input(0).size()}).Reshaped({}); }

Value RankOp(OpContext& op) {
  const auto* value = std::get_if<Value>(&op.InputExpression(0));
  return op.builder().Full(DType::kI32, {}, value ? value->rank() : std::ssize(DimsOfInput(op, 0)));
}

Tensor RankOnHost(HostContext& op) { return Tensor::Scalar<int32_t>(op.Input(0).rank()); }

// Works out the one size that may be -1. Where both shapes hold zeros, it follows from the other sizes.
Dims CompleteShape(Dims to, const Dims& from) {
  int64_t* open = std::find(to.begin(), to.end(), -1);
  Require(std::count(open, to.end(), -1) <= 1, "only one size may be -1, got shape {}", to);
  const bool skip_zeros = Contains(to, 0);
  const auto product = [&](const Dims& dims) {
    int64_t count = 1;
    for (const int64_t size : dims) {
      Require(size >= -1, "shape {} has a negative size", dims);
      if (size != -1 && (size != 0 || !skip_zeros)) count = CheckedProduct(count, size);
    }
    return count;
  };
  const int64_t given = product(to);
  if (open == to.end() || !IsFullyKnown(from)) return to;
  Require(skip_zeros || product(from) % given == 0,
          "cannot reshape {} to {}: the number of elements is no multiple of {}", from, to, given);
  *open = product(from) / given;
  return to;
}

Value ReshapeOp(OpContext& op) {
  const Value x = op.Input("tensor");
  const Value shape = op.Input("shape");
  Require(shape.rank() <= 1, "shape must be a vector, got one of shape {}", shape.partial_dims());
  return Reshape(x, CompleteShape(op.KnownInts("shape"), x.partial_dims()));
}

// The second input tells the rank, or even the sizes, when nothing is known of the first.
void ShapeFromSecondInput(ShapeContext& op) {
  const InferredValue& sizes = op.Input(1);
  PartialShape& shape = op.Output(0).shape;
  if (shape || !sizes.shape || sizes.shape->size() != 1) return;
  const int64_t rank = sizes.shape->front();
  if (rank == kUnknownDim || rank > kMaxRank) return;
  shape = sizes.constant ? CompleteShape(sizes.constant.ToInts(), {kUnknownDim}) : Dims(rank, kUnknownDim);
}

Value ExpandDimsOp(OpContext& op) {
  const Value x = op.Input("input");
  return ExpandDims(x, CanonicalAxis(op.KnownInt("dim"), x.rank() + 1));
}

Value SqueezeOp(OpContext& op) {
  const Value x = op.Input("input");
  const Dims& named = op.attr("squeeze_dims").Ints();
  Dims axes;
  for (const int64_t axis : named) axes.push_back(CanonicalAxis(axis, x.rank()));
  Value squeezed = x;
  for (int axis = x.rank(); axis-- > 0;) {
    if (named.empty() ? x.dim(axis) == 1 : Contains(axes, axis)) squeezed = Squeeze(squeezed, axis);
  }
  return squeezed;
}

void RequireExpectedShape(const NodeView& op, const PartialShape& shape) {
  const PartialShape& expected = op.attr("shape").Shape();
  Require(AreCompatible(shape, expected), "Shape of tensor {} is not compatible with expected shape {}",
          shape, expected);
}

void EnsureShape(OpContext& op) {
  RequireExpectedShape(op, DimsOfInput(op, 0));
  op.SetOutput(0, op.InputExpression(0));
}

void EnsuredShape(ShapeContext& op) {
  const PartialShape& given = op.Input(0).shape;
  const PartialShape& expected = op.attr("shape").Shape();
  RequireExpectedShape(op, given);
  op.Output(0).shape = given && expected ? MergeDims(*given, *expected) : given ? given : expected;
}

Value BroadcastToOp(OpContext& op) { return BroadcastTo(op.Input("input"), op.KnownShape("shape")); }

// Unlike KnownShape, this never gives an unknown size.
Dims ShapeArgument(const OpContext& op, InputName input) {
  Dims dims = op.Known(op.Input(input, 1)).ToInts();
  for (const int64_t size : dims) Require(size >= 0, "shape {} has a negative size", dims);
  return dims;
}

Value BroadcastArgs(OpContext& op) {
  return Sizes(op, BroadcastDims(ShapeArgument(op, "s0"), ShapeArgument(op, "s1")));
}

// The axes to sum over, so that the gradient of a broadcast result has each operand's size.
Values BroadcastGradientArgs(OpContext& op) {
  const Dims shapes[] = {ShapeArgument(op, "s0"), ShapeArgument(op, "s1")};
  const size_t rank = BroadcastDims(shapes[0], shapes[1]).size();
  Values results;
  for (const Dims& shape : shapes) {
    const Dims aligned = Dims(rank - shape.size(), 1) + shape;
    Dims axes;
    for (size_t axis = 0; axis < rank; ++axis) {
      if (aligned[axis] == 1 && shapes[0] != shapes[1]) axes.push_back(axis);
    }
    results.push_back(Sizes(op, axes));
  }
  return results;
}

Values ConcatOffset(OpContext& op) {
  const Dims first = ShapeArgument(op, 1);
  const int axis = CanonicalAxis(op.KnownInt("concat_dim"), std::ssize(first));
  const Dims others = OtherAxes({axis}, std::ssize(first));
  Dims offset(first.size());
  Values offsets;
  for (int i = 1; i < op.num_inputs(); ++i) {
    const Dims dims = ShapeArgument(op, i);
    Require(dims.size() == first.size() && Pick(dims, others) == Pick(first, others),
            "shapes {} and {} must agree on every axis but {}", first, dims, axis);
    offsets.push_back(Sizes(op, offset));
    offset[axis] = CheckedSum(offset[axis], dims[axis]);
  }
  return offsets;
}

Value Fill(OpContext& op) {
  const Value value = op.Input("value");
  Require(value.rank() <= 1 && value.size() == 1, "value must be a scalar, got shape {}", value.dims());
  return BroadcastTo(Reshape(value, {}), op.KnownShape("dims"));
}

// Zeros serve as well where the contents are left open.
Value Empty(OpContext& op) { return op.builder().Zeros(op.output_dtype(), op.KnownShape("shape")); }

Value ZerosLikeOp(OpContext& op) { return ZerosLike(op.Input("x")); }

Value OnesLike(OpContext& op) { return FullLike(op.Input("x"), 1); }

// A wide element is a last axis of narrow ones.
Dims BitcastDims(Dims dims, DType from, DType to) {
  const auto old_size = static_cast<int64_t>(ElementSize(from));
  const auto new_size = static_cast<int64_t>(ElementSize(to));
  if (old_size > new_size) dims.push_back(old_size / new_size);
  if (old_size < new_size) {
    Require(!dims.empty() && (dims.back() == new_size / old_size || dims.back() == kUnknownDim),
            "to bitcast {} to {}, the last size must be {}, got shape {}", from, to, new_size / old_size,
            dims);
    dims.pop_back();
  }
  return dims;
}

Value BitcastOp(OpContext& op) {
  const Value x = op.Input("input");
  if (ElementSize(x.dtype()) != ElementSize(op.output_dtype())) throw NotLowerable();
  return Bitcast(x, op.output_dtype());
}

Tensor BitcastToOtherWidth(HostContext& op) {
  const Tensor& x = op.Input("input");
  // A window on a buffer need not be aligned for the wider elements.
  const bool aligned = reinterpret_cast<uintptr_t>(x.bytes()) % ElementSize(op.output_dtype()) == 0;
  return (aligned ? x : x.Clone())
      .Bitcast(op.output_dtype(), BitcastDims(x.dims(), x.dtype(), op.output_dtype()));
}

void BitcastShape(ShapeContext& op) {
  const InferredValue& x = op.Input("input");
  if (x.shape) op.Output(0).shape = BitcastDims(*x.shape, x.dtype, op.output_dtype());
}

Value OneHot(OpContext& op) {
  const Value indices = AsIndices(op.Input("indices"));
  const int64_t axis = op.attr("axis").Int();
  Require(axis >= -1 && axis <= indices.rank(), "axis must be -1 or in [0, {}], got {}", indices.rank(),
          axis);
  op.Input("depth", 0);
  const Value column = ExpandDims(indices, static_cast<int>(axis));
  Dims dims = column.partial_dims();
  dims[CanonicalAxis(axis, column.rank())] = op.KnownShape("depth")[0];
  const Value classes = op.builder().Iota(indices.dtype(), dims, static_cast<int>(axis));
  return Select(Equal(column, classes), op.Input("on_value", 0), op.Input("off_value", 0));
}

Value InvertPermutation(OpContext& op) {
  const Value x = op.Input("x", 1);
  const Value positions = op.builder().Iota(x.dtype(), x.dims());
  const Value inverse = Scatter(ZerosLike(x), x, positions, Combiner::kReplace);
  CheckIndices(x, x.size(), "x");
  Check(Equal(Gather(inverse, x), positions), Code::kInvalidArgument, "{} appears twice in the permutation",
        {x});
  return inverse;
}

Value UnravelIndex(OpContext& op) {
  const Value indices = op.Input("indices");
  const Value dims = Cast(op.Input("dims", 1), DType::kI64);
  Require(indices.rank() <= 1, "indices must be a scalar or a vector, got shape {}", indices.partial_dims());
  const Value flat = Cast(indices, DType::kI64);
  Check(dims > 0, Code::kInvalidArgument, "dims{index} = {} must be positive", {dims});
  Check(ReduceAll(Cast(dims, DType::kF64), Combiner::kMultiply) < 0x1p63, Code::kInvalidArgument,
        "the product of dims does not fit in int64");
  Check((flat >= 0) & (flat < ReduceAll(dims, Combiner::kMultiply)), Code::kInvalidArgument,
        "indices{index} = {} is out of range for the given dims", {flat});
  const Value sizes = indices.rank() == 0 ? dims : ExpandDims(dims, 1);
  const Value spans = Reverse(Scan(Reverse(sizes, {0}), Combiner::kMultiply, 0), {0});
  return Cast(flat % spans / (spans / sizes), indices.dtype());
}

const Registration kOps([](Registry& r) {
  r.Lower({"Shape", "ShapeN"}, ShapeOp).OrOnHost(ShapeOnHost).Shape(ShapeOfShape);
  r.Lower("Size", SizeOp).OrOnHost(SizeOnHost).Shape(ScalarShape);
  r.Lower("Rank", RankOp).OrOnHost(RankOnHost).Shape(ScalarShape);
  r.Lower("Reshape", ReshapeOp).Shape(ShapeFromSecondInput).HostMemory({"shape"});
  r.Lower("ExpandDims", ExpandDimsOp).HostMemory({"dim"});
  r.Lower("Squeeze", SqueezeOp);
  r.Lower("EnsureShape", EnsureShape).Shape(EnsuredShape);
  r.Lower("BroadcastTo", BroadcastToOp).Shape(ShapeFromSecondInput).HostMemory({"shape"});
  r.Lower("BroadcastArgs", BroadcastArgs).HostMemory({"s0", "s1"});
  r.Lower("BroadcastGradientArgs", BroadcastGradientArgs).HostMemory({"s0", "s1"});
  r.Lower("ConcatOffset", ConcatOffset).HostMemory({"concat_dim", "shape"});
  r.Lower("Fill", Fill).HostMemory({"dims"});
  r.Lower("Empty", Empty).HostMemory({"shape"});
  r.Lower("ZerosLike", ZerosLikeOp).Where("T", kMovable);
  r.Lower("OnesLike", OnesLike);
  r.Lower("Bitcast", BitcastOp).OrOnHost(BitcastToOtherWidth).Shape(BitcastShape);
  r.Lower("OneHot", OneHot).HostMemory({"depth"});
  r.Lower("InvertPermutation", InvertPermutation);
  r.Lower("UnravelIndex", UnravelIndex);
});

}  // namespace
}  // namespace millrace::ops
