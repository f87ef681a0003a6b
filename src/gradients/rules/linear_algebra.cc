// Products and solvers. The formulas are those of Giles, "Collected matrix derivative results" (2008), and
// for Cholesky of Murray, "Differentiation of the Cholesky decomposition" (2016).

#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

using F = const Forward&;
constexpr bool kAdjoint = true;
constexpr bool kAsIs = false;

Term Product(Term a, bool adjoin_a, Term b, bool adjoin_b) {
  return Op("BatchMatMulV2", {a, b}, {{"adj_x", adjoin_a}, {"adj_y", adjoin_b}});
}

// Of a batch of matrices, whatever its rank.
Term Adjoint(Term x) { return Conj(Op("Einsum", {x}, {{"equation", "...ij->...ji"}})); }

// The gradient of one factor of `multiply`, which can flip each of its operands.
Term FactorGradient(F f, int input, Term other, bool flips_a, bool flips_b,
                    Term (*multiply)(Term, bool, Term, bool)) {
  if (input == 0)
    return flips_a ? multiply(other, flips_b, f.dy(), true) : multiply(f.dy(), false, other, !flips_b);
  return flips_b ? multiply(f.dy(), true, other, flips_a) : multiply(other, !flips_a, f.dy(), false);
}

Term MatMul(F f, int input) {
  return FactorGradient(f, input, Conj(f.x(1 - input)), f.flag("transpose_a"), f.flag("transpose_b"),
                        [](Term a, bool flip_a, Term b, bool flip_b) {
                          return Op("MatMul", {a, b}, {{"transpose_a", flip_a}, {"transpose_b", flip_b}});
                        });
}

Term BatchMatMul(F f, int input) {
  const DType dtype = f.x(input).dtype();
  if (IsInteger(dtype) && dtype != f.dy().dtype()) return {};
  const Term other = Cast(f.x(1 - input), f.dy().dtype());
  return Cast(SumTo(FactorGradient(f, input, other, f.flag("adj_x"), f.flag("adj_y"), Product), f.x(input)),
              dtype);
}

Term SparseProduct(F f, int input) {
  const bool adjoins_a = f.flag("adjoint_a");
  const auto as_used = [&](Term b) { return f.flag("adjoint_b") ? Adjoint(b) : b; };
  if (input == 3) {
    return as_used(
        Op("SparseTensorDenseMatMul", {f.x(0), f.x(1), f.x(2), f.dy()}, {{"adjoint_a", !adjoins_a}}));
  }
  if (input != 1) return {};
  const Term coordinates = Op("Unpack", {f.x(0)}, {{"num", 2}, {"axis", 1}});
  const Term left = Op("Gather", {f.dy(), coordinates.sibling(adjoins_a ? 1 : 0)});
  const Term right = Op("Gather", {as_used(f.x(3)), coordinates.sibling(adjoins_a ? 0 : 1)});
  const Term sums = Op("Sum", {left * Conj(right), Int(left, 1)});
  return adjoins_a ? Conj(sums) : sums;
}

Term Band(Term x, int below, int above) { return Op("MatrixBandPart", {x, Int(x, below), Int(x, above)}); }

Term Inverse(F f) {
  const bool plain = !f.flag("adjoint");
  return -Product(f.y(), plain, Product(f.dy(), !plain, f.y(), plain), kAsIs);
}

Terms Solve(F f) {
  const bool adjoins = f.flag("adjoint");
  const Term d_right =
      f.scope().Add(f.node().op(), Terms{f.x(0), f.dy()}, {{"adjoint", !adjoins}}, &f.node());
  Term d_matrix =
      adjoins ? -Product(f.y(), kAsIs, d_right, kAdjoint) : -Product(d_right, kAsIs, f.y(), kAdjoint);
  if (const AttrValue* lower = f.node().attrs().Find("lower"))
    d_matrix = lower->Bool() ? Band(d_matrix, -1, 0) : Band(d_matrix, 0, -1);
  return {SumTo(d_matrix, f.x(0)), SumTo(d_right, f.x(1))};
}

// From the gradient of the determinant's logarithm.
Term ThroughLogDeterminant(F f, Term d_log) {
  return ExpandDims(ExpandDims(d_log, -1), -1) * Op("MatrixInverse", {f.x()}, {{"adjoint", true}});
}

// The logarithm's real part is the second output, and its imaginary part the angle of the first.
Term LogDeterminant(F f) {
  if (!IsComplex(f.x().dtype())) return ThroughLogDeterminant(f, f.dy(1));
  const Term turn = f.dy(0) * Conj(f.y(0));
  return ThroughLogDeterminant(f, 0.5 * (f.dy(1) + Conj(f.dy(1)) + turn - Conj(turn)));
}

// The input counts as Hermitian, and so is its gradient.
Term Cholesky(F f) {
  const Term inner = Product(f.y(), kAdjoint, f.dy(), kAsIs);
  const auto solve = [&](Term x) { return Op("MatrixTriangularSolve", {f.y(), x}, {{"adjoint", true}}); };
  const Term half = solve(Adjoint(solve(Band(inner, -1, 0) - 0.5 * Band(inner, 0, 0))));
  return 0.5 * (half + Adjoint(half));
}

}  // namespace

void AddLinearAlgebraRules(Rules& r) {
  r.Add("MatMul", MatMul);
  r.Add({"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"}, BatchMatMul);
  r.Add("SparseTensorDenseMatMul", SparseProduct);
  r.Add("MatrixInverse", Inverse);
  r.Add({"MatrixSolve", "MatrixTriangularSolve"}, Solve);
  r.Add("MatrixDeterminant", [](F f) { return ThroughLogDeterminant(f, f.dy() * Conj(f.y())); });
  r.Add("LogMatrixDeterminant", LogDeterminant);
  r.Add("Cholesky", Cholesky);
}

}  // namespace millrace::gradients
