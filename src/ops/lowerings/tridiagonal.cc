// Products with tridiagonal matrices. docs/contributing.md walks through this file.

#include "ops/op_context.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// A diagonal comes as a row, [..., 1, m], and scales the rows of an [..., m, n] matrix.
Value DiagonalAsColumn(OpContext& op, const char* name, Value rhs) {
  const Value diagonal = op.Input(name);
  const Dims batch = Pick(rhs.dims(), AxisRange(0, rhs.rank() - 2));
  const Dims row = batch + Dims{1, rhs.dim(-2)};
  Require(diagonal.dims() == row, "{} must have shape {}, got {}", name, row, diagonal.dims());
  return Reshape(diagonal, batch + Dims{rhs.dim(-2), 1});
}

// Row i of the result is row i + by of x, or zero where x has no such row.
Value ShiftRows(Value x, int64_t by) {
  Dims low(x.rank()), high(x.rank());
  low[x.rank() - 2] = -by;
  high[x.rank() - 2] = by;
  return Pad(x, 0, low, high);
}

Value TridiagonalMatMul(OpContext& op) {
  const Value rhs = op.Input("rhs");
  Require(rhs.rank() >= 2, "rhs must have rank 2 or more, got shape {}", rhs.partial_dims());
  const Value above = DiagonalAsColumn(op, "superdiag", rhs);
  const Value middle = DiagonalAsColumn(op, "maindiag", rhs);
  const Value below = DiagonalAsColumn(op, "subdiag", rhs);
  // Shifting the products drops the unused end of each diagonal. Multiplying it by zero would keep a NaN.
  return middle * rhs + ShiftRows(ShiftRows(above, -1) * rhs, 1) + ShiftRows(ShiftRows(below, 1) * rhs, -1);
}

const Registration kOps([](Registry& r) { r.Lower("TridiagonalMatMul", TridiagonalMatMul); });

}  // namespace
}  // namespace millrace::ops
