#include <bit>
#include <numbers>

#include "gpu/rules/rules.h"

namespace millrace::gpu {
namespace {

using ir::FftKind;
using ir::Value;

// A stage is one pass over memory, during which a GPU has time for about this many complex products an
// element.
constexpr int64_t kLargestRadix = 32;
// Bluestein's method makes five passes or more over twice the data, so up to here the plain definition wins.
constexpr int64_t kLargestPrime = 127;

// scale * exp(2 pi i turns / period), or the conjugate for a forward transform, in double precision.
Value Roots(Value turns, int64_t period, FftKind kind, double scale = 1) {
  const double step = (kind == FftKind::kForward ? -2 : 2) * std::numbers::pi / static_cast<double>(period);
  const Value angle = Cast(turns % period, DType::kF64) * step;
  return Complex(Cos(angle) * scale, Sin(angle) * scale);
}

Value Table(ir::Builder& builder, int64_t rows, int64_t columns) {
  return builder.Iota(DType::kI64, {rows, columns}, 0) * builder.Iota(DType::kI64, {rows, columns}, 1);
}

double ScaleOf(FftKind kind, int64_t length) {
  return kind == FftKind::kInverse ? 1 / static_cast<double>(length) : 1;
}

// All of these take [rows, length].

Value ByDefinition(Value z, FftKind kind) {
  const int64_t length = z.dim(1);
  return MatMul(
      z, Cast(Roots(Table(z.builder(), length, length), length, kind, ScaleOf(kind, length)), z.dtype()));
}

// One stage of Cooley and Tukey's decimation in frequency.
Value ByRadix(Value z, FftKind kind, int64_t radix) {
  const int64_t rows = z.dim(0);
  const int64_t rest = z.dim(1) / radix;
  const auto swap = [&](Value x, int64_t outer, int64_t inner) {
    return Transpose(Reshape(x, {rows, outer, inner}), {0, 2, 1});
  };
  const Value mixed = Reshape(ByDefinition(Collapse(swap(z, radix, rest), 0, 2), kind), {rows, rest, radix});
  const Value turned = mixed * Cast(Roots(Table(z.builder(), rest, radix), z.dim(1), kind), z.dtype());
  return swap(Fft(Collapse(swap(turned, rest, radix), 0, 2), kind), radix, rest);
}

// Bluestein: a convolution with a chirp, by transforms whose length is a power of two.
Value ByChirp(Value z, FftKind kind) {
  const int64_t length = z.dim(1);
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  const Value at = z.builder().Iota(DType::kI64, {length});
  const Value chirp = Roots(at * at, 2 * length, kind);
  const Value wrapped = ir::Concat(
      {PadAxis(chirp, 0, 0, 0, padded - 2 * length + 1), Reverse(SliceAxis(chirp, 0, 1, length - 1), {0})},
      0);
  const Value filter = Fft(Conjugate(wrapped), FftKind::kForward) * ScaleOf(kind, length);
  const Value spectrum =
      Fft(PadAxis(z * Cast(chirp, z.dtype()), 0, 1, 0, padded - length), FftKind::kForward);
  const Value convolved = Fft(spectrum * Cast(filter, z.dtype()), FftKind::kInverse);
  return SliceAxis(convolved, 1, 0, length) * Cast(chirp, z.dtype());
}

Value Transform(Value z, FftKind kind) {
  const int64_t length = z.dim(1);
  if (length == 1) return z;
  int64_t radix = std::min(length, kLargestRadix);
  while (length % radix != 0) --radix;
  if (radix == length || (radix == 1 && length <= kLargestPrime)) return ByDefinition(z, kind);
  return radix > 1 ? ByRadix(z, kind, radix) : ByChirp(z, kind);
}

}  // namespace

passes::Replacement ExpandFft(Value x, const passes::Surroundings& /*around*/) {
  if (x->opcode != ir::Opcode::kFft || x.is_constant() || x.size() == 0) return {};
  const Value z = x.operand(0);
  switch (const FftKind kind = x->attributes.fft) {
    case FftKind::kReal: return SliceAxis(Fft(Cast(z, x.dtype()), FftKind::kForward), -1, 0, x.dim(-1));
    case FftKind::kInverseReal: {
      const Value mirror = Conjugate(Reverse(SliceAxis(z, -1, 1, x.dim(-1) - z.dim(-1)), {-1}));
      return Real(Fft(ir::Concat({z, mirror}, -1), FftKind::kInverse));
    }
    default: return Reshape(Transform(Reshape(z, {z.size() / z.dim(-1), z.dim(-1)}), kind), x.dims());
  }
}

}  // namespace millrace::gpu
