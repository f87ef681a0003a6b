// Arithmetic on sparse tensors.

#include "base/convert.h"
#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Computes in one of a few types, and converts the result back. Unsigned sums wrap as the signed ones must.
template <typename Body>
Tensor InWideType(DType dtype, const Body& body) {
  const DType wide = IsComplex(dtype)   ? DType::kC128
                     : IsInteger(dtype) ? DType::kU64
                                        : AccumulatorType(dtype);
  return Dispatch<float, double, uint64_t, Complex128>(wide, body).ConvertedTo(dtype);
}

template <typename T>
Tensor As(const Tensor& tensor) {
  return tensor.ConvertedTo(kDTypeOf<T>);
}

// For values of `dtype` in their wide type.
template <typename T>
bool IsLess(T a, T b, DType dtype) {
  if constexpr (kIsComplex<T>) {
    FailOnDType(dtype);
  } else {
    return IsSigned(dtype) ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
  }
}

struct Reduction {
  explicit Reduction(const HostContext& op) : input(op, 0) {
    input.RequireInBounds();
    const Tensor& named = op.Input("reduction_axes");
    Require(named.rank() <= 1, "reduction_axes must be a scalar or a vector, got shape {}", named.dims());
    Dims axes = named.ToInts();
    for (int64_t& axis : axes) axis = CanonicalAxis(axis, input.rank());
    kept = OtherAxes(axes, input.rank());
    result_axes = op.attr("keep_dims").Bool() ? AxisRange(0, input.rank()) : kept;
    for (const int64_t axis : result_axes) dims.push_back(Contains(kept, axis) ? input.dims()[axis] : 1);
    order = input.OrderBy(kept);
    starts = input.Groups(order, kept);
  }

  int64_t groups() const { return std::ssize(starts) - 1; }

  Dims IndexOf(int64_t group) const {
    Dims index;
    for (const int64_t axis : result_axes) {
      index.push_back(Contains(kept, axis) ? input.index(order[starts[group]])[axis] : 0);
    }
    return index;
  }

  Tensor Values(bool takes_maximum) const {
    const DType dtype = input.values().dtype();
    return InWideType(dtype, [&]<typename T>() {
      const Tensor sorted = As<T>(TakeRows(input.values(), order));
      const T* values = sorted.data<T>();
      const Tensor results(kDTypeOf<T>, {groups()});
      for (int64_t group = 0; group < groups(); ++group) {
        T result = values[starts[group]];
        for (int64_t i = starts[group] + 1; i < starts[group + 1]; ++i) {
          result = !takes_maximum                     ? result + values[i]
                   : IsLess(result, values[i], dtype) ? values[i]
                                                      : result;
        }
        results.data<T>()[group] = result;
      }
      return results;
    });
  }

  SparseTensor input;
  Dims kept;
  Dims result_axes;
  Dims dims;
  std::vector<int64_t> order;
  std::vector<int64_t> starts;
};

// Only the entries take part, and a result that has none is 0.
std::vector<Tensor> SparseReduce(HostContext& op) {
  const Reduction reduction(op);
  const Tensor values = reduction.Values(op.op_name().starts_with("SparseReduceMax"));
  if (op.num_outputs() == 1) {
    const Tensor dense = Tensor::Zeros(values.dtype(), reduction.dims);
    for (int64_t i = 0; i < values.size(); ++i) {
      dense.CopyFrom(FlatPosition(reduction.IndexOf(i), reduction.dims), values, i, 1);
    }
    return {dense};
  }
  Dims indices;
  for (int64_t i = 0; i < values.size(); ++i) indices.append(reduction.IndexOf(i));
  return {IntVector(indices).Reshaped({values.size(), std::ssize(reduction.dims)}), values,
          IntVector(reduction.dims)};
}

// The entries of two sparse tensors in order, side by side, with zeros where only the other has one.
struct Aligned {
  explicit Aligned(const HostContext& op) {
    const SparseTensor a(op, 0);
    const SparseTensor b(op, 3);
    Require(a.dims() == b.dims(), "the shapes must be equal, got {} and {}", a.dims(), b.dims());
    Dims joined;
    std::vector<int64_t> from_a;
    std::vector<int64_t> from_b;
    for (int64_t i = 0, j = 0; i < a.size() || j < b.size();) {
      const bool in_a = j == b.size() || (i < a.size() && !Precedes(b.index(j), a.index(i)));
      const bool in_b = i == a.size() || (j < b.size() && !Precedes(a.index(i), b.index(j)));
      joined.append(in_a ? a.index(i) : b.index(j));
      in_both.push_back(in_a && in_b);
      from_a.push_back(in_a ? i++ : a.size());
      from_b.push_back(in_b ? j++ : b.size());
    }
    indices = IntVector(joined).Reshaped({std::ssize(in_both), a.rank()});
    left = TakeOrZero(a.values(), from_a);
    right = TakeOrZero(b.values(), from_b);
  }

