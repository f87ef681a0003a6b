// Comparisons, selection, and ops on bools and bits.

#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

bool CanBroadcast(const Dims& a, const Dims& b) {
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const int64_t left = a[a.size() - i];
    const int64_t right = b[b.size() - i];
    if (left != right && left != 1 && right != 1) return false;
  }
  return true;
}

template <Opcode kOpcode>
Value Equality(OpContext& op) {
  const Value x = AsStorage(op.Input("x"));
  const Value y = AsStorage(op.Input("y"));
  if (!op.attr("incompatible_shape_error").Bool() && !CanBroadcast(x.dims(), y.dims())) {
    return op.builder().Full(DType::kBool, {}, kOpcode == Opcode::kNotEqual);
  }
  return Binary(kOpcode, x, y);
}

Value Greater(OpContext& op) { return op.Input("x") > op.Input("y"); }
Value GreaterEqual(OpContext& op) { return op.Input("x") >= op.Input("y"); }

Value ApproximateEqual(OpContext& op) {
  const Value x = op.Input("x");
  return Abs(x - InputShapedLike(op, "y", x)) <= op.attr("tolerance").Float();
}

Value IsInfOp(OpContext& op) { return Equal(Abs(op.Input("x")), kInfinity); }
Value IsNanOp(OpContext& op) { return IsNan(op.Input("x")); }

// The condition is a scalar, has the shape of the choices, or picks whole rows of them.
Value SelectV1(OpContext& op) {
  const Value if_true = op.Input("t");
  const Value if_false = InputShapedLike(op, "e", if_true);
  const Value condition = op.Input("condition");
  const int rank = condition.rank();
  Require(rank <= if_true.rank() && (rank <= 1 || rank == if_true.rank()) &&
              MergeDims(condition.partial_dims(), if_true.partial_dims().sub(0, rank)),
          "a condition of shape {} cannot choose between tensors of shape {}", condition.partial_dims(),
          if_true.partial_dims());
  return Select(AlignLeft(condition, if_true.rank()), if_true, if_false);
}

Value SelectV2(OpContext& op) { return Select(op.Input("condition"), op.Input("t"), op.Input("e")); }

Value ShiftCount(Value count) { return Clamp(count, 0, 8 * ElementSize(count.dtype()) - 1); }
Value LeftShift(Value x, Value count) { return ShiftLeft(x, ShiftCount(count)); }
Value RightShift(Value x, Value count) {
  // Past the width, an arithmetic shift leaves only the sign, as the longest one within it does.
  return IsSigned(x.dtype()) ? Binary(Opcode::kShiftRightArithmetic, x, Maximum(count, 0))
                             : ShiftRightLogical(x, ShiftCount(count));
}

Value PopulationCount(OpContext& op) { return Cast(Popcount(op.Input("x")), DType::kU8); }

const Registration kOps([](Registry& r) {
  using enum Opcode;
  r.Lower("Equal", Equality<kEqual>);
  r.Lower("NotEqual", Equality<kNotEqual>);
  r.Lower("Less", BinaryOp<kLess>);
  r.Lower("LessEqual", BinaryOp<kLessEqual>);
  r.Lower("Greater", Greater);
  r.Lower("GreaterEqual", GreaterEqual);
  r.Lower("ApproximateEqual", ApproximateEqual).Where("T", kInexact);
  r.Lower("IsFinite", UnaryOp<kIsFinite>);
  r.Lower("IsInf", IsInfOp);
  r.Lower("IsNan", IsNanOp);
  r.Lower("Select", SelectV1);
  r.Lower("SelectV2", SelectV2);
  r.Lower({"LogicalNot", "Invert"}, UnaryOp<kNot>);
  r.Lower({"LogicalAnd", "BitwiseAnd"}, BinaryOp<kAnd>);
  r.Lower({"LogicalOr", "BitwiseOr"}, BinaryOp<kOr>);
  r.Lower("BitwiseXor", BinaryOp<kXor>);
  r.Lower("LeftShift", BinaryFormula<LeftShift>);
  r.Lower("RightShift", BinaryFormula<RightShift>);
  r.Lower("PopulationCount", PopulationCount);
});

}  // namespace
}  // namespace millrace::ops
