// The gradients of the elementwise instructions.

#include <numbers>

#include "gradients/symbolic/reverse_mode.h"

namespace millrace::gradients {
namespace {

using namespace ir;
using enum Opcode;

// Where no gradient arrives, as on the side that a select drops, an infinite slope must not make a NaN. It is
// the slope that is cleared, so that the result stays linear in dy and can be differentiated again.
Value Chain(Value dy, Value slope) {
  const Value is_finite =
      IsComplex(slope.dtype()) ? IsFinite(Real(slope)) & IsFinite(Imag(slope)) : IsFinite(slope);
  return dy * Conjugate(Select(is_finite | NotEqual(dy, 0), slope, 0));
}

Value UnarySlope(Value y) {
  const Value x = y.operand(0);
  switch (y->opcode) {
    case kSqrt: return 0.5 / y;
    case kRsqrt: return -0.5 * y / x;
    case kCbrt: return 1 / (3 * y * y);
    case kExp: return y;
    case kExpm1: return Exp(x);
    case kLog: return 1 / x;
    case kLog1p: return 1 / (1 + x);
    case kLogistic: return y * (1 - y);
    case kSin: return Cos(x);
    case kCos: return -Sin(x);
    case kTan: return 1 + y * y;
    case kAsin: return Rsqrt((1 - x) * (1 + x));
    case kAcos: return -Rsqrt((1 - x) * (1 + x));
    case kAtan: return 1 / (1 + x * x);
    case kSinh: return Cosh(x);
    case kCosh: return Sinh(x);
    case kTanh: return 1 - y * y;
    case kAsinh: return 1 / Cosh(y);
    case kAcosh: return 1 / Sinh(y);
    case kAtanh: return 1 / ((1 - x) * (1 + x));
    case kErf: return 2 * std::numbers::inv_sqrtpi * Exp(-x * x);
    case kErfc: return -2 * std::numbers::inv_sqrtpi * Exp(-x * x);
    default: FailWithoutGradient(y);
  }
}

Value BinarySlope(Value y, bool of_first) {
  const Value a = y.operand(0);
  const Value b = y.operand(1);
  switch (y->opcode) {
    case kMultiply: return of_first ? b : a;
    case kDivide: return of_first ? 1 / b : -y / b;
    case kRemainder: return of_first ? FullLike(y, 1) : Round((y - a) / b);
    case kPower:
      return of_first ? b * Power(a, Select(Equal(b, 0), 1, b - 1))
                      : y * Log(Select(IsComplex(a.dtype()) ? NotEqual(a, 0) : a > 0, a, 1));
    case kAtan2: return (of_first ? b : -a) / (a * a + b * b);
    default: FailWithoutGradient(y);
  }
}

// A complex sign is z / |z|, which moves only at right angles to itself.
Value ComplexSignGradient(Value y, Value dy) {
  const Value length = Cast(Abs(y.operand(0)), y.dtype());
  const Value along = Cast(Real(Conjugate(y) * dy), y.dtype());
  return Chain(dy - y * along, Select(Equal(length, 0), 0, 1 / length));
}

// A tie splits evenly, which keeps the gradient of a smooth formula such as max(x, 0) + log1p(exp(-|x|))
// right.
Value ExtremeGradient(Value y, Value dy, int operand) {
  return Select(Equal(y.operand(operand), y), Select(Equal(y.operand(1 - operand), y), 0.5 * dy, dy), 0);
}

}  // namespace

Value ElementwiseGradient(Value y, Value dy, int operand) {
  const Value x = y.operand(operand);
  switch (y->opcode) {
    case kFloor:
    case kCeil:
    case kRound:
    case kBitcast: return {};
    case kSign: return IsComplex(x.dtype()) ? ComplexSignGradient(y, dy) : Value();
    case kAbs: return Cast(dy, x.dtype()) * Sign(x);
    case kNegate: return -dy;
    case kReal: return Complex(dy, 0);
    case kImag: return Complex(0, dy);
    case kComplex: return operand == 0 ? Real(dy) : Imag(dy);
    case kConvert: return Cast(dy, x.dtype());
    case kAdd: return dy;
    case kSubtract: return operand == 0 ? dy : -dy;
    case kMaximum:
    case kMinimum: return ExtremeGradient(y, dy, operand);
    case kSelect: return operand == 1 ? Select(y.operand(0), dy, 0) : Select(y.operand(0), 0, dy);
    default: return Chain(dy, IsUnary(y->opcode) ? UnarySlope(y) : BinarySlope(y, operand == 0));
  }
}

}  // namespace millrace::gradients
