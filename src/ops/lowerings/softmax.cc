// Softmax, and the losses built on it.

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/indices.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Shifting by the row maximum keeps Exp from overflowing. 16-bit floats are widened, or a long row would lose
// its small terms.
Value ShiftedLogits(Value logits) {
  Require(logits.rank() >= 1, "logits must have rank 1 or more, got a scalar");
  const Value x = Widen(logits);
  return x - ReduceMax(x, {-1}, kKeepDims);
}

Value Softmax(OpContext& op) {
  const Value logits = op.Input("logits");
  const Value weights = Exp(ShiftedLogits(logits));
  return Cast(weights * (1 / ReduceSum(weights, {-1}, kKeepDims)), logits.dtype());
}

Value LogSoftmax(OpContext& op) {
  const Value logits = op.Input("logits");
  const Value shifted = ShiftedLogits(logits);
  return Cast(shifted - Log(ReduceSum(Exp(shifted), {-1}, kKeepDims)), logits.dtype());
}

// For a matrix of logits: the log-probabilities and the probabilities, which share one Exp.
std::pair<Value, Value> LogSoftmaxAndSoftmax(Value logits) {
  const Value shifted = ShiftedLogits(logits);
  const Value weights = Exp(shifted);
  const Value total = ReduceSum(weights, {-1}, kKeepDims);
  return {shifted - Log(total), weights / total};
}

Values SoftmaxCrossEntropy(OpContext& op) {
  const Value labels = Widen(op.Input("labels"));
  const Value features = op.Input("features");
  const Dims dims = BroadcastDims(features.partial_dims(), labels.partial_dims());
  Require(dims.size() == 2, "features and labels must broadcast to a matrix, got shape {}", dims);
  const auto [log_probabilities, probabilities] = LogSoftmaxAndSoftmax(BroadcastTo(features, dims));
  return {Cast(ReduceSum(labels * -log_probabilities, {1}), features.dtype()),
          Cast(probabilities - labels, features.dtype())};
}

Values SparseSoftmaxCrossEntropy(OpContext& op) {
  const Value features = op.Input("features", 2);
  const Value labels = op.Input("labels", 1);
  Require(MergeDims(labels.partial_dims(), {features.partial_dim(0)}).has_value(),
          "there are {} labels for {} rows of features", labels.partial_dim(0), features.partial_dim(0));
  Require(features.partial_dim(1) != 0, "features must have at least one class");
  CheckIndices(labels, features.partial_dim(1), "labels");
  const Value is_label = Equal(op.builder().Iota(DType::kI32, features.partial_dims(), 1),
                               ExpandDims(Cast(labels, DType::kI32), 1));
  const auto [log_probabilities, probabilities] = LogSoftmaxAndSoftmax(features);
  return {Cast(ReduceSum(Select(is_label, -log_probabilities, 0), {1}), features.dtype()),
          Cast(Select(is_label, probabilities - 1, probabilities), features.dtype())};
}

const Registration kOps([](Registry& r) {
  r.Lower("Softmax", Softmax);
  r.Lower("LogSoftmax", LogSoftmax);
  r.Lower("SoftmaxCrossEntropyWithLogits", SoftmaxCrossEntropy);
  r.Lower("SparseSoftmaxCrossEntropyWithLogits", SparseSoftmaxCrossEntropy);
});

}  // namespace
}  // namespace millrace::ops
