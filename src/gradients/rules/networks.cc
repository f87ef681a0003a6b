// The layers of neural networks. Most have an op of their own for the gradient.

#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

using F = const Forward&;

std::string GradOf(F f) { return f.node().op() + "Grad"; }
Term ByInput(F f) { return f.Like(GradOf(f), {f.dy(), f.x()}); }
Term ByOutput(F f) { return f.Like(GradOf(f), {f.dy(), f.y()}); }

// As in TensorFlow, each row of labels is taken to add up to 1.
Terms CrossEntropy(F f) {
  if (!f.ArrivedOnlyAt({0})) return SymbolicGradients(f);
  const Term dy = ExpandDims(f.dy(), -1);
  Terms gradients = {SumTo(dy * f.y(1), f.x(0))};
  if (!f.wants(1) || IsInteger(f.x(1).dtype())) return gradients;
  const Term logits = Op("BroadcastTo", {f.x(0), Shape(f.y(1))});
  return gradients + Terms{SumTo(-dy * Op("LogSoftmax", {logits}), f.x(1))};
}

struct ConvolutionOps {
  std::string_view forward, to_input, to_filter;
};

constexpr ConvolutionOps kConvolutions[] = {
    {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"},
    {"Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"},
    {"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"}};

const ConvolutionOps& FamilyOf(F f) {
  return *std::find_if(std::begin(kConvolutions), std::end(kConvolutions),
                       [&](const ConvolutionOps& ops) { return f.node().op().starts_with(ops.forward); });
}

Term Convolution(F f, int input) {
  return input == 0 ? f.Like(FamilyOf(f).to_input, {Shape(f.x(0)), f.x(1), f.dy()})
                    : f.Like(FamilyOf(f).to_filter, {f.x(0), Shape(f.x(1)), f.dy()});
}

Term TransposedConvolution(F f, int input) {
  if (input == 0) return {};
  return input == 1 ? f.Like(FamilyOf(f).to_filter, {f.dy(), Shape(f.x(1)), f.x(2)})
                    : f.Like(FamilyOf(f).forward, {f.dy(), f.x(1)});
}

Term Dilation(F f, int input) {
  return f.Like(input == 0 ? "Dilation2DBackpropInput" : "Dilation2DBackpropFilter",
                {f.x(0), f.x(1), f.dy()});
}

// The gradient op covers the usual case: only y is used, and the running statistics are not learned.
Terms BatchNorm(F f) {
  const bool is_training = f.flag("is_training");
  if (!f.ArrivedOnlyAt({0}) || (!is_training && (f.wants(3) || f.wants(4)))) return SymbolicGradients(f);
  const Term mean = is_training ? f.y(3) : f.x(3);
  const Term variance = is_training ? f.y(4) : f.x(4);
  const Term dx = f.node().num_outputs() > 5
                      ? f.Like("FusedBatchNormGradV3", {f.dy(), f.x(0), f.x(1), mean, variance, f.y(5)})
                      : f.Like("FusedBatchNormGradV2", {f.dy(), f.x(0), f.x(1), mean, variance});
  return Siblings(dx).sub(0, 3);
}

// The gradient op takes only those of cs and h, and lets them through a clipped cell.
Terms BlockLstm(F f) {
  if (!f.ArrivedOnlyAt({1, 6})) return SymbolicGradients(f);
  const char* op = f.node().op() == "BlockLSTM" ? "BlockLSTMGrad" : "BlockLSTMGradV2";
  const Terms inputs = f.xs() + Siblings(f.y()) + Terms{f.dy(1), f.dy(6)};
  return Terms(1) + Siblings(f.scope().Add(op, inputs, {}, &f.node()));
}

// Rounding is taken as the identity.
void AddQuantizationRules(Rules& r) {
  r.Add("FakeQuantWithMinMaxArgs", [](F f) { return f.Like(f.node().op() + "Gradient", {f.dy(), f.x()}); });
  r.Add({"FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"}, [](F f) {
    return Siblings(f.Like(f.node().op() + "Gradient", {f.dy(), f.x(0), f.x(1), f.x(2)}));
  });
  r.Add({"QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3"},
        [](F f) { return f.dy(); });
  r.Add("QuantizeAndDequantizeV4", [](F f) {
    return f.flag("range_given") ? Siblings(f.Like(GradOf(f), {f.dy(), f.x(0), f.x(1), f.x(2)}))
                                 : Terms{f.dy()};
  });
}

}  // namespace

void AddNetworkRules(Rules& r) {
  r.Add({"Relu6", "LeakyRelu", "Softplus", "Softsign"}, ByInput);
  r.Add({"Relu", "Elu", "Selu"}, ByOutput);
  r.Add({"BiasAdd", "BiasAddV1"},
        [](F f, int i) { return i == 0 ? f.dy() : f.Like("BiasAddGrad", {f.dy()}); });
  r.Add("Softmax", [](F f) { return (f.dy() - SumLastAxis(f.dy() * f.y())) * f.y(); });
  r.Add("LogSoftmax", [](F f) { return f.dy() - SumLastAxis(f.dy()) * Op("Exp", {f.y()}); });
  r.Add({"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"}, CrossEntropy);
  for (const ConvolutionOps& ops : kConvolutions) {
    r.Add(ops.forward, Convolution);
    r.Add(ops.to_input, TransposedConvolution);
  }
  r.Add({"MaxPool", "MaxPool3D"}, [](F f) { return f.Like(GradOf(f), {f.x(), f.y(), f.dy()}); });
  r.Add("MaxPoolV2", [](F f) { return f.Like("MaxPoolGradV2", {f.x(), f.y(), f.dy(), f.x(1), f.x(2)}); });
  r.Add({"AvgPool", "AvgPool3D"}, [](F f) { return f.Like(GradOf(f), {Shape(f.x()), f.dy()}); });
  r.Add("Dilation2D", Dilation);
  r.Add({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}, BatchNorm);
  r.Add("LRN", [](F f) { return f.Like("LRNGrad", {f.dy(), f.x(), f.y()}); });
  r.Add({"ResizeBilinear", "ResizeBicubic"}, ByInput);
  r.Add({"BlockLSTM", "BlockLSTMV2"}, BlockLstm);
  AddQuantizationRules(r);
}

}  // namespace millrace::gradients
