// Ops that shift or scale each channel.

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/windows.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// A tensor with channels, in the node's layout and in the dtype to compute in.
class Channels {
 public:
  Channels(const OpContext& op, Value input) : op_(op), layout_(op), dtype_(input.dtype()) {
    Require(input.rank() >= 2, "the input must have rank 2 or more, got shape {}", input.partial_dims());
    x = Widen(input);
  }

  // An input with an element for each channel, ready to broadcast.
  Value Vector(const char* name) const {
    return Cast(layout_.PerChannel(op_.Input(name), x, name), x.dtype());
  }
  // The sum for each channel, ready to broadcast.
  Value Sum(Value y) const {
    return layout_.PerChannel(ReduceSum(y, OtherAxes({layout_.ChannelAxis(x.rank())}, x.rank())), x, "a sum");
  }
  // The elements in one channel, as a scalar.
  Value Count() const {
    const Dims others = Pick(x.partial_dims(), OtherAxes({layout_.ChannelAxis(x.rank())}, x.rank()));
    // While a size is unknown only shapes matter.
    return op_.builder().Full(x.dtype(), {}, IsFullyKnown(others) ? ElementCount(others) : 1);
  }
  Value Narrowed(Value y) const { return Cast(y, dtype_); }

  Value x;

 private:
  const OpContext& op_;
  Layout layout_;
  DType dtype_;
};

Value BiasAdd(OpContext& op) {
  const Value x = op.Input("value");
  Require(x.rank() >= 2, "value must have rank 2 or more, got shape {}", x.partial_dims());
  return x + Layout(op).PerChannel(op.Input("bias"), x, "bias");
}

Value BiasAddGrad(OpContext& op) {
  const Channels dy(op, op.Input("out_backprop"));
  return dy.Narrowed(Flatten(dy.Sum(dy.x)));
}

// One product and one sum with constants, which fold into a convolution before them.
Value Normalized(Value x, Value mean, Value factor, Value offset) {
  return x * factor + (offset - mean * factor);
}

Value BatchNormInput(const OpContext& op, const char* name) {
  const Value x = op.Input(name);
  Require(x.rank() == 4 || x.rank() == 5, "{} must have rank 4 or 5, got shape {}", name, x.partial_dims());
  return x;
}

// The outputs after those given are scratch space that nothing reads.
void SetBatchNormOutputs(const OpContext& op, Value first, const Values& vectors, const Dims& scratch) {
  op.SetOutput(0, first);
  for (int i = 1; i < op.num_outputs(); ++i) {
    const DType dtype = op.output_dtype(i);
    op.SetOutput(i, i <= std::ssize(vectors) ? Cast(Flatten(vectors[i - 1]), dtype)
                                             : op.builder().Zeros(dtype, scratch));
  }
}

void FusedBatchNorm(OpContext& op) {
  const Channels in(op, BatchNormInput(op, "x"));
  const Value scale = in.Vector("scale");
  const Value offset = in.Vector("offset");
  const float epsilon = op.attr("epsilon").Float();
  if (!op.attr("is_training").Bool()) {
    const Value mean = in.Vector("mean");
    const Value variance = in.Vector("variance");
    const Value y = Normalized(in.x, mean, scale * Rsqrt(variance + epsilon), offset);
    return SetBatchNormOutputs(op, in.Narrowed(y), {mean, variance, mean, variance}, {});
  }
  const Value count = in.Count();
  const Value mean = in.Sum(in.x) / count;
  const Value centred = in.x - mean;
  const Value variance = in.Sum(centred * centred) / count;
  const Value y = centred * (scale * Rsqrt(variance + epsilon)) + offset;
  const float rate = op.attr("exponential_avg_factor").Float();
  const auto running = [&](const char* name, Value fresh) {
    return rate == 1 ? fresh : (1 - rate) * in.Vector(name) + rate * fresh;
  };
  const Value unbiased = variance * (count / Maximum(count - 1, 1));
  SetBatchNormOutputs(op, in.Narrowed(y),
                      {running("mean", mean), running("variance", unbiased), mean, variance}, {});
}

