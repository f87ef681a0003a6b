// An elementary function is a long chain in which each operation waits 3 or 4 cycles for the one before. One
// vector after another, the waiting operations fill the processor's queue while its units idle. A bundle is
// several vectors that take each operation in turn. The functions here are Highway's, for vectors and
// bundles.

#if defined(MILLRACE_CPU_VECTOR_BUNDLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_CPU_VECTOR_BUNDLES_INL_H
#undef MILLRACE_CPU_VECTOR_BUNDLES_INL_H
#else
#define MILLRACE_CPU_VECTOR_BUNDLES_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

// Measured on Zen 3, four take a tenth less time than one after another, and six no longer fit the registers.
template <class V>
struct Bundle {
  V parts[4];
};

template <class V>
struct Unbundled {
  using Type = V;
};
template <class V>
struct Unbundled<Bundle<V>> {
  using Type = V;
};

template <class V>
inline constexpr bool kIsBundle = !std::is_same_v<typename Unbundled<V>::Type, V>;
// The tag of a vector, or of a bundle's vectors.
template <class V>
using TagOf = hn::DFromV<typename Unbundled<V>::Type>;

// A tag or a single vector goes with every part of a bundle.
template <class V>
HWY_INLINE const auto& PartOf(const V& x, [[maybe_unused]] int index) {
  if constexpr (kIsBundle<V>) return x.parts[index];
  if constexpr (!kIsBundle<V>) return x;
}

// Operation::Of(x...), part by part if any is a bundle.
template <class Operation, class... V>
HWY_INLINE auto EachPart(const V&... x) {
  if constexpr ((kIsBundle<V> || ...)) {
    return Bundle<decltype(Operation::Of(PartOf(x, 0)...))>{
        {Operation::Of(PartOf(x, 0)...), Operation::Of(PartOf(x, 1)...), Operation::Of(PartOf(x, 2)...),
         Operation::Of(PartOf(x, 3)...)}};
  } else {
    return Operation::Of(x...);
  }
}

#define MILLRACE_OPERATION(name, expression)   \
  struct name {                                \
    template <class... A>                      \
    static HWY_INLINE auto Of(const A&... a) { \
      return expression;                       \
    }                                          \
  };
#define MILLRACE_FUNCTION(name)                \
  MILLRACE_OPERATION(Do##name, hn::name(a...)) \
  template <class... A>                        \
  HWY_INLINE auto name(const A&... a) {        \
    return EachPart<Do##name>(a...);           \
  }
#define MILLRACE_SHIFT(name)                          \
  template <int kBits>                                \
  MILLRACE_OPERATION(Do##name, hn::name<kBits>(a...)) \
  template <int kBits, class V>                       \
  HWY_INLINE V name(const V& x) {                     \
    return EachPart<Do##name<kBits>>(x);              \
  }
#define MILLRACE_OPERATOR(sign, name)                                     \
  MILLRACE_OPERATION(Do##name, hn::name(a...))                            \
  template <class V>                                                      \
  HWY_INLINE auto operator sign(const Bundle<V>& a, const Bundle<V>& b) { \
    return EachPart<Do##name>(a, b);                                      \
  }

MILLRACE_FUNCTION(Abs)
MILLRACE_FUNCTION(And)
MILLRACE_FUNCTION(BitCast)
MILLRACE_FUNCTION(CopySignToAbs)
MILLRACE_FUNCTION(Eq)
MILLRACE_FUNCTION(Floor)
MILLRACE_FUNCTION(Gt)
MILLRACE_FUNCTION(IfThenElse)
MILLRACE_FUNCTION(Lt)
MILLRACE_FUNCTION(Max)
MILLRACE_FUNCTION(Min)
MILLRACE_FUNCTION(MulAdd)
MILLRACE_FUNCTION(MulSub)
MILLRACE_FUNCTION(Neg)
MILLRACE_FUNCTION(NegMulAdd)
MILLRACE_FUNCTION(NegMulSub)
MILLRACE_FUNCTION(Or)
MILLRACE_FUNCTION(Round)
MILLRACE_SHIFT(ShiftLeft)
MILLRACE_SHIFT(ShiftRight)
MILLRACE_OPERATOR(+, Add)
MILLRACE_OPERATOR(-, Sub)
MILLRACE_OPERATOR(*, Mul)
MILLRACE_OPERATOR(/, Div)

#undef MILLRACE_OPERATOR
#undef MILLRACE_SHIFT
#undef MILLRACE_FUNCTION
#undef MILLRACE_OPERATION

template <class V>
HWY_INLINE V Splat(double value) {
  const auto one = hn::Set(TagOf<V>(), static_cast<hn::TFromD<TagOf<V>>>(value));
  if constexpr (kIsBundle<V>) return {{one, one, one, one}};
  if constexpr (!kIsBundle<V>) return one;
}

}  // namespace millrace::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
