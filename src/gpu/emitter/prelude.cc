#include "gpu/emitter/prelude.h"

namespace millrace::gpu {

std::string_view RealPrelude() {
  return R"kernel(
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// Arithmetic in Wrapping wraps, and is never promoted to a signed int.
template <int kBytes> struct Sized;
template <> struct Sized<1> { typedef i8 Signed; typedef u8 Unsigned; typedef u32 Wrapping; };
template <> struct Sized<2> { typedef i16 Signed; typedef u16 Unsigned; typedef u32 Wrapping; };
template <> struct Sized<4> { typedef i32 Signed; typedef u32 Unsigned; typedef u32 Wrapping; };
template <> struct Sized<8> { typedef i64 Signed; typedef u64 Unsigned; typedef u64 Wrapping; };
#define IS_FLOAT(T) (T(0.5f) != T(0))
#define IS_SIGNED(T) (T(-1) < T(0))
#define FUNCTION template <class T> DEVICE

template <class To, class From> DEVICE To As(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}
FUNCTION typename Sized<sizeof(T)>::Wrapping Bits(T x) { return (typename Sized<sizeof(T)>::Unsigned)x; }

// Neighbouring elements that move as one.
template <class T, int kCount> struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];
};
template <int kCount, class T> DEVICE Pack<T, kCount> Load(const T* from) {
  typedef Pack<u32, (sizeof(T) * kCount + 3) / 4> Words;
  if constexpr (sizeof(T) < 4 && sizeof(T) * kCount >= 4) return As<Pack<T, kCount>>(*(const Words*)from);
  else return *(const Pack<T, kCount>*)from;
}
template <int kCount, class T> DEVICE void Store(T* to, Pack<T, kCount> pack) {
  typedef Pack<u32, (sizeof(T) * kCount + 3) / 4> Words;
  if constexpr (sizeof(T) < 4 && sizeof(T) * kCount >= 4) *(Words*)to = As<Words>(pack);
  else *(Pack<T, kCount>*)to = pack;
}
FUNCTION T Shuffle(T x, u32 mask) {
  if constexpr (sizeof(T) < 4) {
    return (T)SHUFFLE((u32)x, mask);
  } else {
    auto words = As<Pack<u32, sizeof(T) / 4>>(x);
    UNROLL(4) for (u32 i = 0; i < sizeof(T) / 4; ++i) words.at[i] = SHUFFLE(words.at[i], mask);
    return As<T>(words);
  }
}

DEVICE f32 FromBFloat(u16 bits) { return As<f32>((u32)bits << 16); }
DEVICE u16 ToBFloat(f32 x) {
  const u32 word = As<u32>(x);
  return ((word & 0x7fffffff) > 0x7f800000 ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16;
}
// NaN and whatever does not fit give the lowest value.
template <class To, class T> DEVICE To Truncate(T x) {
  constexpr u64 kLimit = 1ull << (8 * sizeof(To) - 1);
  if constexpr (IS_SIGNED(To)) return MATH(fabs)(x) < (T)kLimit ? (To)x : (To)kLimit;
  else return x >= (T)kLimit && x < 2 * (T)kLimit ? (To)x : (To)Truncate<i64>(x);
}

#define FROM_MATH(Name, name) FUNCTION T Name(T x) { return MATH(name)(x); }
FROM_MATH(Floor, floor) FROM_MATH(Ceil, ceil) FROM_MATH(Round, rint) FROM_MATH(Sqrt, sqrt)
FROM_MATH(Cbrt, cbrt) FROM_MATH(Exp, exp) FROM_MATH(Expm1, expm1) FROM_MATH(Log, log) FROM_MATH(Log1p, log1p)
FROM_MATH(Sin, sin) FROM_MATH(Cos, cos) FROM_MATH(Tan, tan) FROM_MATH(Asin, asin) FROM_MATH(Acos, acos)
FROM_MATH(Atan, atan) FROM_MATH(Sinh, sinh) FROM_MATH(Cosh, cosh) FROM_MATH(Tanh, tanh)
FROM_MATH(Asinh, asinh) FROM_MATH(Acosh, acosh) FROM_MATH(Atanh, atanh) FROM_MATH(Erf, erf)
FROM_MATH(Erfc, erfc) FROM_MATH(Lgamma, lgamma)
FUNCTION T Atan2(T a, T b) { return MATH(atan2)(a, b); }
FUNCTION T Rsqrt(T x) { return 1 / Sqrt(x); }
FUNCTION T Logistic(T x) {
  const T small = Exp(-MATH(fabs)(x));
  return (x >= 0 ? 1 : small) / (1 + small);
}
FUNCTION u8 IsFinite(T x) { return x - x == 0; }

#define WRAPPING(Name, sign) FUNCTION T Name(T a, T b) { \
  if constexpr (IS_FLOAT(T)) return a sign b; else return (T)(Bits(a) sign Bits(b)); }
