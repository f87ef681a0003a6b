// Matrix products, and Einsum, which comes down to one of them.

#include "ops/lowerings/activations.h"
#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Value MatrixProduct(OpContext& op) {
  const auto matrix = [&](const char* name, std::string_view transpose) {
    const Value x = Cast(op.Input(name, 2), op.output_dtype());
    return op.attr(transpose).Bool() ? Transpose(x, {1, 0}) : x;
  };
  return MatMul(matrix("a", "transpose_a"), matrix("b", "transpose_b"));
}

Value FusedMatMul(OpContext& op) { return ApplyFusedOps(op, MatrixProduct(op)); }

Value BatchMatMul(OpContext& op) {
  const auto matrices = [&](const char* name, std::string_view adjoint) {
    const Value x = Cast(op.Input(name), op.output_dtype());
    Require(x.rank() >= 2, "{} must have rank 2 or more, got shape {}", name, x.partial_dims());
    return op.attr(adjoint).Bool() ? Conjugate(MoveAxis(x, -1, -2)) : x;
  };
  return MatMul(matrices("x", "adj_x"), matrices("y", "adj_y"));
}

// A letter is its own label. The axes under an ellipsis are labelled -1, -2, ... from the right, so that
// those which broadcast against each other share a label.
struct Labelled {
  Value value;
  Dims labels;
};

int64_t PositionOf(const Dims& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}

// Those of `labels` that are, or are not, in `others`; each only once.
Dims Filter(const Dims& labels, const Dims& others, bool present) {
  Dims kept;
  for (const int64_t label : labels) {
    if (Contains(others, label) == present && !Contains(kept, label)) kept.push_back(label);
  }
  return kept;
}

Dims AxesOf(const Labelled& x, const Dims& labels) {
  Dims axes;
  for (const int64_t label : labels) axes.push_back(PositionOf(x.labels, label));
  return axes;
}

Dims SizesOf(const Labelled& x, const Dims& labels) {
  return Pick(x.value.partial_dims(), AxesOf(x, labels));
}

constexpr std::string_view kEllipsis = "...";

Dims ParseLabels(std::string_view term, int64_t unnamed_axes) {
  Dims labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      labels.append(AxisRange(-unnamed_axes, 0));
      i += kEllipsis.size() - 1;
    } else {
      Require(term[i] != '.' && term[i] != ',', "'{}' is not letters with at most one ellipsis", term);
      labels.push_back(static_cast<unsigned char>(term[i]));
    }
  }
  return labels;
}

Labelled Label(Value x, std::string_view term) {
  const int64_t named = std::ssize(ParseLabels(term, 0));
  const Dims labels = ParseLabels(term, std::max<int64_t>(x.rank() - named, 0));
  Require(std::ssize(labels) == x.rank(), "the subscripts '{}' do not fit shape {}", term, x.partial_dims());
  return {x, labels};
}

// Unlike the axes under an ellipsis, those with one letter do not broadcast.
void RequireMatchingSizes(const Labelled& a, const Labelled& b) {
  for (int axis = 0; axis < a.value.rank(); ++axis) {
    const int64_t label = a.labels[axis];
    if (label < 0 || !Contains(b.labels, label)) continue;
    const Dims size = {a.value.partial_dim(axis)};
    Require(MergeDims(size, SizesOf(b, {label})).has_value(), "the subscript '{}' has the sizes {} and {}",
            static_cast<char>(label), size, SizesOf(b, {label}));
  }
}

// Zeroes what lies off the diagonals of axes that share a label.
Value KeepDiagonals(const Labelled& x) {
  Value kept = x.value;
  const auto iota = [&](int64_t axis) {
    return kept.builder().Iota(DType::kI64, kept.partial_dims(), static_cast<int>(axis));
  };
  for (int axis = 0; axis < kept.rank(); ++axis) {
    const int64_t first = PositionOf(x.labels, x.labels[axis]);
    if (first != axis) kept = Select(Equal(iota(first), iota(axis)), kept, 0);
  }
  return kept;
}

