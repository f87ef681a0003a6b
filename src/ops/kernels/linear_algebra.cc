// Dense solvers and decompositions. Eigen is large, so every dtype is computed as double or complex<double>.

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "ops/host_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

template <typename T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <typename T>
using RowMajor = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The shapes of an op's results for one problem of a batch, from the shapes of its matrices. Sizes may be
// unknown. A result that the attrs turn off is nullopt.
using ResultShapes = std::vector<PartialShape>;
using ShapeFunction = ResultShapes (*)(const NodeView&, std::span<const Dims> matrices);

int64_t CommonSize(int64_t a, int64_t b, const char* rule) {
  const std::optional<Dims> merged = MergeDims({a}, {b});
  Require(merged.has_value(), "{}, got {} and {}", rule, a, b);
  return merged->front();
}
int64_t Order(const Dims& matrix) { return CommonSize(matrix[0], matrix[1], "the matrices must be square"); }

ResultShapes SquareShape(const NodeView& /*op*/, std::span<const Dims> matrices) {
  return {Dims(2, Order(matrices[0]))};
}

ResultShapes DeterminantShapes(const NodeView& op, std::span<const Dims> matrices) {
  Order(matrices[0]);
  return ResultShapes(op.num_outputs(), Dims());
}

ResultShapes LeastSquaresShape(const NodeView& /*op*/, std::span<const Dims> matrices) {
  CommonSize(matrices[0][0], matrices[1][0], "matrix and rhs must have as many rows as each other");
  return {Dims{matrices[0][1], matrices[1][1]}};
}

ResultShapes SolutionShape(const NodeView& op, std::span<const Dims> matrices) {
  Order(matrices[0]);
  return LeastSquaresShape(op, matrices);
}

ResultShapes LuShapes(const NodeView& /*op*/, std::span<const Dims> matrices) {
  const int64_t order = Order(matrices[0]);
  return {Dims{order, order}, Dims{order}};
}

ResultShapes EigenShapes(const NodeView& op, std::span<const Dims> matrices) {
  const int64_t order = Order(matrices[0]);
  return {Dims{order}, op.attr("compute_v").Bool() ? Dims{order, order} : PartialShape()};
}

// The columns of an orthogonal factor that has `rows` rows.
int64_t FactorColumns(const NodeView& op, const Dims& matrix, int64_t rows) {
  return op.attr("full_matrices").Bool() ? rows : std::min(matrix[0], matrix[1]);
}

ResultShapes QrShapes(const NodeView& op, std::span<const Dims> matrices) {
  const Dims& a = matrices[0];
  const int64_t inner = FactorColumns(op, a, a[0]);
  return {Dims{a[0], inner}, Dims{inner, a[1]}};
}

ResultShapes SvdShapes(const NodeView& op, std::span<const Dims> matrices) {
  const Dims& a = matrices[0];
  const auto factor = [&](int64_t rows) {
    return op.attr("compute_uv").Bool() ? Dims{rows, FactorColumns(op, a, rows)} : PartialShape();
  };
  return {Dims{std::min(a[0], a[1])}, factor(a[0]), factor(a[1])};
}

int MatrixInputs(const NodeView& op) { return op.has_input("rhs") ? 2 : 1; }
Dims BatchOf(const Dims& dims) { return dims.sub(0, dims.size() - 2); }

struct Layout {
  Layout(const NodeView& op, std::span<const Dims> inputs, ShapeFunction result_shapes) {
    std::vector<Dims> matrices;
    for (const Dims& dims : inputs) {
      Require(dims.size() >= 2, "{} must have rank 2 or more, got shape {}", op.NameOf(matrices.size()),
              dims);
      // Only triangular solves broadcast.
      Require(matrices.empty() || op.attrs().Find("lower") != nullptr || MergeDims(batch, BatchOf(dims)),
              "the batch shapes {} and {} differ", batch, BatchOf(dims));
      batch = BroadcastDims(batch, BatchOf(dims));
      matrices.push_back(dims.from(dims.size() - 2));
    }
    for (const PartialShape& shape : result_shapes(op, matrices))
      outputs.push_back(shape ? batch + *shape : Dims{0});
  }

