#include "base/text.h"
#include "hlo/operations.h"
#include "passes/match.h"

namespace millrace::hlo {
namespace {

// Wide enough for both operands and the result. Bools are counted.
DType ProductType(Value left, Value right, DType result) {
  DType widest = result;
  for (const DType dtype : {left.dtype(), right.dtype()}) {
    if (ElementSize(dtype) > ElementSize(widest) && IsFloat(dtype) == IsFloat(result)) widest = dtype;
  }
  return widest == DType::kBool ? DType::kI32 : widest;
}

// [batch..., rows, columns], where the last two each join some axes of x.
Value AsMatrices(Value x, const Dims& batch, const Dims& rows, const Dims& columns) {
  const auto count = [&](const Dims& axes) { return ElementCount(Pick(x.dims(), axes)); };
  return Reshape(Transpose(x, batch + rows + columns),
                 Pick(x.dims(), batch) + Dims{count(rows), count(columns)});
}

// Where each of the wanted letters is among the labels.
Dims PositionsOf(std::string_view wanted, std::string_view labels) {
  Dims positions;
  for (const char letter : wanted) positions.push_back(static_cast<int64_t>(labels.find(letter)));
  Require(labels.size() == wanted.size() && !Contains(positions, -1),
          "the labels '{}' are not '{}' in some order", labels, wanted);
  return positions;
}

// Groups along the batch axis become groups of channels.
Value BatchGroupsAsChannels(Value input, int64_t groups) {
  Require(groups > 0 && input.dim(0) % groups == 0, "a batch of {} cannot make {} groups", input.dim(0),
          groups);
  const Value split = Reshape(input, Dims{groups, input.dim(0) / groups} + input.dims().from(1));
  return Collapse(MoveAxis(split, 0, -2), input.rank() - 1, input.rank() + 1);
}

}  // namespace

Value Dot(Value left, const DotAxes& left_axes, Value right, const DotAxes& right_axes, DType dtype) {
  const Dims left_used = left_axes.batch + left_axes.contracted;
  const Dims right_used = right_axes.batch + right_axes.contracted;
  RequireAxes(left_used, left.rank());
  RequireAxes(right_used, right.rank());
  Require(left_axes.batch.size() == right_axes.batch.size() &&
              Pick(left.dims(), left_used) == Pick(right.dims(), right_used),
          "axes {} of shape {} do not match axes {} of shape {}", left_used, left.dims(), right_used,
          right.dims());
  const Dims rows = OtherAxes(left_used, left.rank());
  const Dims columns = OtherAxes(right_used, right.rank());
  const DType wide = ProductType(left, right, dtype);
  const Value product =
      MatMul(AsMatrices(Cast(left, wide), left_axes.batch, rows, left_axes.contracted),
             AsMatrices(Cast(right, wide), right_axes.batch, right_axes.contracted, columns));
  return Cast(Reshape(product, Pick(left.dims(), left_axes.batch + rows) + Pick(right.dims(), columns)),
              dtype);
}

Value Convolution(Value input, Value kernel, ConvolutionForm form, DType dtype) {
  constexpr std::string_view kDigits = "012";
  if (form.window.size() > kDigits.size()) {
    Fail(Code::kUnimplemented, "a convolution over {} axes is not supported", form.window.size());
  }
  const std::string spatial(kDigits.substr(0, form.window.size()));
  const DType wide = ProductType(input, kernel, dtype);
  std::string_view labels = form.labels;
  input = Transpose(Cast(input, wide), PositionsOf("b" + spatial + "f", TakeUntil(labels, '_')));
  kernel = Transpose(Cast(kernel, wide), PositionsOf(spatial + "io", TakeUntil(labels, '-')));
  TakeUntil(labels, '>');
  const Dims places = PositionsOf("b" + spatial + "f", labels);
  Require(form.batch_groups == 1 || form.feature_groups == 1,
          "there cannot be both batch and feature groups");
  if (form.batch_groups != 1) input = BatchGroupsAsChannels(input, form.batch_groups);
  const int64_t groups = form.batch_groups * form.feature_groups;
  const Value output =
      spatial.empty()
          ? Squeeze(Convolve(ExpandDims(input, 1), ExpandDims(kernel, 0), ir::Window(1), groups), 1)
          : Convolve(input, kernel, std::move(form.window), groups);
  return Cast(Transpose(output, passes::InverseOrder(places)), dtype);
}

Value Fft(Value x, ir::FftKind kind, const Dims& lengths) {
  using ir::FftKind;
  const int count = static_cast<int>(lengths.size());
  Require(count >= 1 && count <= x.rank() && IsFullyKnown(lengths), "shape {} has no transform of lengths {}",
          x.dims(), lengths);
  const bool is_forward = kind == FftKind::kForward || kind == FftKind::kReal;
  // The real side of a transform is that of its last axis.
  if (is_forward) x = ir::Fft(x, kind);
  for (int axis = -count; axis < -1; ++axis) {
    x = MoveAxis(ir::Fft(MoveAxis(x, axis, -1), is_forward ? FftKind::kForward : FftKind::kInverse), -1,
                 axis);
  }
  return is_forward ? x : ir::Fft(x, kind, lengths.back());
}

}  // namespace millrace::hlo
