#include <limits>

#include "mutation.h"
#include "ops/registry.h"
#include "proto/graph_def.h"

namespace millrace::fuzz {
namespace {

// Faults of shape show in small tensors, and those run in microseconds.
constexpr int64_t kMostElements = 600;
constexpr size_t kMostNodes = 60;

constexpr DType kCommonTypes[] = {DType::kF32, DType::kF32, DType::kI32,  DType::kI64, DType::kString,
                                  DType::kU8,  DType::kF16, DType::kBool, DType::kC64, DType::kVariant};

const std::vector<std::string_view>& OpsWithKernels() {
  static const std::vector<std::string_view> kOps = [] {
    std::vector<std::string_view> ops = AllOpNames();
    std::erase_if(ops, [](std::string_view op) { return ops::KernelsOf(op).empty(); });
    return ops;
  }();
  return kOps;
}

NodeDef Constant(std::string name, const Tensor& value) {
  return {.name = std::move(name), .op = "Const", .attrs = {{"dtype", value.dtype()}, {"value", value}}};
}

// Repeats or drops elements to fill the new shape.
Tensor Resized(const Tensor& tensor, const Dims& dims) {
  Require(ElementCount(dims) <= kMostElements, "the tensor is too large");
  const Tensor resized = Tensor::Zeros(tensor.dtype(), dims);
  for (int64_t i = 0; tensor.size() > 0 && i < resized.size(); ++i)
    resized.CopyFrom(i, tensor, i % tensor.size(), 1);
  return resized;
}

// Any method may throw, where the change that it drew makes no sense.
class Mutator {
 public:
  Mutator(std::vector<NodeDef>& nodes, Random& random) : nodes_(nodes), random_(random) {}

  void Mutate() {
    if (nodes_.empty()) return AddOp();
    NodeDef& node = AnyOf(nodes_, random_);
    switch (random_() % 20) {
      case 0:
      case 1: return AddOp();
      case 2:
      case 3: return ResizeEverywhere(node);
      case 4: return RetypeEverywhere(node);
      case 5: return OneIn(2, random_) ? Rewire(node) : nodes_.pop_back();
      case 6: return SwapOp(node);
      default: return node.op == "Const" ? node.attrs.Set("value", Changed(ValueOf(node))) : ChangeAttr(node);
    }
  }

 private:
  static Tensor ValueOf(const NodeDef& node) { return node.attrs.Get("value").AsTensor(); }

  double AnyReal() {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr double kOdd[] = {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN(), -0.0, 0.5,
                               1e-30,     3e38};
    return OneIn(2, random_) ? AnyOf(kOdd, random_) : static_cast<double>(AnyInteger(random_));
  }

  Dims AnyDims() {
    Dims dims(random_() % (OneIn(3, random_) ? 6 : 3));
    for (int64_t& size : dims) size = OneIn(8, random_) ? 0 : 1 + random_() % 4;
    return dims;
  }

  Tensor AnyElement(DType dtype) {
    if (dtype == DType::kString) return Tensor::String(MutateBytes("1", random_));
    if (IsObject(dtype)) return {dtype, {}};
    if (!kInexact.Has(dtype)) return Tensor::FromInts(dtype, {}, Dims{AnyInteger(random_)});
    return Tensor::FromDoubles(dtype, {}, std::vector{AnyReal()});
  }

  Dims ChangedDims(Dims dims) {
    if (dims.empty() || OneIn(4, random_)) {
      dims.insert(dims.begin() + random_() % (dims.size() + 1), random_() % 3);
    } else if (OneIn(4, random_)) {
      dims.erase(dims.begin() + random_() % dims.size());
    } else {
      AnyOf(dims, random_) = AnyInteger(random_);
      if (OneIn(3, random_)) AnyOf(dims, random_) = 0;
    }
    return dims;
  }

  Tensor Changed(const Tensor& tensor) {
    if (tensor.size() == 0 || OneIn(3, random_)) return Resized(tensor, ChangedDims(tensor.dims()));
    if (OneIn(5, random_)) return Resized(AnyElement(tensor.dtype()), tensor.dims());
    const Tensor changed = tensor.Clone();
    const int64_t position = random_() % changed.size();
    if (changed.dtype() == DType::kString) {
      changed.data<TString>()[position] = MutateMessage(changed.data<TString>()[position], random_);
    } else {
      changed.CopyFrom(position, AnyElement(changed.dtype()), 0, 1);
    }
    return changed;
  }

