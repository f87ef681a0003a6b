#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/dtype.h"

namespace millrace::ir {

// Every opcode is total: no value traps. Where TensorFlow reports an error, the lowering adds a check.

// clang-format off
// X(name, text, dtypes). The result has the operand's dtype, except that abs, real and imag of a complex
// number give its part's, and is-finite gives bool.
#define MILLRACE_UNARY_OPCODES(X) \
  X(Abs, "abs", kNumbers) \
  X(Negate, "negate", kNumbers) \
  X(Sign, "sign", kNumbers) \
  X(Floor, "floor", kFloats) \
  X(Ceil, "ceil", kFloats) \
  X(Round, "round-nearest-even", kFloats) \
  X(Sqrt, "sqrt", kInexact) \
  X(Rsqrt, "rsqrt", kInexact) \
  X(Cbrt, "cbrt", kFloats) \
  X(Exp, "exponential", kInexact) \
  X(Expm1, "exponential-minus-one", kInexact) \
  X(Log, "log", kInexact) \
  X(Log1p, "log-plus-one", kInexact) \
  X(Logistic, "logistic", kInexact) \
  X(Sin, "sine", kInexact) \
  X(Cos, "cosine", kInexact) \
  X(Tan, "tan", kInexact) \
  X(Asin, "asin", kInexact) \
  X(Acos, "acos", kInexact) \
  X(Atan, "atan", kInexact) \
  X(Sinh, "sinh", kInexact) \
  X(Cosh, "cosh", kInexact) \
  X(Tanh, "tanh", kInexact) \
  X(Asinh, "asinh", kInexact) \
  X(Acosh, "acosh", kInexact) \
  X(Atanh, "atanh", kInexact) \
  X(Erf, "erf", kFloats) \
  X(Erfc, "erfc", kFloats) \
  X(Lgamma, "lgamma", kFloats) \
  X(Not, "not", kIntegers | kBools) \
  X(Popcount, "popcnt", kIntegers) \
  X(LeadingZeros, "count-leading-zeros", kIntegers) \
  X(IsFinite, "is-finite", kFloats) \
  X(Real, "real", kComplexes) \
  X(Imag, "imag", kComplexes)

// Both operands have one type, and so has the result, except for complex.
// - Integers wrap. Division truncates; x / 0 is all ones, x % 0 is x, and lowest / -1 is lowest.
// - An integer to a negative power is 0, unless the base is 1 or -1.
// - maximum and minimum give NaN if either operand is one; which of two zeros they give is open.
// - A shift count is read as unsigned, and one past the width shifts every bit out.
#define MILLRACE_BINARY_OPCODES(X) \
  X(Add, "add", kNumbers) \
  X(Subtract, "subtract", kNumbers) \
  X(Multiply, "multiply", kNumbers) \
  X(Divide, "divide", kNumbers) \
  X(Remainder, "remainder", kReals) \
  X(Power, "power", kNumbers) \
  X(Maximum, "maximum", kReals) \
  X(Minimum, "minimum", kReals) \
  X(Atan2, "atan2", kFloats) \
  X(And, "and", kIntegers | kBools) \
  X(Or, "or", kIntegers | kBools) \
  X(Xor, "xor", kIntegers | kBools) \
  X(ShiftLeft, "shift-left", kIntegers) \
  X(ShiftRightArithmetic, "shift-right-arithmetic", kIntegers) \
  X(ShiftRightLogical, "shift-right-logical", kIntegers) \
  X(Complex, "complex", (DTypeSet{DType::kF32, DType::kF64}))

// The text is the direction of an HLO compare. The result is bool.
#define MILLRACE_COMPARE_OPCODES(X) \
  X(Equal, "EQ", kPlain | kStrings) \
  X(NotEqual, "NE", kPlain | kStrings) \
  X(Less, "LT", kReals | kBools) \
  X(LessEqual, "LE", kReals | kBools)

// The dtypes are the first operand's. ir/value.h says what each means.
#define MILLRACE_OTHER_OPCODES(X) \
  X(Select, "select", kBools) \
  X(Convert, "convert", kPlain) \
  X(Bitcast, "bitcast-convert", kPlain | kQuantized) \
  X(Parameter, "parameter", kMovable) \
  X(Constant, "constant", kMovable) \
  X(Iota, "iota", kReals) \
  X(Broadcast, "broadcast", kMovable) \
  X(Reshape, "reshape", kMovable) \
  X(Transpose, "transpose", kMovable) \
  X(Slice, "slice", kMovable) \
  X(Reverse, "reverse", kMovable) \
  X(Pad, "pad", kMovable) \
  X(Concatenate, "concatenate", kMovable) \
  X(DynamicSlice, "dynamic-slice", kMovable) \
  X(DynamicUpdateSlice, "dynamic-update-slice", kMovable) \
  X(Gather, "gather", kMovable) \
  X(Scatter, "scatter", kMovable) \
  X(Reduce, "reduce", kPlain) \
  X(Scan, "scan", kPlain) \
  X(ReduceWindow, "reduce-window", kReals) \
  X(SelectAndScatter, "select-and-scatter", kReals) \
  X(Dot, "dot", kNumbers) \
  X(Convolution, "convolution", kReals) \
  X(TopK, "top-k", kReals) \
  X(Fft, "fft", (kComplexes | DTypeSet{DType::kF32, DType::kF64})) \
  X(Philox, "philox", DTypeSet{DType::kU32}) \
  X(Check, "check", kBools) \
  X(While, "while", kMovable) \
  X(Conditional, "conditional", DTypeSet{DType::kI32}) \
  X(GetTupleElement, "get-tuple-element", DTypeSet{DType::kInvalid})
// clang-format on

#define MILLRACE_OPCODES(X) \
  MILLRACE_UNARY_OPCODES(X) MILLRACE_BINARY_OPCODES(X) MILLRACE_COMPARE_OPCODES(X) MILLRACE_OTHER_OPCODES(X)

// What a value can hold. Back ends move a string as 24 plain bytes, and make results own theirs at the end.
inline constexpr DTypeSet kMovable = kPlain | kQuantized | kStrings;

enum class Opcode : uint8_t {
#define MILLRACE_ENUMERATOR(name, text, dtypes) k##name,
  MILLRACE_OPCODES(MILLRACE_ENUMERATOR)
#undef MILLRACE_ENUMERATOR
};

struct OpcodeInfo {
  std::string_view text;
  DTypeSet dtypes;
};

inline constexpr OpcodeInfo kOpcodes[] = {
#define MILLRACE_INFO(name, text, dtypes) {text, dtypes},
    MILLRACE_OPCODES(MILLRACE_INFO)
#undef MILLRACE_INFO
};

constexpr const OpcodeInfo& InfoOf(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)]; }
constexpr bool IsUnary(Opcode opcode) { return opcode < Opcode::kAdd; }
constexpr bool IsCompare(Opcode opcode) { return opcode >= Opcode::kEqual && opcode < Opcode::kSelect; }
// Comparisons included.
constexpr bool IsBinary(Opcode opcode) { return opcode >= Opcode::kAdd && opcode < Opcode::kSelect; }
// Element i of the result depends only on element i of each operand.
constexpr bool IsElementwise(Opcode opcode) { return opcode <= Opcode::kBitcast; }

// How reduce, scan, reduce-window and scatter join two elements. Only scatter can replace.
enum class Combiner : uint8_t { kAdd, kMultiply, kMaximum, kMinimum, kAnd, kOr, kReplace };

constexpr Opcode OpcodeOf(Combiner combiner) {
  constexpr Opcode kJoins[] = {Opcode::kAdd, Opcode::kMultiply, Opcode::kMaximum, Opcode::kMinimum,
                               Opcode::kAnd, Opcode::kOr,       Opcode::kSelect};
  return kJoins[static_cast<int>(combiner)];
}

enum class FftKind : uint8_t { kForward, kInverse, kReal, kInverseReal };

}  // namespace millrace::ir
