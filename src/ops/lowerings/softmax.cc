#include "ops/op_context.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Shifting by the row maximum keeps Exp from overflowing. 16-bit floats are widened, or a long row would lose
// its small terms.
Value ShiftedLogits(Value logits) {
  Require(logits.rank() >= 1, "logits must have rank 1 or more, got a scalar");
  const Value x = Cast(logits, AccumulatorType(logits.dtype()));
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

const Registration kOps([](Registry& r) {
  r.Lower("Softmax", Softmax);
  r.Lower("LogSoftmax", LogSoftmax);
});

}  // namespace
}  // namespace millrace::ops
