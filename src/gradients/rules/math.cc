// Arithmetic and reductions.

#include <numbers>

#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

using F = const Forward&;
using std::numbers::inv_sqrtpi;

// The chain rule, for an elementwise op with that derivative.
Term Chain(F f, Term slope) { return f.dy() * Conj(slope); }
Term Chain(F f, int input, Term slope) { return SumTo(Chain(f, slope), f.x(input)); }
Term Exp(Term x) { return Op("Exp", {x}); }
Term Square(Term x) { return Op("Square", {x}); }
Term Log(Term x) { return Op("Log", {x}); }

// For the ops that take no 16-bit floats.
Term Widened(std::string_view op, Operand a, Term x) {
  const DType wide = AccumulatorType(x.dtype());
  return Cast(Op(op, {Cast(a.Beside(x), wide), Cast(x, wide)}), x.dtype());
}

// The gradient where `chosen` holds, and zero elsewhere.
Term Where(F f, int input, Term chosen) { return SumTo(Select(chosen, f.dy(), 0), f.x(input)); }

Term CastGradient(F f) {
  const DType from = f.x().dtype();
  return kInexact.Has(from) == kInexact.Has(f.y().dtype()) ? Cast(f.dy(), from) : Term();
}

Term Divide(F f, int input) {
  const std::string& op = f.node().op();
  const Term share = Binary(op, f.dy(), Conj(f.x(1)));
  return SumTo(input == 0 ? share : -share * Conj(f.y()), f.x(input));
}

Term Pow(F f, int input) {
  const Term base = f.x(0);
  const Term exponent = f.x(1);
  // Both selections keep 0 * inf out.
  if (input == 0)
    return Chain(f, 0, exponent * Binary("Pow", base, Select(Binary("Equal", exponent, 0), 1, exponent - 1)));
  if (IsInteger(base.dtype())) return {};
  return Chain(
      f, 1, f.y() * Log(Select(Binary(IsComplex(base.dtype()) ? "NotEqual" : "Greater", base, 0), base, 1)));
}

// In a tie the first input takes all.
Term Extreme(F f, int input) {
  const Term first_wins = Binary(f.node().op() == "Maximum" ? "GreaterEqual" : "LessEqual", f.x(0), f.x(1));
  return Where(f, input, input == 0 ? first_wins : Op("LogicalNot", {first_wins}));
}

// A value on a bound keeps its gradient.
Terms Clip(F f) {
  if (IsComplex(f.x().dtype())) return SymbolicGradients(f);
  const Term low = Binary("Less", Binary("Minimum", f.x(0), f.x(2)), f.x(1));
  const Term high = Binary("Greater", f.x(0), f.x(2));
  const Term unraised = Select(low, 0, f.dy());
  return {Select(high, 0, unraised), Where(f, 1, low), SumTo(Select(high, unraised, 0), f.x(2))};
}

Term SelectGradient(F f, int input) {
  const Term zeros = ZerosLike(f.dy());
  return SumTo(f.Like(f.node().op(), {f.x(0), input == 1 ? f.dy() : zeros, input == 1 ? zeros : f.dy()}),
               f.x(input));
}

// `reduced` with the reduced axes back in place, at size 1. Only the shape of this Sum is ever used.
Term WithAxes(F f, Term reduced) {
  if (f.flag("keep_dims")) return reduced;
  return Op("Reshape", {reduced, Shape(Op("Sum", {f.x(0), f.x(1)}, {{"keep_dims", true}}))});
}

Term Spread(F f, Term reduced) { return Op("BroadcastTo", {WithAxes(f, reduced), Shape(f.x())}); }

Term Mean(F f) {
  const auto size = [](Term x) { return Op("Size", {x}, {{"out_type", DType::kI64}}); };
  const Term count = Binary("Maximum", Binary("FloorDiv", size(f.x()), Binary("Maximum", size(f.y()), 1)), 1);
  const DType wide = AccumulatorType(f.x().dtype());
  return Spread(f, Cast(Binary("Div", Cast(f.dy(), wide), Cast(count, wide)), f.x().dtype()));
}

// Ties share alike.
Term ReducedExtreme(F f) {
  const Term hits = Cast(Binary("Equal", f.x(), WithAxes(f, f.y())), f.x().dtype());
  return hits * Binary("Div", WithAxes(f, f.dy()), Op("Sum", {hits, f.x(1)}, {{"keep_dims", true}}));
}

// The sorted lowering starts from one of the rows, which would then count twice in a tie.
Term SortedSegmentExtreme(F f) {
  return SymbolicGradientsAs(f, "Unsorted" + f.node().op(), {f.x(0), f.x(1), LeadingSize(f.y())})[0];
}

Term Igamma(F f, int input) {
  const Term a = f.x(0);
  const Term x = f.x(1);
  const Term slope =
      input == 0 ? Widened("IgammaGradA", a, x) : Exp(Op("Xlogy", {a - 1, x}) - x - Op("Lgamma", {a}));
  return Chain(f, input, f.node().op() == "Igamma" ? slope : -slope);
}

