#include <cstring>

#include "cpu/vector/steps.h"
#include "ir/scalar.h"

namespace millrace::cpu {
namespace {

using ir::Combiner;
using ir::Opcode;

// A sum that is taken one term after another needs more bits than its terms have.
template <typename T, Opcode kOp>
using Total = std::conditional_t<kOp == Opcode::kAdd && std::is_same_v<T, float>, double,
                                 std::conditional_t<kOp == Opcode::kAdd && kIsComplex<T>, Complex128, T>>;

template <typename T, Opcode kOp>
T ReduceRow(const T* row, int64_t length) {
  constexpr auto kJoin = ir::ApplyBinary<kOp, Total<T, kOp>>;
  Total<T, kOp> total = row[0];
  int64_t i = 1;
  // Pairs are joined first, since the chain through the total sets the pace.
  for (; i + 2 <= length; i += 2) total = kJoin(total, kJoin(row[i], row[i + 1]));
  return static_cast<T>(i < length ? kJoin(total, row[i]) : total);
}

template <typename T, Opcode kOp>
void ReduceRows(void* out, const void* a, const void*, const void*, int64_t rows, int64_t length) {
  const T* row = static_cast<const T*>(a);
  for (int64_t i = 0; i < rows; ++i, row += length) {
    if constexpr (std::is_same_v<T, bool>) {
      constexpr bool kDecisive = kOp == Opcode::kOr;
      static_cast<T*>(out)[i] = (std::memchr(row, kDecisive, length) != nullptr) == kDecisive;
    } else {
      static_cast<T*>(out)[i] = ReduceRow<T, kOp>(row, length);
    }
  }
}

template <typename T, Opcode kOp>
void ScanRows(void* out, const void* a, const void*, const void*, int64_t rows, int64_t length) {
  const T* row = static_cast<const T*>(a);
  T* results = static_cast<T*>(out);
  for (int64_t i = 0; i < rows; ++i, row += length, results += length) {
    T total = results[0] = row[0];
    for (int64_t j = 1; j < length; ++j) results[j] = total = ir::ApplyBinary<kOp>(total, row[j]);
  }
}

template <typename T, Combiner kCombiner>
constexpr StepFunction LoopOf(bool scans) {
  constexpr Opcode kOp = OpcodeOf(kCombiner);
  if constexpr (ir::kTakes<kOp, T> && !kIsHalf<T>) return scans ? ScanRows<T, kOp> : ReduceRows<T, kOp>;
  return nullptr;
}

StepFunction FindLoop(Combiner combiner, DType dtype, bool scans) {
  const StepFunction loop = DispatchPlain(dtype, [&]<typename T>() -> StepFunction {
    switch (combiner) {
      case Combiner::kAdd: return LoopOf<T, Combiner::kAdd>(scans);
      case Combiner::kMultiply: return LoopOf<T, Combiner::kMultiply>(scans);
      case Combiner::kMaximum: return LoopOf<T, Combiner::kMaximum>(scans);
      case Combiner::kMinimum: return LoopOf<T, Combiner::kMinimum>(scans);
      case Combiner::kAnd: return LoopOf<T, Combiner::kAnd>(scans);
      case Combiner::kOr: return LoopOf<T, Combiner::kOr>(scans);
      default: return nullptr;
    }
  });
  Invariant(loop != nullptr, "every combiner has a loop");
  return loop;
}

}  // namespace

StepFunction ScalarRowReduction(Combiner combiner, DType dtype) { return FindLoop(combiner, dtype, false); }
StepFunction RowScan(Combiner combiner, DType dtype) { return FindLoop(combiner, dtype, true); }

}  // namespace millrace::cpu