  Dims batch;
  std::vector<Dims> outputs;
};

// One problem of a batch.
template <typename T>
class Problem {
 public:
  Problem(const HostContext& op, const Dims& batch, std::span<const Tensor> inputs,
          std::span<const Tensor> outputs, int64_t index)
      : op(op), batch_(batch), inputs_(inputs), outputs_(outputs), index_(index) {}

  [[gnu::noinline]] Matrix<T> Input(int position) const {
    const Tensor& input = inputs_[position];
    int64_t offset = 0;
    int64_t stride = input.dim(-1) * input.dim(-2);
    int64_t rest = index_;
    for (int axis = 1; axis <= input.rank() - 2; ++axis) {
      const int64_t extent = batch_[batch_.size() - axis];
      offset += rest % extent % input.dim(-2 - axis) * stride;
      stride *= input.dim(-2 - axis);
      rest /= extent;
    }
    return RowMajor<T>(input.data<T>() + offset, input.dim(-2), input.dim(-1));
  }

  // The first input, or its adjoint if the attr says so.
  Matrix<T> Coefficients() const { return op.attr("adjoint").Bool() ? Adjoint(Input(0)) : Input(0); }

  std::span<T> Output(int position) const {
    const int64_t size = outputs_[position].size() / ElementCount(batch_);
    return outputs_[position].template values<T>().subspan(index_ * size, size);
  }

  [[gnu::noinline]] void Set(int position, const Matrix<T>& result) const {
    Invariant(result.size() == std::ssize(Output(position)), "a solver's result has the inferred shape");
    RowMajor<T>(Output(position).data(), result.rows(), result.cols()) = result;
  }

  void SetAllToNan() const {
    for (int i = 0; i < op.num_outputs(); ++i)
      std::fill_n(Output(i).begin(), Output(i).size(), T(kNan) * kNan);
  }

  [[gnu::noinline]] static Matrix<T> Adjoint(const Matrix<T>& matrix) { return matrix.adjoint(); }

  const HostContext& op;

 private:
  const Dims& batch_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  int64_t index_;
};

// Every product goes through here, so that Eigen's kernels are instantiated for one layout only.
template <typename T>
[[gnu::noinline]] Matrix<T> Product(const Matrix<T>& a, const Matrix<T>& b) {
  return a * b;
}

template <typename T>
Eigen::PartialPivLU<Matrix<T>> InvertibleLu(const Matrix<T>& matrix) {
  Eigen::PartialPivLU<Matrix<T>> lu(matrix);
  Require((lu.matrixLU().diagonal().array() != T(0)).all(), "Input is not invertible.");
  return lu;
}

template <typename T>
void Cholesky(const Problem<T>& p) {
  const Eigen::LLT<Matrix<T>> factors(p.Input(0));
  Matrix<T> lower = factors.matrixL();
  if (factors.info() != Eigen::Success) lower.template triangularView<Eigen::Lower>().setConstant(kNan);
  p.Set(0, lower);
}

// Without a right-hand side, that is the inverse.
template <typename T>
void Solve(const Problem<T>& p) {
  const Matrix<T> matrix = p.Coefficients();
  const Matrix<T> rhs =
      p.op.has_input("rhs") ? p.Input(1) : Matrix<T>::Identity(matrix.rows(), matrix.cols());
  p.Set(0, InvertibleLu(matrix).solve(rhs));
}

template <typename T>
void TriangularSolve(const Problem<T>& p) {
  const Matrix<T> matrix = p.Coefficients();
  Matrix<T> solution = p.Input(1);
  if (p.op.attr("lower").Bool() != p.op.attr("adjoint").Bool()) {
    matrix.template triangularView<Eigen::Lower>().solveInPlace(solution);
  } else {
    matrix.template triangularView<Eigen::Upper>().solveInPlace(solution);
  }
  p.Set(0, solution);
}