  // The position after the last stands for a zero.
  static Tensor TakeOrZero(const Tensor& values, std::span<const int64_t> positions) {
    const Tensor parts[] = {values, Tensor::Zeros(values.dtype(), {1})};
    return TakeRows(JoinVectors(parts, values.dtype()), positions);
  }

  template <typename Join>
  Tensor Joined(const Join& join) const {
    return InWideType(left.dtype(), [&]<typename T>() {
      const Tensor results = As<T>(left).Clone();
      const Tensor others = As<T>(right);
      T* first = results.data<T>();
      std::transform(first, first + results.size(), others.data<T>(), first, join);
      return results;
    });
  }

  Tensor indices;
  Tensor left;
  Tensor right;
  std::vector<bool> in_both;
};

// A sum of two entries is dropped where its magnitude is below the threshold.
std::vector<Tensor> SparseAdd(HostContext& op) {
  const Aligned aligned(op);
  const double threshold = op.Input("thresh", 0).DoubleAt(0);
  const Tensor sums = aligned.Joined(std::plus());
  const Tensor wide = sums.ConvertedTo(DType::kC128);
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < sums.size(); ++i) {
    if (!aligned.in_both[i] || threshold <= std::abs(wide.data<Complex128>()[i])) kept.push_back(i);
  }
  return {TakeRows(aligned.indices, kept), TakeRows(sums, kept), op.Input("a_shape")};
}

std::vector<Tensor> SparseSparseExtreme(HostContext& op) {
  const Aligned aligned(op);
  const DType dtype = aligned.left.dtype();
  const bool takes_maximum = op.op_name() == "SparseSparseMaximum";
  return {aligned.indices, aligned.Joined([&](auto a, auto b) {
            return (takes_maximum ? IsLess(a, b, dtype) : IsLess(b, a, dtype)) ? b : a;
          })};
}

// The gradient of each entry of `sources`, which is zero unless it became an entry of `results` after a shift
// by `origin`. The two are in the same order.
Tensor GradientOfEntries(const Tensor& gradient, const Tensor& sources, const Tensor& results,
                         const Dims& origin) {
  const int64_t rank = std::ssize(origin);
  Require(sources.dim(1) == rank && results.dims() == Dims{gradient.size(), rank},
          "indices of shapes {} and {} do not fit a gradient of shape {}", sources.dims(), results.dims(),
          gradient.dims());
  std::vector<int64_t> positions;
  positions.reserve(sources.dim(0));
  const auto result = [&](int64_t j) { return results.values<int64_t>().subspan(j * rank, rank); };
  Dims index(rank);
  for (int64_t i = 0, j = 0; i < sources.dim(0); ++i) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      __builtin_sub_overflow(sources.data<int64_t>()[i * rank + axis], origin[axis], &index[axis]);
    }
    while (j < gradient.size() && Precedes(result(j), index)) ++j;
    positions.push_back(j < gradient.size() && !Precedes(index, result(j)) ? j++ : gradient.size());
  }
  return Aligned::TakeOrZero(gradient, positions);
}

std::vector<Tensor> SparseAddGrad(HostContext& op) {
  const Tensor& sums = op.Input("sum_indices", 2);
  Require(sums.dim(1) <= kMaxRank, "indices of shape {} have too many axes", sums.dims());
  const Dims origin(sums.dim(1));
  return {GradientOfEntries(op.Input(0, 1), op.Input("a_indices", 2), sums, origin),
          GradientOfEntries(op.Input(0, 1), op.Input("b_indices", 2), sums, origin)};
}

Tensor SparseSliceGrad(HostContext& op) {
  return GradientOfEntries(op.Input(0, 1), op.Input("input_indices", 2), op.Input("output_indices"),
                           op.Input("input_start", 1).ToInts());
}

// The results are in row-major order.
Tensor SparseSoftmax(HostContext& op) {
  const SparseTensor sparse = SparseTensor(op, 0).Ordered();
  Require(sparse.rank() >= 2, "the tensor must have rank 2 or more, got shape {}", sparse.dims());
  const Dims outer = AxisRange(0, sparse.rank() - 1);
  const std::vector<int64_t> starts = sparse.Groups(sparse.OrderBy(outer), outer);
  const Tensor results = As<double>(sparse.values()).Clone();
  for (size_t group = 0; group + 1 < starts.size(); ++group) {
    const std::span<double> row =
        results.values<double>().subspan(starts[group], starts[group + 1] - starts[group]);
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (double& value : row) sum += value = std::exp(value - largest);
    for (double& value : row) value /= sum;
  }
  return results.ConvertedTo(sparse.values().dtype());
}

template <typename T>
T ConjugateIf(bool wanted, T value) {
  if constexpr (kIsComplex<T>) return wanted ? std::conj(value) : value;
  return value;
}

