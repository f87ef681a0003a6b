#include "remote/worker/optimized_ops.h"

#include <algorithm>

#include "base/hash.h"

namespace millrace::remote {
namespace {

// A tensor, as a function's nodes name it.
using Name = std::string;

// The plain nodes that stand for one optimised node, which stays as a NoOp after them for those that wait on
// it.
class Expansion {
 public:
  Expansion(NodeDef& node, std::vector<NodeDef>& added, StringMap<Name>& renamed)
      : node_(node), added_(added), renamed_(renamed) {
    for (std::string& input : node.inputs)
      (input.starts_with('^') ? controls_ : inputs_).push_back(std::move(input));
    node.inputs.clear();
  }

  const Name& input(size_t index) const {
    Require(index < inputs_.size(), "{} lacks its input {}", node_.op, index);
    return inputs_[index];
  }
  std::vector<Name> inputs(size_t count) const {
    input(count - 1);
    return {inputs_.begin(), inputs_.begin() + static_cast<ptrdiff_t>(count)};
  }
  size_t input_count() const { return inputs_.size(); }
  const AttrValue& attr(std::string_view name) const { return node_.attrs.Get(name); }

  // The new node gets those of the old one's attrs that its op has, unless `attrs` says otherwise.
  Name Add(const std::string& op, std::vector<Name> inputs, AttrMap attrs = {}) {
    const OpDef& plain = GetOpDef(op);
    Require(!plain.outputs.empty(), "{} cannot be part of {}", op, node_.op);
    for (const AttrDef& known : plain.attrs) {
      const AttrValue* value = node_.attrs.Find(known.name);
      if (value != nullptr && attrs.Find(known.name) == nullptr) attrs.Set(known.name, *value);
    }
    inputs.insert(inputs.end(), controls_.begin(), controls_.end());
    const std::string name = fmt::format("{}/{}_{}", node_.name, op, added_.size());
    added_.push_back({name, op, std::move(inputs), node_.device, std::move(attrs)});
    node_.inputs.push_back("^" + name);
    return fmt::format("{}:{}:0", name, plain.outputs[0].name);
  }

  Name Constant(const Tensor& value) {
    return Add("Const", {}, {{"value", value}, {"dtype", value.dtype()}});
  }

  void Give(size_t output, Name tensor) {
    renamed_[fmt::format("{}:{}:0", node_.name, GetOpDef(node_.op).outputs[output].name)] = std::move(tensor);
  }

