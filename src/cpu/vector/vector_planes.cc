#include "cpu/target.h"
#include "cpu/vector/steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/vector_planes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

PlaneReduction FindPlaneReduction(Opcode, DType) { return nullptr; }

#else

// With the widest vector that fits in a row. The last of a row overlaps the one before it.
template <typename T, Opcode kOp, class D = hn::CappedTag<T, kBlock>>
void ReducePlanes(void* out, const void* in, int64_t planes, int64_t rows, int64_t columns) {
  using Join = Arithmetic<kOp>;
  const D d;
  const int64_t lanes = hn::Lanes(d);
  if constexpr (hn::MaxLanes(D()) > 2) {
    if (columns < lanes) return ReducePlanes<T, kOp, hn::Half<D>>(out, in, planes, rows, columns);
  }
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t next = 0; next < columns; next += lanes) {
      const int64_t column = std::min(next, columns - lanes);
      const T* first = static_cast<const T*>(in) + plane * rows * columns + column;
      const auto row = [&](int64_t index) HWY_ATTR { return hn::LoadU(d, first + index * columns); };
      auto total = row(0);
      int64_t i = 1;
      for (; i + 4 <= rows; i += 4)
        total = Join::Of(total, Join::Of(Join::Of(row(i), row(i + 1)), Join::Of(row(i + 2), row(i + 3))));
      for (; i < rows; ++i) total = Join::Of(total, row(i));
      hn::StoreU(total, d, static_cast<T*>(out) + plane * columns + column);
    }
  }
}

template <typename T>
void SumComplexPlanes(void* out, const void* in, int64_t planes, int64_t rows, int64_t columns) {
  ReducePlanes<T, kAdd>(out, in, planes, rows, 2 * columns);
}

template <typename T, Opcode kOp>
struct PlaneKernel {
  static constexpr PlaneReduction kFunction = ReducePlanes<T, kOp>;
};

PlaneReduction FindPlaneReduction(Opcode opcode, DType dtype) {
  switch (dtype) {
    // A bool is a byte that holds 0 or 1.
    case DType::kBool:
      return opcode == kOr ? ReducePlanes<uint8_t, kMaximum> : ReducePlanes<uint8_t, kMinimum>;
    case DType::kC64: return opcode == kAdd ? SumComplexPlanes<float> : nullptr;
    case DType::kC128: return opcode == kAdd ? SumComplexPlanes<double> : nullptr;
    default: return FindReduction<PlaneKernel>(opcode, dtype);
  }
}

#endif

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

PlaneReduction VectorPlaneReduction(ir::Combiner combiner, DType dtype) {
  return MILLRACE_FOR_TARGET(FindPlaneReduction)(OpcodeOf(combiner), dtype);
}

}  // namespace millrace::cpu
#endif