  // Shapes that must agree still do afterwards. A huge size goes with an empty axis.
  void ResizeEverywhere(const NodeDef& sample) {
    const Dims sizes = ValueOf(sample).dims();
    Require(!sizes.empty(), "a scalar has no size to change");
    const int64_t old_size = AnyOf(sizes, random_);
    const int64_t new_size = AnyInteger(random_);
    const int64_t emptied = new_size > kMostElements ? AnyOf(sizes, random_) : old_size;
    for (NodeDef& node : nodes_) {
      if (node.op != "Const") continue;
      Dims dims = ValueOf(node).dims();
      for (int64_t& size : dims) size = size == old_size ? new_size : size == emptied ? 0 : size;
      if (dims != ValueOf(node).dims()) node.attrs.Set("value", Resized(ValueOf(node), dims));
    }
  }

  void RetypeEverywhere(const NodeDef& sample) {
    const DType from = ValueOf(sample).dtype();
    const auto to = OneIn(2, random_) ? AnyOf(kCommonTypes, random_) : static_cast<DType>(1 + random_() % 23);
    for (NodeDef& node : nodes_) {
      for (const auto& [name, value] : AttrMap(node.attrs)) {
        if (value == AttrValue(from)) node.attrs.Set(name, to);
        if (value.kind() != AttrValue::Kind::kTensor || value.AsTensor().dtype() != from) continue;
        const bool converts = kPlain.Has(from) && kPlain.Has(StorageType(to));
        node.attrs.Set(name,
                       converts ? value.AsTensor().ConvertedTo(to) : Tensor::Zeros(to, value.TensorDims()));
      }
    }
  }

  DType AnyType(const AttrDef& attr) {
    return attr.allowed_values.is_list() ? AnyOf(attr.allowed_values.Types(), random_)
                                         : AnyOf(kCommonTypes, random_);
  }

  template <typename List, typename Draw>
  AttrValue ChangedList(List list, const Draw& draw) {
    if (list.empty() || OneIn(4, random_)) {
      list.push_back(draw());
    } else if (OneIn(4, random_)) {
      list.pop_back();
    } else {
      AnyOf(list, random_) = draw();
    }
    return list;
  }

  AttrValue Changed(const AttrDef& attr, const AttrValue& old) {
    const auto integer = [&] { return AnyInteger(random_); };
    const auto real = [&] { return static_cast<float>(AnyReal()); };
    const auto type = [&] { return AnyType(attr); };
    const auto shape = [&] { return OneIn(5, random_) ? PartialShape() : ChangedDims(AnyDims()); };
    const auto text = [&] {
      if (attr.allowed_values.is_list()) return AnyOf(attr.allowed_values.Strings(), random_);
      return MutateBytes(old.kind() == AttrValue::Kind::kString ? old.String() : "a", random_);
    };
    if (attr.type == "int") return integer();
    if (attr.type == "float") return real();
    if (attr.type == "bool") return OneIn(2, random_);
    if (attr.type == "type") return type();
    if (attr.type == "shape") return shape();
    if (attr.type == "string") return text();
    if (attr.type == "list(int)") return ChangedList(old.Ints(), integer);
    if (attr.type == "list(float)") return ChangedList(old.Floats(), real);
    if (attr.type == "list(type)") return ChangedList(old.Types(), type);
    if (attr.type == "list(shape)") return ChangedList(old.Shapes(), shape);
    Require(attr.type == "list(string)", "there is no way to make up a {}", attr.type);
    return ChangedList(old.Strings(), text);
  }

  void ChangeAttr(NodeDef& node) {
    const OpDef& op = GetOpDef(node.op);
    Require(!op.attrs.empty(), "the op has no attrs");
    FillDefaultAttrs(op, node.attrs);
    const AttrDef& attr = AnyOf(op.attrs, random_);
    const ArgTypes inputs = InputTypes(op, node.attrs);
    node.attrs.Set(attr.name, Changed(attr, node.attrs.Get(attr.name)));
    ValidateAttrs(op, node.attrs);
    Require(inputs == InputTypes(op, node.attrs), "the inputs no longer fit");
  }