void AddUnaryRules(Rules& r) {
  r.Add("Neg", [](F f) { return -f.dy(); });
  r.Add("Abs", [](F f) { return Chain(f, Op("Sign", {f.x()})); });
  r.Add("Square", [](F f) { return Chain(f, 2 * f.x()); });
  r.Add("Sqrt", [](F f) { return Op("SqrtGrad", {f.y(), f.dy()}); });
  r.Add("Rsqrt", [](F f) { return Op("RsqrtGrad", {f.y(), f.dy()}); });
  r.Add({"Reciprocal", "Inv"}, [](F f) { return Op("ReciprocalGrad", {f.y(), f.dy()}); });
  r.Add("Exp", [](F f) { return Chain(f, f.y()); });
  r.Add("Expm1", [](F f) { return Chain(f, Exp(f.x())); });
  r.Add("Log", [](F f) { return f.dy() / Conj(f.x()); });
  r.Add("Log1p", [](F f) { return f.dy() / Conj(1 + f.x()); });
  r.Add("Sin", [](F f) { return Chain(f, Op("Cos", {f.x()})); });
  r.Add("Cos", [](F f) { return Chain(f, -Op("Sin", {f.x()})); });
  r.Add("Tanh", [](F f) { return Op("TanhGrad", {Conj(f.y()), f.dy()}); });
  r.Add("Sigmoid", [](F f) { return Op("SigmoidGrad", {Conj(f.y()), f.dy()}); });
  r.Add({"Cast", "_HostCast"}, CastGradient);
  r.Add("NextAfter", [](F f) { return SumTo(f.dy(), f.x()); });
}

void AddSpecialFunctionRules(Rules& r) {
  r.Add("Erf", [](F f) { return Chain(f, 2 * inv_sqrtpi * Exp(-Square(f.x()))); });
  r.Add("Erfinv", [](F f) { return Chain(f, 0.5 / inv_sqrtpi * Exp(Square(f.y()))); });
  r.Add("Ndtri", [](F f) { return Chain(f, std::numbers::sqrt2 / inv_sqrtpi * Exp(0.5 * Square(f.y()))); });
  r.Add("Lgamma", [](F f) { return Chain(f, Op("Digamma", {f.x()})); });
  r.Add("Digamma", [](F f) { return Chain(f, Widened("Polygamma", 1, f.x())); });
  r.Add("Polygamma", [](F f, int i) {
    return i == 1 ? Chain(f, 1, Op("Polygamma", {f.x(0) + 1, f.x(1)})) : Term();
  });
  r.Add("Zeta", [](F f, int i) {
    return i == 1 ? Chain(f, 1, -f.x(0) * Op("Zeta", {f.x(0) + 1, f.x(1)})) : Term();
  });
  r.Add({"Igamma", "Igammac"}, Igamma);
}

void AddBinaryRules(Rules& r) {
  r.Add({"Add", "AddV2"}, [](F f, int i) { return SumTo(f.dy(), f.x(i)); });
  r.Add({"AddN", "AccumulateNV2"}, [](F f, int) { return f.dy(); });
  r.Add("Sub", [](F f, int i) { return SumTo(i == 0 ? f.dy() : -f.dy(), f.x(i)); });
  r.Add("Mul", [](F f, int i) { return Chain(f, i, f.x(1 - i)); });
  r.Add("MulNoNan", [](F f, int i) {
    return SumTo(i == 0 ? Op("MulNoNan", {f.dy(), Conj(f.x(1))}) : Op("MulNoNan", {Conj(f.x(0)), f.dy()}),
                 f.x(i));
  });
  r.Add({"Div", "RealDiv", "DivNoNan"}, Divide);
  r.Add("Pow", Pow);
  r.Add({"Maximum", "Minimum"}, Extreme);
  r.Add("SquaredDifference",
        [](F f, int i) { return SumTo((f.dy() + Conj(f.dy())) * (f.x(i) - f.x(1 - i)), f.x(i)); });
}

}  // namespace

void AddMathRules(Rules& r) {
  AddUnaryRules(r);
  AddSpecialFunctionRules(r);
  AddBinaryRules(r);
  r.Add("ClipByValue", Clip);
  r.Add({"Select", "SelectV2"}, SelectGradient);
  r.Add("Sum", [](F f) { return Spread(f, f.dy()); });
  r.Add("Mean", Mean);
  r.Add({"Max", "Min"}, ReducedExtreme);
  r.Add({"SegmentMax", "SegmentMin"}, SortedSegmentExtreme);
  r.Add("L2Loss", [](F f) { return f.dy() * f.x(); });
  // Steps, which are flat wherever they have a derivative.
  r.Add({"Floor", "Ceil", "Round", "Rint", "FloorDiv", "TruncateDiv", "Range"}, [](F) { return Term(); });
}

}  // namespace millrace::gradients
