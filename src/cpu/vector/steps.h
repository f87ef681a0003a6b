#pragma once

#include <cstdint>

#include "ir/opcode.h"

// The loops that fused programs are made of. Each does one operation on a run of elements.

namespace millrace::cpu {

// Vector steps work in whole blocks, so they read and write up to the next multiple of this many elements.
// It is the lanes of the widest float32 vector.
inline constexpr int64_t kBlock = 16;

// Elementwise: bit i of `detail` says that operand i is one element that stands for all, and `out` may be an
// operand of its own element size. Along rows: `count` is the number of rows, and `detail` their length.
using StepFunction = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count,
                              int64_t detail);

// For select, `operand` is the dtype of the two choices.
struct Operation {
  ir::Opcode opcode;
  DType operand;
  DType result;
};

// Touches exactly `count` elements. There is one for every operation, apart from arithmetic on 16-bit floats.
StepFunction ScalarStep(const Operation& operation);
// Works in blocks. Null unless the operation is a common one.
StepFunction VectorStep(const Operation& operation);
// Its share of convert, and of what makes real numbers from complex ones.
StepFunction VectorConversion(const Operation& operation);
// Its share of arithmetic on integers and bools.
StepFunction VectorIntegerStep(const Operation& operation);
// In blocks of float32: outer(inner(a, b), c), or outer(c, inner(a, b)) if `swapped`, rounding after each.
// With a unary `inner` it is outer(inner(a), b), and with a unary `outer`, outer(inner(a, b)). Null unless
// the pair is a common one.
StepFunction PairStep(ir::Opcode inner, ir::Opcode outer, bool swapped);

// In blocks of 32-bit words: a << b | a >> c, with a logical shift, as hashes and generators rotate. Null if
// there are no vector steps.
StepFunction RotationStep();

// These touch exactly their rows. A reduction gives one element a row, and a scan its running results.
StepFunction ScalarRowReduction(ir::Combiner combiner, DType dtype);
StepFunction RowReduction(ir::Combiner combiner, DType dtype);
StepFunction RowScan(ir::Combiner combiner, DType dtype);

// Joins the rows of each plane of an array [planes, rows, columns], touching exactly those. Null unless the
// reduction is a common one. There must be two columns or more.
using PlaneReduction = void (*)(void* out, const void* in, int64_t planes, int64_t rows, int64_t columns);
PlaneReduction VectorPlaneReduction(ir::Combiner combiner, DType dtype);

// Joins two arrays element by element, touching exactly `count` elements. `out` may be either of them.
class Joiner {
 public:
  Joiner(ir::Combiner combiner, DType dtype)
      : vector_(VectorStep({OpcodeOf(combiner), dtype, dtype})),
        scalar_(ScalarStep({OpcodeOf(combiner), dtype, dtype})),
        element_size_(ElementSize(dtype)) {}

  void operator()(std::byte* out, const std::byte* a, const std::byte* b, int64_t count) const {
    const int64_t whole = vector_ != nullptr ? count / kBlock * kBlock : 0;
    if (whole > 0) vector_(out, a, b, nullptr, whole, 0);
    const int64_t done = whole * element_size_;
    if (whole < count) scalar_(out + done, a + done, b + done, nullptr, count - whole, 0);
  }

 private:
  StepFunction vector_;
  StepFunction scalar_;
  int64_t element_size_;
};

}  // namespace millrace::cpu