  void FillAttrs(NodeDef& node) {
    const OpDef& op = GetOpDef(node.op);
    FillDefaultAttrs(op, node.attrs);
    for (const AttrDef& attr : op.attrs) {
      if (node.attrs.Find(attr.name) != nullptr) continue;
      const bool is_count = attr.type == "int" && attr.minimum;
      node.attrs.Set(attr.name, is_count ? AttrValue(static_cast<int64_t>(*attr.minimum + random_() % 3))
                                         : Changed(attr, Dims()));
    }
    ValidateAttrs(op, node.attrs);
  }

  std::vector<std::string> OutputsOfType(DType dtype) const {
    std::vector<std::string> outputs;
    for (const NodeDef& node : nodes_) {
      const OpDef* op = FindOpDef(node.op);
      const ArgTypes types = op != nullptr ? OutputTypes(*op, node.attrs) : ArgTypes();
      for (size_t i = 0; i < std::min<size_t>(types.size(), 4); ++i) {
        if (types[i].dtype == dtype) outputs.push_back(fmt::format("{}:{}", node.name, i));
      }
    }
    return outputs;
  }

  std::string FreshName() { return fmt::format("n{}", random_() % 100'000); }

  std::string AnyInput(DType dtype, bool is_first) {
    const std::vector<std::string> outputs = OutputsOfType(dtype);
    if (!outputs.empty() && is_first) return outputs.back();
    if (!outputs.empty() && (IsObject(dtype) || OneIn(2, random_))) return AnyOf(outputs, random_);
    return nodes_.emplace_back(Constant(FreshName(), Resized(AnyElement(dtype), AnyDims()))).name;
  }

  // Mostly it takes the last result, so that chains grow and the back end has something to fuse.
  void AddOp() {
    Require(nodes_.size() < kMostNodes, "the graph is large enough");
    const OpDef& op = GetOpDef(AnyOf(OpsWithKernels(), random_));
    NodeDef node = {.name = FreshName(), .op = op.name};
    if (!nodes_.empty() && !op.inputs.empty() && !OneIn(4, random_)) {
      const ArgTypes last = OutputTypes(GetOpDef(nodes_.back().op), nodes_.back().attrs);
      if (!last.empty()) InferAttrsFromArg(op.inputs[0], {&last[0].dtype, 1}, node.attrs);
    }
    FillAttrs(node);
    for (const ArgType type : InputTypes(op, node.attrs))
      node.inputs.push_back(AnyInput(type.dtype, node.inputs.empty()));
    nodes_.push_back(std::move(node));
  }

  // For an op that takes the same inputs, which then have plausible shapes.
  void SwapOp(NodeDef& node) {
    const OpDef& old = GetOpDef(node.op);
    std::vector<std::string_view> similar = OpsWithKernels();
    std::erase_if(similar, [&](std::string_view name) {
      return !std::ranges::equal(GetOpDef(name).inputs, old.inputs, [](const ArgDef& a, const ArgDef& b) {
        return a.type == b.type && a.type_attr == b.type_attr && a.number_attr == b.number_attr;
      });
    });
    Require(!similar.empty() && !old.inputs.empty(), "no op is like it");
    node.op = AnyOf(similar, random_);
    FillAttrs(node);
  }

  void Rewire(NodeDef& node) {
    if (OneIn(4, random_)) return node.inputs.push_back("^" + AnyOf(nodes_, random_).name);
    const ArgTypes types = InputTypes(GetOpDef(node.op), node.attrs);
    Require(!types.empty() && types.size() <= node.inputs.size(), "the node has no inputs");
    const size_t position = random_() % types.size();
    const std::vector<std::string> outputs = OutputsOfType(types[position].dtype);
    if (!outputs.empty()) node.inputs[position] = AnyOf(outputs, random_);
  }

  std::vector<NodeDef>& nodes_;
  Random& random_;
};

}  // namespace

std::string MutateOps(std::string_view input, Random& random) {
  GraphDef graph = ParseGraphDef(input);
  if (graph.library.functions.empty() || OneIn(2, random)) {
    Mutator(graph.nodes, random).Mutate();
  } else {
    SerializedFunction& serialized = AnyOf(graph.library.functions, random);
    FunctionDef function = ParseFunctionDef(serialized.bytes);
    Mutator(function.nodes, random).Mutate();
    serialized = SerializedFunction::Of(Serialize(function));
  }
  return Serialize(graph);
}

}  // namespace millrace::fuzz
