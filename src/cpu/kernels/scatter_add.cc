#include "cpu/kernels/scatter_add.h"

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/scatter_add.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Adds as many whole vectors as fit from `i` on, and returns where they end.
template <class D, typename T>
HWY_INLINE int64_t AddVectors(D d, T* sums, const T* terms, int64_t i, int64_t size) {
  for (const int64_t lanes = hn::Lanes(d); i + lanes <= size; i += lanes)
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, terms + i)), d, sums + i);
  return i;
}

template <typename T>
void AddRowsOf(std::byte* out, const int64_t* to, const std::byte* updates, const int64_t* from,
               int64_t count, int64_t row_size) {
  auto* sums = reinterpret_cast<T*>(out);
  const auto* terms = reinterpret_cast<const T*>(updates);
  if (row_size == 1) {
    for (int64_t j = 0; j < count; ++j) sums[to[j]] += terms[from[j]];
    return;
  }
  for (int64_t j = 0; j < count; ++j) {
    T* row = sums + to[j] * row_size;
    const T* update = terms + from[j] * row_size;
    int64_t i = AddVectors(hn::ScalableTag<T>(), row, update, 0, row_size);
    i = AddVectors(hn::CappedTag<T, 16 / sizeof(T)>(), row, update, i, row_size);
    for (; i < row_size; ++i) row[i] += update[i];
  }
}

AddRows AddRowsFor(DType dtype) {
  switch (dtype) {
    case DType::kF32: return AddRowsOf<float>;
    case DType::kF64: return AddRowsOf<double>;
    case DType::kI32:
    case DType::kU32: return AddRowsOf<uint32_t>;
    case DType::kI64:
    case DType::kU64: return AddRowsOf<uint64_t>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

AddRows AddRowsForTarget(DType dtype) { return MILLRACE_FOR_TARGET(AddRowsFor)(dtype); }

}  // namespace millrace::cpu
#endif