// Logarithms keep the running product of the pivots in range.
template <typename T>
void Determinant(const Problem<T>& p) {
  const Matrix<T> matrix = p.Input(0);
  T sign = 1;
  double logarithm = 0;
  if (matrix.size() > 0) {
    const Eigen::PartialPivLU<Matrix<T>> lu(matrix);
    sign = static_cast<double>(lu.permutationP().determinant());
    for (const T pivot : lu.matrixLU().diagonal()) {
      sign *= pivot == T(0) ? T(0) : pivot / std::abs(pivot);
      logarithm += std::log(std::abs(pivot));
    }
  }
  const bool wants_logarithm = p.op.num_outputs() == 2;
  p.Output(0)[0] = wants_logarithm ? sign : sign * std::exp(logarithm);
  if (wants_logarithm) p.Output(1)[0] = logarithm;
}

template <typename T>
void Lu(const Problem<T>& p) {
  const Eigen::PartialPivLU<Matrix<T>> lu = InvertibleLu(p.Input(0));
  p.Set(0, lu.matrixLU());
  for (int row = 0; row < lu.rows(); ++row) p.Output(1)[lu.permutationP().indices()[row]] = row;
}

template <typename T>
void Qr(const Problem<T>& p) {
  const Eigen::HouseholderQR<Matrix<T>> qr(p.Input(0));
  const int64_t inner = FactorColumns(p.op, {qr.rows(), qr.cols()}, qr.rows());
  Matrix<T> q = Matrix<T>::Identity(qr.rows(), inner);
  qr.householderQ().applyThisOnTheLeft(q);
  p.Set(0, q);
  p.Set(1, qr.matrixQR().topRows(inner).template triangularView<Eigen::Upper>());
}