void FusedBatchNormGrad(OpContext& op) {
  const Channels in(op, BatchNormInput(op, "x"));
  const Value dy = Cast(op.Input("y_backprop"), in.x.dtype());
  RequireGradientDims(dy, in.x.partial_dims());
  const Value centred = in.x - in.Vector("reserve_space_1");
  const Value inverse_deviation = Rsqrt(in.Vector("reserve_space_2") + op.attr("epsilon").Float());
  const Value d_offset = in.Sum(dy);
  // The statistics of an empty batch are NaN, but nothing depends on the scale.
  const Value d_scale = Contains(dy.partial_dims(), 0) ? d_offset : in.Sum(dy * centred) * inverse_deviation;
  const Value through_statistics =
      op.attr("is_training").Bool()
          ? dy - d_offset / in.Count() - centred * (d_scale * inverse_deviation / in.Count())
          : dy;
  const Value dx = through_statistics * (in.Vector("scale") * inverse_deviation);
  SetBatchNormOutputs(op, in.Narrowed(dx), {d_scale, d_offset}, {0});
}

Value BatchNormWithGlobalNormalization(OpContext& op) {
  const Channels in(op, op.Input("t", 4));
  Value factor = Rsqrt(in.Vector("v") + op.attr("variance_epsilon").Float());
  if (op.attr("scale_after_normalization").Bool()) factor = factor * in.Vector("gamma");
  return in.Narrowed(Normalized(in.x, in.Vector("m"), factor, in.Vector("beta")));
}

Value SumOfNeighbours(const OpContext& op, Value x) {
  const int64_t radius = std::min(op.attr("depth_radius").Int(), x.dim(-1));
  Require(radius >= 0, "depth_radius must not be negative, got {}", radius);
  Window window(x.rank());
  window.back() = {.size = 2 * radius + 1, .pad_low = radius, .pad_high = radius};
  return ReduceWindow(x, Combiner::kAdd, window);
}

Value LocalEnergy(const OpContext& op, Value x) {
  return op.attr("bias").Float() + op.attr("alpha").Float() * SumOfNeighbours(op, x * x);
}

// Real models use the two exponents that square roots can give, at a fraction of the cost.
Value Damping(const OpContext& op, Value energy) {
  const float beta = op.attr("beta").Float();
  if (beta != 0.5F && beta != 0.75F) return Power(energy, -beta);
  const Value root = Rsqrt(energy);
  return beta == 0.5F ? root : root * Sqrt(root);
}

Value LocalResponseNormalization(OpContext& op) {
  const Channels in(op, op.Input("input", 4));
  return in.Narrowed(in.x * Damping(op, LocalEnergy(op, in.x)));
}

Value LocalResponseNormalizationGrad(OpContext& op) {
  const Channels in(op, op.Input("input_image", 4));
  const Value dy = Cast(op.Input("input_grads"), in.x.dtype());
  const Value y = Cast(op.Input("output_image"), in.x.dtype());
  RequireGradientDims(dy, in.x.partial_dims());
  RequireGradientDims(dy, y.partial_dims());
  const float beta = op.attr("beta").Float();
  const Value energy = LocalEnergy(op, in.x);
  return in.Narrowed(dy * Damping(op, energy) -
                     2 * op.attr("alpha").Float() * beta * in.x * SumOfNeighbours(op, dy * y / energy));
}

const Registration kOps([](Registry& r) {
  r.Lower({"BiasAdd", "BiasAddV1"}, BiasAdd);
  r.Lower("BiasAddGrad", BiasAddGrad);
  r.Lower({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}, FusedBatchNorm);
  r.Lower({"FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"}, FusedBatchNormGrad);
  r.Lower("BatchNormWithGlobalNormalization", BatchNormWithGlobalNormalization);
  r.Lower("LRN", LocalResponseNormalization);
  r.Lower("LRNGrad", LocalResponseNormalizationGrad);
});

}  // namespace
}  // namespace millrace::ops
