// Elementwise arithmetic, and the gradient ops that go with it.

#include "hlo/formulas.h"
#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Value Square(Value x) { return x * x; }
Value Reciprocal(Value x) { return 1 / x; }
Value Angle(OpContext& op) { return Cast(Atan2(Imag(op.Input(0)), Real(op.Input(0))), op.output_dtype()); }

Value RoundToEven(Value x) {
  if (IsComplex(x.dtype())) return Complex(Round(Real(x)), Round(Imag(x)));
  return IsInteger(x.dtype()) ? x : Round(x);
}

// For the ops whose schema lets the result's dtype contradict the input's.
template <Value (*kLowering)(OpContext&)>
Value WithMatchingTypes(OpContext& op) {
  const Value result = kLowering(op);
  Require(result.dtype() == op.output_dtype(), "Tout must be {} for this input, got {}", result.dtype(),
          op.output_dtype());
  return result;
}

// Where the result is empty, nothing is divided and so nothing can fail.
bool HasElements(Value x) { return !Contains(x.partial_dims(), 0); }

template <Value (*kDivision)(Value, Value)>
Value Division(OpContext& op) {
  const Value result = kDivision(op.Input("x"), op.Input("y"));
  if (HasElements(result)) CheckDivisor(op.Input("y"));
  return result;
}

Value Quotient(Value x, Value y) { return x / y; }
Value TruncatedRemainder(Value x, Value y) { return x % y; }

Value TruncatedQuotient(Value x, Value y) {
  const Value quotient = x / y;
  return IsFloat(x.dtype()) ? Select(quotient < 0, Ceil(quotient), Floor(quotient)) : quotient;
}

// Whether truncation rounded the quotient up.
Value RoundedUp(Value remainder, Value y) { return NotEqual(remainder, 0) & ((remainder < 0) ^ (y < 0)); }

Value FlooredQuotient(Value x, Value y) {
  if (!IsInteger(x.dtype())) return Floor(x / y);
  const Value quotient = x / y;
  return IsSigned(x.dtype()) ? quotient - Cast(RoundedUp(x - quotient * y, y), x.dtype()) : quotient;
}

Value FlooredRemainder(Value x, Value y) {
  const Value remainder = x % y;
  return Select(RoundedUp(remainder, y), remainder + y, remainder);
}

Value Pow(OpContext& op) {
  const Value exponent = op.Input("y");
  const Value power = Power(op.Input("x"), exponent);
  if (IsSigned(power.dtype()) && HasElements(power)) {
    Check(exponent >= 0, Code::kInvalidArgument, "Integers to negative integer powers are not allowed");
  }
  return power;
}

Value SquaredDifference(Value x, Value y) {
  const Value difference = x - y;
  return Conjugate(difference) * difference;
}

// As in C's annex G: a complex infinity times a number stays infinite, even if its other part is NaN.
Value ProductKeepingInfinity(Value x, Value y) {
  const Value product = x * y;
  if (!IsComplex(x.dtype())) return product;
  const auto heading = [](Value z) {
    const auto of_part = [](Value part) { return Select(Equal(Abs(part), kInfinity), Sign(part), 0); };
    const Value infinite = Complex(of_part(Real(z)), of_part(Imag(z)));
    return Select(Equal(infinite, 0), z, infinite);
  };
  const Value way = heading(x) * heading(y);
  return Select(IsNan(Real(product)) & IsNan(Imag(product)),
                Complex(Real(way) * kInfinity, Imag(way) * kInfinity), product);
}

Value DivNoNan(Value x, Value y) { return Select(Equal(y, 0), 0, x / y); }
Value MulNoNan(Value x, Value y) { return Select(Equal(y, 0), 0, x * y); }
Value Xdivy(Value x, Value y) { return Select(Equal(x, 0), 0, x / y); }
Value Xlogy(Value x, Value y) { return Select(Equal(x, 0), 0, x * Log(y)); }
Value Xlog1py(Value x, Value y) { return Select(Equal(x, 0), 0, ProductKeepingInfinity(x, Log1p(y))); }