// Takes diagonals, and sums over the labels that are not `needed`.
Labelled Simplify(const Labelled& x, const Dims& needed) {
  const Dims kept = Filter(x.labels, needed, true);
  return {ReduceSum(KeepDiagonals(x), OtherAxes(AxesOf(x, kept), x.value.rank())), kept};
}

// [batch..., rows, columns]. The batch axes stay apart, so that a transpose among them is only strides.
Value AsMatrices(const Labelled& x, const Dims& batch, const Dims& rows, const Dims& columns) {
  const int first = static_cast<int>(batch.size());
  const Value ordered = Transpose(x.value, AxesOf(x, batch + rows + columns));
  const Value with_rows = Collapse(ordered, first, first + static_cast<int>(rows.size()));
  return Collapse(with_rows, first + 1, with_rows.rank());
}

Labelled Contract(Labelled left, Labelled right, const Dims& output) {
  // Rows come before columns in the product, so choose the order that spares a transpose of it.
  const Dims batch = Filter(Filter(output, left.labels, true), right.labels, true);
  const Dims free = Filter(output, batch, false);
  if (!free.empty() && Contains(left.labels, free.back()) && Contains(right.labels, free.front())) {
    std::swap(left, right);
  }
  const Dims rows = Filter(free, left.labels, true);
  const Dims columns = Filter(free, right.labels, true);
  const Dims summed = Filter(left.labels, output, false);
  const Value product =
      MatMul(AsMatrices(left, batch, rows, summed), AsMatrices(right, batch, summed, columns));
  const Dims dims =
      product.partial_dims().sub(0, batch.size()) + SizesOf(left, rows) + SizesOf(right, columns);
  return {Reshape(product, dims), batch + rows + columns};
}

// A label that the output repeats puts the values on a diagonal.
Value Arrange(const Labelled& x, const Dims& output) {
  const Dims distinct = Filter(output, output, true);
  const Labelled ordered = {Transpose(x.value, AxesOf(x, distinct)), distinct};
  const Value spread =
      BroadcastInDim(ordered.value, SizesOf(ordered, output), AxesOf({{}, output}, distinct));
  return KeepDiagonals({spread, output});
}

Value Einsum(OpContext& op) {
  const std::string_view equation = op.attr("equation").String();
  const size_t arrow = equation.find("->");
  Require(arrow != std::string_view::npos, "the equation '{}' needs a '->'", equation);
  const std::string_view terms = equation.substr(0, arrow);
  const size_t comma = terms.find(',');
  const bool is_pair = comma != std::string_view::npos;
  Require(op.num_inputs() == (is_pair ? 2 : 1),
          "the equation '{}' does not take {} inputs; 1 or 2 can be given", equation, op.num_inputs());
  const Labelled left = Label(op.Input(0), terms.substr(0, comma));
  const Labelled right = is_pair ? Label(op.Input(1), terms.substr(comma + 1)) : left;
  RequireMatchingSizes(left, left);
  RequireMatchingSizes(right, right);
  RequireMatchingSizes(left, right);

  const Dims all = left.labels + right.labels;
  const int64_t unnamed = all.empty() ? 0 : std::max<int64_t>(-*std::min_element(all.begin(), all.end()), 0);
  const Dims output = ParseLabels(equation.substr(arrow + 2), unnamed);
  Require(unnamed == 0 || Contains(output, -1), "the output of '{}' needs an ellipsis", equation);
  Require(Filter(output, all, false).empty(), "the output of '{}' has a subscript that no input has",
          equation);
  if (!is_pair) return Arrange(Simplify(left, output), output);
  return Arrange(
      Contract(Simplify(left, output + right.labels), Simplify(right, output + left.labels), output), output);
}

const Registration kOps([](Registry& r) {
  r.Lower({"MatMul", "SparseMatMul"}, MatrixProduct);
  r.Lower("_FusedMatMul", FusedMatMul);
  r.Lower({"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"}, BatchMatMul);
  r.Lower("Einsum", Einsum).Where("T", kNumbers);
});

}  // namespace
}  // namespace millrace::ops
