// Ops on the diagonals of matrices.

#include "ops/op_context.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

constexpr DType kIndex = DType::kI64;

// The diagonals from `low` to `high` of a matrix, where 0 is the main one and positive ones lie above it.
// Packed, each is a row as long as the longest, and the highest comes first.
class Band {
 public:
  explicit Band(const OpContext& op) {
    if (!op.has_input("k")) return;
    const Tensor k = op.Known("k");
    Require(k.rank() <= 1 && (k.size() == 1 || k.size() == 2), "k must hold one or two numbers, got shape {}",
            k.dims());
    low = k.IntAt(0);
    high = k.IntAt(k.size() - 1);
    Require(low <= high, "k must ascend, got {} and {}", low, high);
    const std::string align = op.attr_or("align", "LEFT_LEFT").String();
    upper_at_right_ = align.starts_with("RIGHT");
    lower_at_right_ = align.ends_with("RIGHT");
  }

  int64_t count() const { return high - low + 1; }
  int packed_rank() const { return low == high ? 1 : 2; }
  int64_t Longest(const Dims& matrix) const {
    return std::min(matrix[0] + std::min<int64_t>(high, 0), matrix[1] - std::max<int64_t>(low, 0));
  }
  void RequireWithin(const Dims& matrix) const {
    for (const int64_t k : {low, high}) {
      Require(k == 0 || (k > -matrix[0] && k < matrix[1]), "a matrix of shape {} has no diagonal {}", matrix,
              k);
    }
  }
  Dims PackedDims(const Dims& matrix) const {
    return low == high ? Dims{Longest(matrix)} : Dims{count(), Longest(matrix)};
  }
  Value Length(Value k, const Dims& matrix) const {
    return Minimum(matrix[0] + Minimum(k, 0), matrix[1] - Maximum(k, 0));
  }
  // Where diagonal k starts in its packed row.
  Value Indent(Value k, const Dims& matrix) const {
    const Value slack = Longest(matrix) - Length(k, matrix);
    return Select(k >= 0, slack * upper_at_right_, slack * lower_at_right_);
  }

  int64_t low = 0;
  int64_t high = 0;

 private:
  bool upper_at_right_ = false;
  bool lower_at_right_ = false;
};

Dims MatrixDims(Value x) {
  Require(x.rank() >= 2, "input must have rank 2 or more, got shape {}", x.partial_dims());
  return {x.dim(-2), x.dim(-1)};
}

Value PaddingValue(const OpContext& op) {
  if (!op.has_input("padding_value")) return op.builder().Zeros(op.output_dtype(), {});
  return op.Input("padding_value", 0);
}

// Matrices with the packed diagonals in the band, and `outside` elsewhere.
Value Unpacked(Value packed, const Band& band, const Dims& matrix, Value outside) {
  const Dims wanted = band.PackedDims(matrix);
  const int batch = packed.rank() - band.packed_rank();
  Require(batch >= 0 && MergeDims(packed.partial_dims().from(batch), wanted),
          "diagonals {} to {} of a matrix of shape {} need a shape that ends in {}, got {}", band.low,
          band.high, matrix, wanted, packed.partial_dims());
  const Value row = packed.builder().Iota(kIndex, matrix, 0);
  const Value column = packed.builder().Iota(kIndex, matrix, 1);
  const Value k = column - row;
  const Value position = (band.high - k) * wanted.back() + Minimum(row, column) + band.Indent(k, matrix);
  return Select((k >= band.low) & (k <= band.high),
                Gather(Collapse(packed, batch, packed.rank()), position, -1), outside);
}

Value MatrixDiag(OpContext& op) {
  const Value packed = op.Input("diagonal");
  Require(packed.rank() >= 1, "diagonal must have rank 1 or more, got a scalar");
  const Band band(op);
  const Dims least = {packed.dim(-1) - std::min<int64_t>(band.high, 0),
                      packed.dim(-1) + std::max<int64_t>(band.low, 0)};
  Dims matrix = {-1, -1};
  if (op.has_input("num_rows")) matrix = {op.KnownInt("num_rows"), op.KnownInt("num_cols")};
  if (matrix == Dims{-1, -1}) matrix = Dims(2, std::max(least[0], least[1]));
  for (const int axis : {0, 1}) {
    if (matrix[axis] == -1) matrix[axis] = least[axis];
    Require(matrix[axis] >= least[axis], "these diagonals need a matrix of at least {}, got {}", least,
            matrix);
  }
  return Unpacked(packed, band, matrix, PaddingValue(op));
}