// Floats of one sign are ordered as their bits are, so a neighbour is one integer away.
Value NextAfter(Value from, Value to) {
  const DType integer = from.dtype() == DType::kF64 ? DType::kI64 : DType::kI32;
  const Value bits = Bitcast(from, integer);
  const Value target = Bitcast(to, integer);
  const Value magnitude_mask = HighestOf(from.builder(), integer);
  const Value magnitude = bits & magnitude_mask;
  const Value target_magnitude = target & magnitude_mask;
  const Value shrinks = ((bits ^ target) < 0) | (magnitude > target_magnitude);
  const Value least_towards_target = (target & ~magnitude_mask) | 1;
  const Value next = Select(Equal(magnitude, 0), least_towards_target, Select(shrinks, bits - 1, bits + 1));
  const Value arrived = Equal(bits, target) | Equal(magnitude | target_magnitude, 0);
  return Select(IsNan(from) | IsNan(to), from + to, Bitcast(Select(arrived, target, next), from.dtype()));
}

Value AddN(OpContext& op) {
  const Value first = op.Input(0);
  Value sum = Widen(first);
  for (int i = 1; i < op.num_inputs(); ++i) sum = sum + Widen(InputShapedLike(op, i, sum));
  return Cast(sum, first.dtype());
}

Value ClipByValue(OpContext& op) {
  const Value x = op.Input("t");
  const auto bound = [&](const char* name) {
    return op.Input(name).rank() == 0 ? op.Input(name) : InputShapedLike(op, name, x);
  };
  return Clip(x, bound("clip_value_min"), bound("clip_value_max"));
}

Value Cross(OpContext& op) {
  const Value a = op.Input("a");
  const Value b = InputShapedLike(op, "b", a);
  Require(a.rank() >= 1 && a.dim(-1) == 3, "a must end in an axis of size 3, got shape {}", a.partial_dims());
  const auto rotated = [](Value x, int64_t by) {
    return Widen(Concat({SliceAxis(x, -1, by, 3 - by), SliceAxis(x, -1, 0, by)}, -1));
  };
  return Cast(rotated(a, 1) * rotated(b, 2) - rotated(a, 2) * rotated(b, 1), a.dtype());
}

// Clears the bits that a cast to the float type `narrow` would round away.
Value TruncateMantissa(Value x, DType narrow) {
  if (IsComplex(x.dtype())) {
    return Complex(TruncateMantissa(Real(x), narrow), TruncateMantissa(Imag(x), narrow));
  }
  if (!IsFloat(x.dtype()) || ElementSize(narrow) >= ElementSize(x.dtype())) return x;
  const int64_t kept = -(int64_t{1} << (hlo::MantissaBits(x.dtype()) - hlo::MantissaBits(narrow)));
  const Value bits = Bitcast(x, x.dtype() == DType::kF64 ? DType::kI64 : DType::kI32);
  return Select(IsNan(x), x, Bitcast(bits & kept, x.dtype()));
}

void CastOp(OpContext& op) {
  const DType from = op.attr("SrcT").Type();
  const DType to = op.attr("DstT").Type();
  if (from == to) return op.SetOutput(0, op.InputExpression("x"));
  if (!kPlain.Has(StorageType(from)) || !kPlain.Has(StorageType(to))) {
    Fail(Code::kUnimplemented, "Cast {} to {} is not supported", from, to);
  }
  Value x = AsStorage(op.Input("x"));
  const bool can_truncate = IsComplex(from) ? IsComplex(to) : kInexact.Has(to);
  if (op.attr("Truncate").Bool() && can_truncate) x = TruncateMantissa(x, RealPartType(to));
  op.SetOutput(0, Bitcast(Cast(x, StorageType(to)), to));
}

// Each takes the forward op's result y, and the gradient dy that arrives there.
Value ReciprocalGrad(Value y, Value dy) { return -dy * Conjugate(y * y); }
Value SqrtGrad(Value y, Value dy) { return 0.5 * dy / Conjugate(y); }
Value RsqrtGrad(Value y, Value dy) { return -0.5 * (dy * Conjugate(y)) * Conjugate(y * y); }

