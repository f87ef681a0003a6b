#include "support/random.h"

#include <limits>

namespace millrace::testing {

DType Random::DTypeIn(DTypeSet dtypes) {
  if (dtypes.Has(DType::kF32) && OneIn(2)) return DType::kF32;
  while (true) {
    const auto dtype = static_cast<DType>(Between(1, static_cast<int64_t>(DType::kU64)));
    if (dtypes.Has(dtype)) return dtype;
  }
}

Dims Random::Shape(int rank, int64_t most_elements) {
  Dims dims(rank);
  for (const int64_t axis : Permutation(rank)) {
    const int64_t usual = OneOf({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12, 16, 17, 31, 33, 48, 64, 67, 130, 257});
    const bool takes_the_rest = --rank == 0 && OneIn(2);
    dims[axis] = takes_the_rest || usual > most_elements ? Between(1, most_elements) : usual;
    most_elements /= dims[axis];
    if (OneIn(60)) dims[axis] = 0;
  }
  return dims;
}

Dims Random::Permutation(int rank) {
  Dims order = AxisRange(0, rank);
  for (int i = 1; i < rank; ++i) std::swap(order[i], order[Between(0, i)]);
  return order;
}

Dims Random::Axes(int rank) {
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (OneIn(2)) axes.push_back(axis);
  }
  return axes;
}

double Random::Real(bool extremes) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (extremes && OneIn(8))
    return OneOf({kInfinity - kInfinity, kInfinity, -kInfinity, 0.0, -0.0, 1.0, -1.0, 2.5});
  return static_cast<double>(engine_() >> 11) * 0x1p-51 - 2;
}

Tensor Random::Elements(const ir::Type& type, bool extremes) {
  if (type.dtype == DType::kBool) return Integers(type, 0, 1);
  if (type.dtype == DType::kString) {
    Tensor strings(type.dtype, type.dims);
    for (TString& text : strings.values<TString>()) {
      text = OneOf({"", "a", "\"b\"\n", "a text that is too long to lie in its element"});
    }
    return strings;
  }
  if (kInexact.Has(type.dtype)) {
    const bool is_complex = IsComplex(type.dtype);
    const Tensor reals(is_complex ? DType::kC128 : DType::kF64, type.dims);
    auto* parts = reinterpret_cast<double*>(reals.bytes());
    for (size_t i = 0; i < reals.byte_size() / sizeof(double); ++i) parts[i] = Real(extremes && !is_complex);
    return reals.ConvertedTo(type.dtype);
  }
  const Tensor integers = Integers({DType::kI64, type.dims}, kUnsigned.Has(type.dtype) ? 0 : -9, 9);
  const uint64_t top_bit = uint64_t{1} << (8 * ElementSize(type.dtype) - 1);
  for (int64_t& integer : integers.values<int64_t>()) {
    if (extremes && OneIn(8))
      integer = static_cast<int64_t>(OneOf<uint64_t>({top_bit, top_bit - 1, ~0ULL, engine_()}));
  }
  return integers.ConvertedTo(type.dtype);
}

Tensor Random::Integers(const ir::Type& type, int64_t low, int64_t high) {
  const Tensor integers(DType::kI64, type.dims);
  for (int64_t& integer : integers.values<int64_t>()) integer = Between(low, high);
  return integers.ConvertedTo(type.dtype);
}

}  // namespace millrace::testing