template <typename T>
Tensor Adjoint(const Tensor& matrix) {
  const Dims& dims = matrix.dims();
  const Tensor adjoint(matrix.dtype(), {dims[1], dims[0]});
  for (int64_t i = 0; i < matrix.size(); ++i) {
    adjoint.data<T>()[i % dims[1] * dims[0] + i / dims[1]] = ConjugateIf(true, matrix.data<T>()[i]);
  }
  return adjoint;
}

Tensor SparseTensorDenseMatMul(HostContext& op) {
  const SparseTensor a(op, 0);
  const Tensor& b = op.Input("b", 2);
  const bool adjoint_a = op.attr("adjoint_a").Bool();
  const bool adjoint_b = op.attr("adjoint_b").Bool();
  const int outer = adjoint_a ? 1 : 0;
  Require(a.rank() == 2 && a.dims()[1 - outer] == b.dim(adjoint_b ? 1 : 0),
          "cannot multiply shapes {} and {} with adjoint_a={} and adjoint_b={}", a.dims(), b.dims(),
          adjoint_a, adjoint_b);
  a.RequireInBounds();
  return InWideType(b.dtype(), [&]<typename T>() {
    const Tensor factors = As<T>(a.values());
    const Tensor rows = adjoint_b ? Adjoint<T>(As<T>(b)) : As<T>(b);
    const int64_t width = rows.dim(1);
    const Tensor product = Tensor::Zeros(kDTypeOf<T>, {a.dims()[outer], width});
    for (int64_t i = 0; i < a.size(); ++i) {
      const T factor = ConjugateIf(adjoint_a, factors.data<T>()[i]);
      const T* row = rows.data<T>() + a.index(i)[1 - outer] * width;
      T* sums = product.data<T>() + a.index(i)[outer] * width;
      for (int64_t j = 0; j < width; ++j) sums[j] += factor * row[j];
    }
    return product;
  });
}

void ProductShape(ShapeContext& op) {
  op.Output(0).shape = Dims{kUnknownDim, InferredDim(op, "b", op.attr("adjoint_b").Bool() ? 0 : 1)};
}

// [rows, size]: how often, or with what weight, each row holds each value below `size`.
Tensor Bincount(const HostContext& op, int64_t rows, FunctionRef<int64_t(int64_t)> row_of) {
  const Dims values = op.Input("values").ToInts();
  const int64_t size = op.Input("size", 0).IntAt(0);
  const Tensor& weights = op.Input("weights");
  const bool is_binary = op.attr("binary_output").Bool();
  Require(weights.size() == 0 || weights.dims() == op.Input("values").dims(),
          "weights must be empty or have the shape {} of the values, got {}", op.Input("values").dims(),
          weights.dims());
  return InWideType(weights.dtype(), [&]<typename T>() {
    const Tensor wide = As<T>(weights);
    const Tensor counts = Tensor::Zeros(kDTypeOf<T>, {rows, size});
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      Require(values[i] >= 0, "the values must not be negative, got {}", values[i]);
      if (values[i] >= size) continue;
      T& count = counts.data<T>()[row_of(i) * size + values[i]];
      count = is_binary ? T(1) : count + (wide.size() > 0 ? wide.data<T>()[i] : T(1));
    }
    return counts;
  });
}

Tensor SparseBincount(HostContext& op) {
  const SparseTensor sparse(op, 0);
  Require(sparse.rank() == 1 || sparse.rank() == 2, "the tensor must have rank 1 or 2, got shape {}",
          sparse.dims());
  sparse.RequireInBounds();
  if (sparse.rank() == 1) return Bincount(op, 1, [](int64_t /*entry*/) { return 0; }).Row(0);
  return Bincount(op, sparse.dims()[0], [&](int64_t entry) { return sparse.index(entry)[0]; });
}

Tensor RaggedBincount(HostContext& op) {
  const Dims splits = CheckedRowSplits(op.Input("splits"), op.Input("values").size()).ToInts();
  return Bincount(op, std::ssize(splits) - 1, [&](int64_t entry) {
    return std::upper_bound(splits.begin(), splits.end(), entry) - splits.begin() - 1;
  });
}

const Registration kOps([](Registry& r) {
  r.Host({"SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse"},
         SparseReduce);
  r.Host("SparseAdd", SparseAdd).Shape(SameRankShapes);
  r.Host({"SparseSparseMaximum", "SparseSparseMinimum"}, SparseSparseExtreme);
  r.Host("SparseAddGrad", SparseAddGrad).Shape(VectorShape);
  r.Host("SparseSliceGrad", SparseSliceGrad).Shape(VectorShape);
  r.Host("SparseSoftmax", SparseSoftmax).Shape(VectorShape);
  r.Host("SparseTensorDenseMatMul", SparseTensorDenseMatMul).Shape(ProductShape);
  r.Host("SparseBincount", SparseBincount);
  r.Host("RaggedBincount", RaggedBincount);
});

}  // namespace
}  // namespace millrace::ops