WRAPPING(Add, +) WRAPPING(Subtract, -) WRAPPING(Multiply, *)
#define PLAIN(Result, Name, sign) FUNCTION Result Name(T a, T b) { return (Result)(a sign b); }
PLAIN(T, And, &) PLAIN(T, Or, |) PLAIN(T, Xor, ^)
PLAIN(u8, Equal, ==) PLAIN(u8, NotEqual, !=) PLAIN(u8, Less, <) PLAIN(u8, LessEqual, <=)
FUNCTION T MultiplyAdd(T a, T b, T sum) {
  if constexpr (IS_FLOAT(T)) return MATH(fma)(a, b, sum); else return Add(Multiply(a, b), sum);
}
FUNCTION T Negate(T x) { if constexpr (IS_FLOAT(T)) return -x; else return (T)(0 - Bits(x)); }
FUNCTION T Abs(T x) {
  if constexpr (IS_FLOAT(T)) return MATH(fabs)(x);
  else return IS_SIGNED(T) && x < T(1) ? Negate(x) : x;
}
FUNCTION T Sign(T x) { return x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1); }
FUNCTION T Not(T x) { return (T)~x; }
FUNCTION T Popcount(T x) { return (T)POPCOUNT((u64)Bits(x)); }
FUNCTION T LeadingZeros(T x) { return (T)(LEADING_ZEROS((u64)Bits(x)) - 8 * (8 - sizeof(T))); }
FUNCTION T Maximum(T a, T b) { return a < b || b != b ? b : a; }
FUNCTION T Minimum(T a, T b) { return b < a || b != b ? b : a; }
FUNCTION T Divide(T a, T b) {
  if constexpr (IS_FLOAT(T)) return a / b;
  else return b == 0 ? T(-1) : IS_SIGNED(T) && b == T(-1) ? Negate(a) : T(a / b);
}
FUNCTION T Remainder(T a, T b) {
  if constexpr (IS_FLOAT(T)) return MATH(fmod)(a, b);
  else return b == 0 ? a : IS_SIGNED(T) && b == T(-1) ? T(0) : T(a % b);
}
FUNCTION T Power(T a, T b) {
  if constexpr (IS_FLOAT(T)) {
    return MATH(pow)(a, b);
  } else {
    if (Sign(b) != 1 && b != 0 && a != 1 && a != T(-1)) return 0;
    T product = 1;
    for (auto bits = Bits(b); bits != 0; bits >>= 1, a = Multiply(a, a)) {
      if (bits & 1) product = Multiply(product, a);
    }
    return product;
  }
}
FUNCTION T ShiftLeft(T a, T b) { return (T)(Bits(b) < 8 * sizeof(T) ? Bits(a) << Bits(b) : 0); }
FUNCTION T ShiftRightLogical(T a, T b) { return (T)(Bits(b) < 8 * sizeof(T) ? Bits(a) >> Bits(b) : 0); }
FUNCTION T ShiftRightArithmetic(T a, T b) {
  return (T)((typename Sized<sizeof(T)>::Signed)a >> (Bits(b) < 8 * sizeof(T) ? Bits(b) : 8 * sizeof(T) - 1));
}

FUNCTION T Clamp(T index, i64 last) { return index < 0 ? 0 : index < last ? index : (T)last; }
// The order of top-k: NaN first, then from the largest down, and equal elements by position.
FUNCTION bool Precedes(T a, u32 a_at, T b, u32 b_at) {
  return a > b || (a != a && b == b) || (a_at < b_at && (a == b || a != a));
}

DEVICE Pack<u32, 4> Philox(u32 key0, u32 key1, u32 a, u32 b, u32 c, u32 d, u64 row) {
  const u64 low = ((u64)b << 32 | a) + row, high = ((u64)d << 32 | c) + (low < row);
  Pack<u32, 4> x = {{(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)}};
  UNROLL(10) for (int i = 0; i < 10; ++i, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const u64 even = 0xD2511F53ull * x.at[0], odd = 0xCD9E8D57ull * x.at[2];
    x = {{(u32)(odd >> 32) ^ x.at[1] ^ key0, (u32)odd, (u32)(even >> 32) ^ x.at[3] ^ key1, (u32)even}};
  }
  return x;
}

// A thread's part of the product of two tiles in shared memory. A line of a tile is one step of the depth. The
// thread takes four neighbours from it, or four from each half, and lines are padded by four.
template <int kRows, int kColumns, int kLeftLine, int kRightLine, int kDepth, class T>
DEVICE void MultiplyTiles(T (&sums)[kRows][kColumns], const T* left, const T* right) {
  UNROLL(16) for (int k = 0; k < kDepth; ++k, left += kLeftLine + 4, right += kRightLine + 4) {
    Pack<T, 4> a[kRows / 4], b[kColumns / 4];
    UNROLL(2) for (int i = 0; i < kRows / 4; ++i) a[i] = Load<4>(left + i * (kLeftLine / 2));
    UNROLL(2) for (int j = 0; j < kColumns / 4; ++j) b[j] = Load<4>(right + j * (kRightLine / 2));
    UNROLL(8) for (int i = 0; i < kRows; ++i) {
      UNROLL(8) for (int j = 0; j < kColumns; ++j) {
        sums[i][j] = MultiplyAdd(a[i / 4].at[i % 4], b[j / 4].at[j % 4], sums[i][j]);
      }
    }
  }
}
// Four teams of 64 threads hold partial sums of one tile. Team t leaves the totals of row t in its sums[0].
FUNCTION void AddTeams(T (&sums)[4][4], T* shared) {
  const u32 team = THREAD / 64;
  shared += THREAD % 64 * 4;
  UNROLL(4) for (int i = 0; i < 4; ++i) {
    Store<4>(shared + (team * 4 + i) * 256, {{sums[i][0], sums[i][1], sums[i][2], sums[i][3]}});
  }
  BARRIER();
  UNROLL(4) for (int other = 0; other < 4; ++other) {
    const Pack<T, 4> part = Load<4>(shared + (other * 4 + team) * 256);
    UNROLL(4) for (int j = 0; j < 4; ++j) sums[0][j] = other == 0 ? part.at[j] : Add(sums[0][j], part.at[j]);
  }
}
)kernel";
}

}  // namespace millrace::gpu
