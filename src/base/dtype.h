#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/float16.h"
#include "base/tstring.h"

namespace millrace {

// The numbers are those of TF_DataType. Other numbers may pass through a graph, but have no tensors.
enum class DType : int32_t {
  kInvalid = 0,
  kF32 = 1,
  kF64 = 2,
  kI32 = 3,
  kU8 = 4,
  kI16 = 5,
  kI8 = 6,
  kString = 7,
  kC64 = 8,
  kI64 = 9,
  kBool = 10,
  kQI8 = 11,
  kQU8 = 12,
  kQI32 = 13,
  kBF16 = 14,
  kQI16 = 15,
  kQU16 = 16,
  kU16 = 17,
  kC128 = 18,
  kF16 = 19,
  kResource = 20,
  kVariant = 21,
  kU32 = 22,
  kU64 = 23,
};

// What an element of a resource or variant tensor points to: a variable, a table, a list.
class Object {
 public:
  virtual ~Object() = default;
};
using ObjectPtr = std::shared_ptr<Object>;

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= uint64_t{1} << static_cast<int>(dtype);
  }
  constexpr bool Has(DType dtype) const {
    const auto number = static_cast<uint32_t>(dtype);
    return number < 64 && (bits_ >> number & 1) != 0;
  }
  friend constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  uint64_t bits_ = 0;
};

inline constexpr DTypeSet kBools = {DType::kBool};
inline constexpr DTypeSet kStrings = {DType::kString};
inline constexpr DTypeSet kSigned = {DType::kI8, DType::kI16, DType::kI32, DType::kI64};
inline constexpr DTypeSet kUnsigned = {DType::kU8, DType::kU16, DType::kU32, DType::kU64};
inline constexpr DTypeSet kIntegers = kSigned | kUnsigned;
inline constexpr DTypeSet kHalves = {DType::kF16, DType::kBF16};
inline constexpr DTypeSet kFloats = kHalves | DTypeSet{DType::kF32, DType::kF64};
inline constexpr DTypeSet kComplexes = {DType::kC64, DType::kC128};
inline constexpr DTypeSet kReals = kIntegers | kFloats;
inline constexpr DTypeSet kInexact = kFloats | kComplexes;
inline constexpr DTypeSet kNumbers = kReals | kComplexes;
inline constexpr DTypeSet kPlain = kNumbers | kBools;
inline constexpr DTypeSet kQuantized = {DType::kQI8, DType::kQU8, DType::kQI16, DType::kQU16, DType::kQI32};
inline constexpr DTypeSet kObjects = {DType::kResource, DType::kVariant};

constexpr bool IsInteger(DType dtype) { return kIntegers.Has(dtype); }
constexpr bool IsSigned(DType dtype) { return kSigned.Has(dtype); }
constexpr bool IsFloat(DType dtype) { return kFloats.Has(dtype); }
constexpr bool IsComplex(DType dtype) { return kComplexes.Has(dtype); }
constexpr bool IsObject(DType dtype) { return kObjects.Has(dtype); }

// The dtype of a complex number's parts; any other dtype is its own.
constexpr DType RealPartType(DType dtype) {
  return dtype == DType::kC64 ? DType::kF32 : dtype == DType::kC128 ? DType::kF64 : dtype;
}
constexpr DType ComplexType(DType part) { return part == DType::kF64 ? DType::kC128 : DType::kC64; }

// The dtype to compute in: float for the 16-bit floats, and otherwise the same.
constexpr DType AccumulatorType(DType dtype) { return kHalves.Has(dtype) ? DType::kF32 : dtype; }

// Bytes in one element, or 0 for a dtype that has no tensors.
constexpr size_t ElementSize(DType dtype) {
  constexpr uint8_t kSizes[] = {0, 4, 8, 4, 1, 2, 1, 24, 8, 8, 1, 1, 1, 4, 2, 2, 2, 2, 16, 2, 16, 16, 4, 8};
  const auto number = static_cast<uint32_t>(dtype);
  return number < sizeof(kSizes) ? kSizes[number] : 0;
}
static_assert(ElementSize(DType::kVariant) == sizeof(ObjectPtr));

// As NumPy and TensorFlow's Python API spell it: "float32".
std::string ToString(DType dtype);

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

// clang-format off
#define MILLRACE_PLAIN_TYPES(X) \
  X(bool, kBool) \
  X(int8_t, kI8) \
  X(int16_t, kI16) \
  X(int32_t, kI32) \
  X(int64_t, kI64) \
  X(uint8_t, kU8) \
  X(uint16_t, kU16) \
  X(uint32_t, kU32) \
  X(uint64_t, kU64) \
  X(Half, kF16) \
  X(BFloat16, kBF16) \
  X(float, kF32) \
  X(double, kF64) \
  X(Complex64, kC64) \
  X(Complex128, kC128)
// clang-format on

template <typename T>
inline constexpr DType kDTypeOf = DType::kInvalid;
#define MILLRACE_DTYPE_OF(T, dtype) \
  template <>                       \
  inline constexpr DType kDTypeOf<T> = DType::dtype;
MILLRACE_PLAIN_TYPES(MILLRACE_DTYPE_OF)
MILLRACE_DTYPE_OF(TString, kString)
#undef MILLRACE_DTYPE_OF

[[noreturn]] void FailOnDType(DType dtype);

// Calls `body.template operator()<T>()` for the one of `Ts` that `dtype` names, and throws UNIMPLEMENTED if
// none does. Each T is a copy of the body in the binary, so list few:
//   Dispatch<float, double>(dtype, [&]<typename T>() { ... });
template <typename T, typename... Ts, typename Body>
decltype(auto) Dispatch(DType dtype, Body&& body) {
  if (dtype == kDTypeOf<T>) return body.template operator()<T>();
  if constexpr (sizeof...(Ts) > 0) {
    return Dispatch<Ts...>(dtype, body);
  } else {
    FailOnDType(dtype);
  }
}

template <typename Body>
decltype(auto) DispatchPlain(DType dtype, Body&& body) {
  switch (dtype) {
#define MILLRACE_CASE(T, name) \
  case DType::name: return body.template operator()<T>();
    MILLRACE_PLAIN_TYPES(MILLRACE_CASE)
#undef MILLRACE_CASE
    default: FailOnDType(dtype);
  }
}

// The integer dtype that stores a quantized one; any other dtype is its own.
DType StorageType(DType dtype);

}  // namespace millrace

template <>
struct fmt::formatter<millrace::DType> : millrace::ToStringFormatter {};