template <typename T>
void SelfAdjointEig(const Problem<T>& p) {
  const bool wants_vectors = p.op.attr("compute_v").Bool();
  const Eigen::SelfAdjointEigenSolver<Matrix<T>> solver(
      p.Input(0), wants_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  Require(solver.info() == Eigen::Success, "the eigenvalues did not converge; the input may not be finite");
  std::copy(solver.eigenvalues().begin(), solver.eigenvalues().end(), p.Output(0).begin());
  if (wants_vectors) p.Set(1, solver.eigenvectors());
}

// Divide and conquer is far quicker on large matrices, but too much code to have for complex ones too.
template <typename T>
using SvdSolver = std::conditional_t<std::is_same_v<T, double>, Eigen::BDCSVD<Matrix<T>>,
                                     Eigen::JacobiSVD<Matrix<T>, Eigen::HouseholderQRPreconditioner>>;
constexpr int kThinFactors = Eigen::ComputeThinU | Eigen::ComputeThinV;

template <typename T>
void Svd(const Problem<T>& p) {
  const Matrix<T> matrix = p.Input(0);
  if (!matrix.allFinite()) return p.SetAllToNan();
  const bool wants_factors = p.op.attr("compute_uv").Bool();
  if (matrix.size() == 0) {
    // Only a full factor has elements, and any basis will do.
    const int64_t order = std::max(matrix.rows(), matrix.cols());
    return p.Set(matrix.rows() > 0 ? 1 : 2, Matrix<T>::Identity(order, order));
  }
  const int factors =
      p.op.attr("full_matrices").Bool() ? Eigen::ComputeFullU | Eigen::ComputeFullV : kThinFactors;
  const SvdSolver<T> svd(matrix, wants_factors ? factors : 0);
  std::copy(svd.singularValues().begin(), svd.singularValues().end(), p.Output(0).begin());
  if (!wants_factors) return;
  p.Set(1, svd.matrixU());
  p.Set(2, svd.matrixV());
}

// The solution of least norm. Only the `fast` form is regularised.
template <typename T>
void LeastSquares(const Problem<T>& p) {
  const double given_ridge = p.op.Input("l2_regularizer", 0).DoubleAt(0);
  Require(given_ridge >= 0, "l2_regularizer must not be negative, got {}", given_ridge);
  const double ridge = p.op.attr("fast").Bool() ? given_ridge : 0;
  const Matrix<T> matrix = p.Input(0);
  if (matrix.size() == 0) return p.Set(0, Matrix<T>::Zero(matrix.cols(), p.Input(1).cols()));
  if (!matrix.allFinite()) return p.SetAllToNan();
  const SvdSolver<T> svd(matrix, kThinFactors);
  const double precision = ElementSize(RealPartType(p.op.Input(0).dtype())) == 8 ? 0x1p-52 : 0x1p-23;
  const double noise = svd.singularValues()[0] * precision * static_cast<double>(svd.singularValues().size());
  Matrix<T> projected = Product(p.Adjoint(svd.matrixU()), p.Input(1));
  for (int64_t i = 0; i < projected.rows(); ++i) {
    const double value = svd.singularValues()[i];
    projected.row(i) *= value > noise ? value / (value * value + ridge) : 0;
  }
  p.Set(0, Product(svd.matrixV(), projected));
}

template <typename T>
using Solver = void (*)(const Problem<T>&);

template <typename T>
void SolveBatch(const HostContext& op, ShapeFunction result_shapes, Solver<T> solve) {
  constexpr int64_t kOperationsPerTask = 100'000;  // Some 50 microseconds.
  std::vector<Tensor> inputs;
  std::vector<Dims> input_dims;
  for (int i = 0; i < MatrixInputs(op); ++i) {
    inputs.push_back(op.Input(i).ConvertedTo(kDTypeOf<T>));
    input_dims.push_back(inputs[i].dims());
  }
  const Layout layout(op, input_dims, result_shapes);
  std::vector<Tensor> outputs;
  for (const Dims& dims : layout.outputs) outputs.emplace_back(kDTypeOf<T>, dims);
  if (std::any_of(outputs.begin(), outputs.end(), [](const Tensor& output) { return output.size() > 0; })) {
    const int64_t side = std::clamp<int64_t>(inputs[0].dim(-1), 4, kOperationsPerTask);
    const int64_t grain = CeilDiv(kOperationsPerTask, side * side * side);
    op.run().workers.ForRanges(ElementCount(layout.batch), grain, [&](int64_t first, int64_t last) {
      for (int64_t index = first; index < last; ++index) solve({op, layout.batch, inputs, outputs, index});
    });
  }
  for (int i = 0; i < op.num_outputs(); ++i) op.SetOutput(i, outputs[i].ConvertedTo(op.output_dtype(i)));
}

template <ShapeFunction kShapes, Solver<double> kReal, Solver<Complex128> kComplex>
void Add(Registry& r, OpNames names) {
  const auto kernel = +[](HostContext& op) {
    IsComplex(op.Input(0).dtype()) ? SolveBatch(op, kShapes, kComplex) : SolveBatch(op, kShapes, kReal);
  };
  r.Host(std::move(names), kernel).Shape([](ShapeContext& op) {
    std::vector<Dims> inputs;
    for (int i = 0; i < MatrixInputs(op); ++i) {
      if (!op.Input(i).shape) return;
      inputs.push_back(*op.Input(i).shape);
    }
    const Layout layout(op, inputs, kShapes);
    for (int i = 0; i < op.num_outputs(); ++i) op.Output(i).shape = layout.outputs[i];
  });
}

const Registration kOps([](Registry& r) {
  Add<SquareShape, Cholesky, Cholesky>(r, {"Cholesky", "BatchCholesky"});
  Add<SquareShape, Solve, Solve>(r, {"MatrixInverse", "BatchMatrixInverse"});
  Add<SolutionShape, Solve, Solve>(r, {"MatrixSolve", "BatchMatrixSolve"});
  Add<SolutionShape, TriangularSolve, TriangularSolve>(
      r, {"MatrixTriangularSolve", "BatchMatrixTriangularSolve"});
  Add<LeastSquaresShape, LeastSquares, LeastSquares>(r, {"MatrixSolveLs", "BatchMatrixSolveLs"});
  Add<DeterminantShapes, Determinant, Determinant>(
      r, {"MatrixDeterminant", "BatchMatrixDeterminant", "LogMatrixDeterminant"});
  Add<LuShapes, Lu, Lu>(r, "Lu");
  Add<QrShapes, Qr, Qr>(r, "Qr");
  Add<EigenShapes, SelfAdjointEig, SelfAdjointEig>(r, {"SelfAdjointEigV2", "BatchSelfAdjointEigV2"});
  Add<SvdShapes, Svd, Svd>(r, {"Svd", "BatchSvd"});
});

}  // namespace
}  // namespace millrace::ops