void AddUnaryOps(Registry& r) {
  using enum Opcode;
  r.Lower("Abs", UnaryOp<kAbs>);
  r.Lower("Neg", UnaryOp<kNegate>);
  r.Lower("Sign", UnaryOp<kSign>);
  r.Lower("Floor", UnaryOp<kFloor>);
  r.Lower("Ceil", UnaryOp<kCeil>);
  r.Lower({"Round", "Rint"}, UnaryFormula<RoundToEven>);
  r.Lower("Square", UnaryFormula<Square>);
  r.Lower({"Reciprocal", "Inv"}, UnaryFormula<Reciprocal>);
  r.Lower("Sqrt", UnaryOp<kSqrt>);
  r.Lower("Rsqrt", UnaryOp<kRsqrt>);
  r.Lower("Exp", UnaryOp<kExp>);
  r.Lower("Expm1", UnaryOp<kExpm1>);
  r.Lower("Log", UnaryOp<kLog>);
  r.Lower("Log1p", UnaryOp<kLog1p>);
  r.Lower("Lgamma", UnaryOp<kLgamma>);
  r.Lower("Sin", UnaryOp<kSin>);
  r.Lower("Cos", UnaryOp<kCos>);
  r.Lower("Tan", UnaryOp<kTan>);
  r.Lower("Asin", UnaryOp<kAsin>);
  r.Lower("Acos", UnaryOp<kAcos>);
  r.Lower("Atan", UnaryOp<kAtan>);
  r.Lower("Sinh", UnaryOp<kSinh>);
  r.Lower("Cosh", UnaryOp<kCosh>);
  r.Lower("Asinh", UnaryOp<kAsinh>);
  r.Lower("Acosh", UnaryOp<kAcosh>);
  r.Lower("Atanh", UnaryOp<kAtanh>);
  r.Lower("Real", WithMatchingTypes<UnaryOp<kReal>>);
  r.Lower("Imag", WithMatchingTypes<UnaryOp<kImag>>);
  r.Lower("ComplexAbs", WithMatchingTypes<UnaryOp<kAbs>>);
  r.Lower("Angle", Angle);
  r.Lower("Conj", UnaryFormula<Conjugate>).Where("T", kComplexes);
  r.Lower({"Cast", "_HostCast"}, CastOp);
}

void AddBinaryOps(Registry& r) {
  using enum Opcode;
  r.Lower({"Add", "AddV2"}, BinaryOp<kAdd>).Where("T", kNumbers);
  r.Lower("Sub", BinaryOp<kSubtract>);
  r.Lower("Mul", BinaryOp<kMultiply>);
  r.Lower("Maximum", BinaryOp<kMaximum>);
  r.Lower("Minimum", BinaryOp<kMinimum>);
  r.Lower("Atan2", BinaryOp<kAtan2>);
  r.Lower("Complex", WithMatchingTypes<BinaryOp<kComplex>>);
  r.Lower({"Div", "RealDiv"}, Division<Quotient>);
  r.Lower("TruncateDiv", Division<TruncatedQuotient>);
  r.Lower("FloorDiv", Division<FlooredQuotient>).Where("T", kReals);
  r.Lower({"Mod", "TruncateMod"}, Division<TruncatedRemainder>);
  r.Lower("FloorMod", Division<FlooredRemainder>);
  r.Lower("Pow", Pow);
  r.Lower("SquaredDifference", BinaryFormula<SquaredDifference>);
  r.Lower("DivNoNan", BinaryFormula<DivNoNan>);
  r.Lower("MulNoNan", BinaryFormula<MulNoNan>);
  r.Lower("Xdivy", BinaryFormula<Xdivy>);
  r.Lower("Xlogy", BinaryFormula<Xlogy>);
  r.Lower("Xlog1py", BinaryFormula<Xlog1py>);
  r.Lower("NextAfter", BinaryFormula<NextAfter>);
}

const Registration kOps([](Registry& r) {
  AddUnaryOps(r);
  AddBinaryOps(r);
  r.Lower({"AddN", "AccumulateNV2"}, AddN).Where("T", kNumbers);
  r.Lower("ClipByValue", ClipByValue).Where("T", kNumbers);
  r.Lower("Cross", Cross);
  r.Lower({"ReciprocalGrad", "InvGrad"}, GradientFormula<ReciprocalGrad>);
  r.Lower("SqrtGrad", GradientFormula<SqrtGrad>);
  r.Lower("RsqrtGrad", GradientFormula<RsqrtGrad>);
});

}  // namespace
}  // namespace millrace::ops