Value MatrixSetDiag(OpContext& op) {
  const Value x = op.Input("input");
  const Value packed = op.Input("diagonal");
  const Band band(op);
  const Dims matrix = MatrixDims(x);
  band.RequireWithin(matrix);
  const Dims wanted = x.partial_dims().sub(0, x.rank() - 2) + band.PackedDims(matrix);
  Require(MergeDims(packed.partial_dims(), wanted).has_value(), "diagonal must have shape {}, got {}", wanted,
          packed.partial_dims());
  return Unpacked(packed, band, matrix, x);
}

Value MatrixDiagPart(OpContext& op) {
  const Value x = op.Input("input");
  const Band band(op);
  const Dims matrix = MatrixDims(x);
  band.RequireWithin(matrix);
  const Dims dims = band.PackedDims(matrix);
  const Value flat = Collapse(x, x.rank() - 2, x.rank());
  const Value padding = PaddingValue(op);
  if (band.count() == 1) {
    const int64_t first = band.low >= 0 ? band.low : -band.low * matrix[1];
    return SliceAxis(flat, -1, dims[0] == 0 ? 0 : first, dims[0], matrix[1] + 1);
  }
  const Value k = band.high - op.builder().Iota(kIndex, dims, 0);
  const Value along = op.builder().Iota(kIndex, dims, 1) - band.Indent(k, matrix);
  const Value position = (along - Minimum(k, 0)) * matrix[1] + along + Maximum(k, 0);
  return Select((along >= 0) & (along < band.Length(k, matrix)), Gather(flat, position, -1), padding);
}

Value MatrixBandPart(OpContext& op) {
  const Value x = op.Input("input");
  const Dims matrix = MatrixDims(x);
  const Value above = op.builder().Iota(kIndex, matrix, 1) - op.builder().Iota(kIndex, matrix, 0);
  const auto within = [&](Value distance, const char* name, int64_t size) {
    const Value reach = Cast(op.Input(name, 0), kIndex);
    Check(reach <= size, Code::kInvalidArgument, fmt::format("{} must be at most {}, got {{}}", name, size),
          {reach});
    return (reach < 0) | (distance <= reach);
  };
  return Select(within(-above, "num_lower", matrix[0]) & within(above, "num_upper", matrix[1]), x, 0);
}

Value Diag(OpContext& op) {
  const Value x = op.Input("diagonal");
  Require(x.rank() >= 1, "diagonal must have rank 1 or more, got a scalar");
  return Reshape(Pad(Flatten(x), 0, {0}, {0}, {x.size()}), x.dims() + x.dims());
}

Value DiagPart(OpContext& op) {
  const Value x = op.Input("input");
  const Dims half = x.dims().sub(0, x.rank() / 2);
  Require(x.rank() > 0 && x.dims() == half + half, "input must have a shape of two equal halves, got {}",
          x.dims());
  const int64_t count = ElementCount(half);
  return Reshape(SliceAxis(Flatten(x), 0, 0, count, count + 1), half);
}

const Registration kOps([](Registry& r) {
  r.Lower({"MatrixDiag", "BatchMatrixDiag"}, MatrixDiag);
  r.Lower({"MatrixDiagV2", "MatrixDiagV3"}, MatrixDiag).HostMemory({"k", "num_rows", "num_cols"});
  r.Lower({"MatrixSetDiag", "BatchMatrixSetDiag"}, MatrixSetDiag);
  r.Lower({"MatrixSetDiagV2", "MatrixSetDiagV3"}, MatrixSetDiag).HostMemory({"k"});
  r.Lower({"MatrixDiagPart", "BatchMatrixDiagPart"}, MatrixDiagPart);
  r.Lower({"MatrixDiagPartV2", "MatrixDiagPartV3"}, MatrixDiagPart).HostMemory({"k"});
  r.Lower({"MatrixBandPart", "BatchMatrixBandPart"}, MatrixBandPart);
  r.Lower("Diag", Diag);
  r.Lower("DiagPart", DiagPart);
});

}  // namespace
}  // namespace millrace::ops