 private:
  NodeDef& node_;
  std::vector<NodeDef>& added_;
  StringMap<Name>& renamed_;
  std::vector<Name> inputs_;
  std::vector<Name> controls_;
};

Name Activated(Expansion& e, Name x, const std::string& activation) {
  if (activation == "Identity") return x;
  if (activation == "LeakyRelu") return e.Add(activation, {x}, {{"alpha", e.attr("leakyrelu_alpha")}});
  return e.Add(activation, {x});
}

Name Composition(Expansion& e) {
  Name x = e.input(0);
  for (const std::string& op : e.attr("op_names").Strings()) x = e.Add(op, {x});
  return x;
}

Name Swish(Expansion& e) { return e.Add("Mul", {e.input(0), e.Add("Sigmoid", {e.input(0)})}); }

Name Mish(Expansion& e) {
  return e.Add("Mul", {e.input(0), e.Add("Tanh", {e.Add("Softplus", {e.input(0)})})});
}

Name Normalized(Expansion& e, const Dims& axes) {
  const Name over = e.Constant(Tensor::FromInts(DType::kI32, {std::ssize(axes)}, axes));
  const Name epsilon = e.Constant(Tensor::Scalar(e.attr("epsilon").Float()).ConvertedTo(e.attr("T").Type()));
  const auto mean = [&](const Name& x) { return e.Add("Mean", {x, over}, {{"keep_dims", true}}); };
  const Name centred = e.Add("Sub", {e.input(0), mean(e.input(0))});
  const Name scale = e.Add("Rsqrt", {e.Add("AddV2", {mean(e.Add("Square", {centred})), epsilon})});
  return e.Add("AddV2", {e.Add("Mul", {e.Add("Mul", {centred, scale}), e.input(1)}), e.input(2)});
}

Name InstanceNorm(Expansion& e) {
  Name y = Normalized(e, e.attr("reduction_axes").Ints());
  for (const std::string& activation : e.attr("fused_ops").Strings()) y = Activated(e, y, activation);
  return y;
}

Name FusedBatchMatMul(Expansion& e) {
  Name y = e.Add("BatchMatMulV2", e.inputs(2));
  size_t next = 2;
  for (const std::string& op : e.attr("fused_ops").Strings()) y = e.Add(op, {y, e.input(next++)});
  return y;
}

Name ConvolutionWithBias(Expansion& e) {
  return e.Add("BiasAdd", {e.Add("Conv2D", e.inputs(2)), e.input(2)});
}

Name FilterAndBiasGradients(Expansion& e) {
  e.Give(1, e.Add("BiasAddGrad", {e.input(2)}));
  return e.Add("Conv2DBackpropFilter", e.inputs(3));
}

// The paddings come last.
Name PaddedConvolution(Expansion& e) {
  std::vector<Name> inputs = e.inputs(std::max<size_t>(e.input_count(), 3));
  inputs[0] = e.Add("Pad", {inputs[0], inputs.back()});
  inputs.pop_back();
  if (inputs.size() == 2) return e.Add("Conv2D", inputs);
  return e.Add("_FusedConv2D", inputs,
               {{"TArgs", std::vector<DType>(inputs.size() - 2, e.attr("T").Type())}});
}

// Only the gradient reads the workspace, and the plain one does without.
Name MaxPool(Expansion& e) {
  e.Give(1, e.Constant(Tensor(DType::kU8, {0})));
  return e.Add(e.attr("ksize").Ints().size() == 4 ? "MaxPool" : "MaxPool3D", e.inputs(1));
}

Name MaxPoolGradient(Expansion& e) {
  return e.Add(e.attr("ksize").Ints().size() == 4 ? "MaxPoolGrad" : "MaxPool3DGrad", e.inputs(3));
}

Name BatchNormWithActivation(Expansion& e) {
  Name y = e.Add("FusedBatchNormV3", e.inputs(5));
  const std::vector<ArgDef>& outputs = GetOpDef("FusedBatchNormV3").outputs;
  for (size_t i = 1; i < outputs.size(); ++i)
    e.Give(i, fmt::format("{}:{}:0", y.substr(0, y.find(':')), outputs[i].name));
  for (size_t side = 5; side < e.input_count(); ++side) y = e.Add("AddV2", {y, e.input(side)});
  return Activated(e, y, e.attr("activation_mode").String());
}

// Each gives the first output.
constexpr std::pair<std::string_view, Name (*)(Expansion&)> kExpansions[] = {
    {"_UnaryOpsComposition", Composition},
    {"_FusedBatchNormEx", BatchNormWithActivation},
    {"_MklNativeFusedBatchNormEx", BatchNormWithActivation},
    {"_MklSwish", Swish},
    {"_MklFusedMish", Mish},
    {"_MklLayerNorm", [](Expansion& e) { return Normalized(e, {-1}); }},
    {"_MklFusedInstanceNorm", InstanceNorm},
    {"_MklFusedBatchMatMulV2", FusedBatchMatMul},
    {"_MklNativeConv2DWithBias", ConvolutionWithBias},
    {"_MklNativeConv2DBackpropFilterWithBias", FilterAndBiasGradients},
    {"_MklNativePadWithConv2D", PaddedConvolution},
    {"_MklNativePadWithFusedConv2D", PaddedConvolution},
    {"_MklNativeMaxPool", MaxPool},
    {"_MklNativeMaxPool3D", MaxPool},
    {"_MklNativeMaxPoolGrad", MaxPoolGradient},
    {"_MklNativeMaxPool3DGrad", MaxPoolGradient},
};

// oneDNN's other ops are named after the plain ones, such as _MklMatMul, or the fused, such as
// _MklNativeFusedConv2D.
void RestoreName(NodeDef& node, const OpDef& op) {
  if (!node.op.starts_with("_Mkl")) return;
  const std::string name =
      node.op.substr(std::string_view(node.op.starts_with("_MklNative") ? "_MklNative" : "_Mkl").size());
  for (const OpDef* plain : {FindOpDef(name), FindOpDef("_" + name)}) {
    if (plain != nullptr && std::ranges::equal(op.inputs, plain->inputs, {}, &ArgDef::name, &ArgDef::name))
      node.op = plain->name;
  }
}

}  // namespace

void RestorePlainOps(FunctionDef& function) {
  std::vector<NodeDef> added;
  StringMap<Name> renamed;
  for (NodeDef& node : function.nodes) {
    const OpDef* op = node.op.starts_with('_') ? FindOpDef(node.op) : nullptr;
    if (op == nullptr) continue;
    // The client has left these out, and the plain op may have none or others.
    FillDefaultAttrs(*op, node.attrs);
    const auto* found =
        std::ranges::find_if(kExpansions, [&](const auto& each) { return each.first == node.op; });
    if (found == std::end(kExpansions)) {
      RestoreName(node, *op);
      continue;
    }
    Expansion expansion(node, added, renamed);
    expansion.Give(0, found->second(expansion));
    node.op = "NoOp";
    node.attrs.Clear();
  }
  function.nodes.insert(function.nodes.end(), added.begin(), added.end());
  const auto rename = [&](Name& tensor) {
    if (const auto found = renamed.find(tensor); found != renamed.end()) tensor = found->second;
  };
  for (NodeDef& node : function.nodes) std::ranges::for_each(node.inputs, rename);
  for (auto& result : function.ret) rename(result.second);
}

}  // namespace millrace::remote
