#include "gpu/emitter/prelude.h"

namespace millrace::gpu {

// Branch cuts and signed zeros follow Kahan, "Branch Cuts for Complex Elementary Functions", and infinities
// follow annex G of the C standard.
std::string_view ComplexPrelude() {
  return R"kernel(
template <class T> struct alignas(2 * sizeof(T)) Pair { T re, im; };
typedef Pair<f32> c64;
typedef Pair<f64> c128;
#define Z Pair<T>

FUNCTION T Infinity() { return (T)As<f32>(0x7f800000); }
FUNCTION bool IsInfinite(T x) { return Abs(x) == Infinity<T>(); }
FUNCTION T WithSign(T x, T sign) { return MATH(copysign)(x, sign); }
// A product in which zero beats an infinity or a NaN.
FUNCTION T Scale(T a, T b) { return a == 0 && !IsFinite(b) ? a : b == 0 && !IsFinite(a) ? b : a * b; }
// Beyond this, z * z + 1 is z * z.
FUNCTION bool IsHuge(Z z) { return Abs(z.re) > T(1e9f) || Abs(z.im) > T(1e9f); }
FUNCTION Z TimesI(Z z) { return {-z.im, z.re}; }
FUNCTION Z OverI(Z z) { return {z.im, -z.re}; }

FUNCTION Z Complex(T re, T im) { return {re, im}; }
FUNCTION T Real(Z z) { return z.re; }
FUNCTION T Imag(Z z) { return z.im; }
FUNCTION T Abs(Z z) { return MATH(hypot)(z.re, z.im); }
FUNCTION Z Negate(Z z) { return {-z.re, -z.im}; }
FUNCTION u8 Equal(Z a, Z b) { return a.re == b.re && a.im == b.im; }
FUNCTION u8 NotEqual(Z a, Z b) { return !Equal(a, b); }
FUNCTION Z Add(Z a, Z b) { return {a.re + b.re, a.im + b.im}; }
FUNCTION Z Subtract(Z a, Z b) { return {a.re - b.re, a.im - b.im}; }
FUNCTION Z Multiply(Z a, Z b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
FUNCTION Z MultiplyAdd(Z a, Z b, Z sum) {
  return {MultiplyAdd(-a.im, b.im, MultiplyAdd(a.re, b.re, sum.re)),
          MultiplyAdd(a.im, b.re, MultiplyAdd(a.re, b.im, sum.im))};
}
FUNCTION Z Sign(Z z) { return Equal(z, Z{}) ? Z{} : Z{z.re / Abs(z), z.im / Abs(z)}; }

// Smith's method, and then the zeros and infinities that it turns into NaNs.
FUNCTION Z Divide(Z a, Z b) {
  const bool turns = Abs(b.re) < Abs(b.im);
  const Z top = turns ? OverI(a) : a, bottom = turns ? OverI(b) : b;
  const T ratio = bottom.im / bottom.re, size = bottom.re + bottom.im * ratio;
  const Z z = {(top.re + top.im * ratio) / size, (top.im - top.re * ratio) / size};
  if (z.re == z.re || z.im == z.im) return z;
  if (Equal(b, Z{})) return {WithSign(Infinity<T>(), b.re) * a.re, WithSign(Infinity<T>(), b.re) * a.im};
  const bool grows = (IsInfinite(a.re) || IsInfinite(a.im)) && IsFinite(b.re) && IsFinite(b.im);
  const bool shrinks = (IsInfinite(b.re) || IsInfinite(b.im)) && IsFinite(a.re) && IsFinite(a.im);
  if (!grows && !shrinks) return z;
  const Z huge = grows ? a : b;
  const Z unit = {WithSign((T)IsInfinite(huge.re), huge.re), WithSign((T)IsInfinite(huge.im), huge.im)};
  const Z direction = grows ? Multiply(unit, Z{b.re, -b.im}) : Multiply(a, Z{unit.re, -unit.im});
  const T length = grows ? Infinity<T>() : 0;
  return {length * direction.re, length * direction.im};
}

FUNCTION Z Sqrt(Z z) {
  if (IsInfinite(z.im)) return {Infinity<T>(), z.im};
  if (Equal(z, Z{})) return {0, z.im};
  const T scale = IsHuge(z) ? T(0.25f) : T(4);
  const T root = Sqrt((Abs(z.re) * scale + Abs(Z{z.re * scale, z.im * scale})) / 2) / Sqrt(scale);
  const T other = Abs(z.im) / root / 2;
  return z.re < 0 ? Z{other, WithSign(root, z.im)} : Z{root, WithSign(other, z.im)};
}
FUNCTION Z Rsqrt(Z z) { return Divide(Z{1, 0}, Sqrt(z)); }

FUNCTION Z Exp(Z z) {
  if (z.im == 0) return {Exp(z.re), z.im};
  if (IsInfinite(z.re) && !IsFinite(z.im)) return z.re < 0 ? Z{} : Z{z.re, z.im - z.im};
  // The whole factor may overflow where its product with a sine does not.
  const T factor = Exp(z.re > 80 ? z.re / 2 : z.re), again = z.re > 80 ? factor : 1;
  return {factor * Cos(z.im) * again, factor * Sin(z.im) * again};
}
FUNCTION Z Log(Z z) {
  const T large = Maximum(Abs(z.re), Abs(z.im)), small = Minimum(Abs(z.re), Abs(z.im));
  const T size = large > T(0.5f) && large < 2 ? Log1p((large - 1) * (large + 1) + small * small) / 2
                 : IsHuge(z)                  ? Log(Abs(Z{z.re / 2, z.im / 2})) + Log(T(2))
                                              : Log(Abs(z));
  return {size, Atan2(z.im, z.re)};
}
FUNCTION Z Expm1(Z z) {
  if (z.im == 0) return {Expm1(z.re), z.im};
  const T sine = Sin(z.im / 2);
  return {Expm1(z.re) * Cos(z.im) - 2 * sine * sine, Exp(z.re) * Sin(z.im)};
}
FUNCTION Z Log1p(Z z) {
  if (!(Abs(z.re) < T(0.5f) && Abs(z.im) < T(0.5f))) return Log(Z{1 + z.re, z.im});
  return {Log1p(z.re * (2 + z.re) + z.im * z.im) / 2, Atan2(z.im, 1 + z.re)};
}
FUNCTION Z Logistic(Z z) {
  const Z small = Exp(z.re >= 0 ? Negate(z) : z);
  return Divide(z.re >= 0 ? Z{1, 0} : small, Z{1 + small.re, small.im});
}
FUNCTION Z Power(Z a, Z b) {
  if (Equal(b, Z{})) return {1, 0};
  return Equal(a, Z{}) && b.re > 0 ? Z{} : Exp(Multiply(b, Log(a)));
}

FUNCTION Z Sinh(Z z) {
  if (IsInfinite(z.re) && !IsFinite(z.im)) return {Infinity<T>(), z.im - z.im};
  return {Scale(Sinh(z.re), Cos(z.im)), Scale(Cosh(z.re), Sin(z.im))};
}
FUNCTION Z Cosh(Z z) {
  if (IsInfinite(z.re) && !IsFinite(z.im)) return {Infinity<T>(), z.im - z.im};
  return {Cosh(z.re) * Cos(z.im), Scale(Sinh(z.re), Sin(z.im))};
}
FUNCTION Z Tanh(Z z) {
  if (Abs(z.re) > 20) {
    const T tiny = 2 * Exp(-2 * Abs(z.re));
    return {Sign(z.re), IsInfinite(z.re) ? Scale(tiny, Sin(2 * z.im)) : tiny * Sin(2 * z.im)};
  }
  const T t = Tan(z.im), s = Sinh(z.re), b = 1 + t * t, size = 1 + b * s * s;
  return {z.re == 0 ? z.re : b * Sqrt(1 + s * s) * s / size, z.im == 0 ? z.im : t / size};
}
FUNCTION Z Sin(Z z) { return OverI(Sinh(TimesI(z))); }
FUNCTION Z Cos(Z z) { return Cosh(TimesI(z)); }
FUNCTION Z Tan(Z z) { return OverI(Tanh(TimesI(z))); }

FUNCTION Z Asinh(Z z) {
  if (IsHuge(z)) {
    const Z w = Log(Z{Abs(z.re), Abs(z.im)});
    return {WithSign(w.re + Log(T(2)), z.re), WithSign(w.im, z.im)};
  }
  const Z a = Sqrt(Z{1 + z.im, -z.re}), b = Sqrt(Z{1 - z.im, z.re});
  return {Asinh(a.re * b.im - a.im * b.re), z.im == 0 ? z.im : Atan2(z.im, a.re * b.re - a.im * b.im)};
}
FUNCTION Z Acosh(Z z) {
  if (IsHuge(z)) return Add(Log(z), Z{Log(T(2)), -T(0)});
  const Z a = Sqrt(Z{z.re - 1, z.im}), b = Sqrt(Z{z.re + 1, z.im});
  return {Asinh(a.re * b.re + a.im * b.im), z.re == 0 && z.im != z.im ? Acos(z.re) : 2 * Atan2(a.im, b.re)};
}
FUNCTION Z Atanh(Z z) {
  const T x = Abs(z.re), y = z.im;
  if (IsHuge(z)) {
    const T size = Abs(z), angle = y != y || (x != x && !IsInfinite(y)) ? y + x : WithSign(Acos(T(0)), y);
    return {WithSign(IsInfinite(size) ? 0 : x / size / size, z.re), angle};
  }
  const T gap = Abs(Z{1 - x, y});
  const T size = x == 0           ? x
                 : gap < T(0.25f) ? (Log(Abs(Z{1 + x, y})) - Log(gap)) / 2
                                  : Log1p(4 * x / gap / gap) / 4;
  return {WithSign(size, z.re), Atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}
FUNCTION Z Asin(Z z) { return OverI(Asinh(TimesI(z))); }
FUNCTION Z Atan(Z z) { return OverI(Atanh(TimesI(z))); }
FUNCTION Z Acos(Z z) {
  const Z w = Acosh(z);
  return {Abs(w.im), WithSign(w.re, -z.im)};
}
)kernel";
}

}  // namespace millrace::gpu
