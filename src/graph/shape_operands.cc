#include "graph/shape_operands.h"

namespace millrace {
namespace {

// The ops whose first output has the shape that one input spells out, and the position of that input.
constexpr std::pair<std::string_view, int> kShapeOperands[] = {{"BroadcastTo", 1},
                                                               {"Conv2DBackpropFilter", 1},
                                                               {"Conv2DBackpropInput", 0},
                                                               {"Conv3DBackpropInputV2", 0},
                                                               {"Empty", 0},
                                                               {"Fill", 0},
                                                               {"RandomStandardNormal", 0},
                                                               {"RandomUniform", 0},
                                                               {"RandomUniformInt", 0},
                                                               {"Reshape", 1},
                                                               {"ScatterNd", 2},
                                                               {"StatelessRandomNormal", 0},
                                                               {"StatelessRandomUniform", 0},
                                                               {"TruncatedNormal", 0}};

// Follows a scalar or vector of sizes back through the ops that only move its elements.
class SizeReader {
 public:
  explicit SizeReader(FunctionRef<InferredValue(Output)> known) : known_(known) {}

  // With kUnknownDim for an element that is not known, or that is negative and so no size.
  PartialShape Read(Output output) {
    const InferredValue value = known_(output);
    if (!IsInteger(value.dtype) || !value.shape || value.shape->size() > 1) return std::nullopt;
    const int64_t count = value.shape->empty() ? 1 : value.shape->front();
    if (count < 0 || count > kMaxRank) return std::nullopt;
    PartialShape sizes = value.constant      ? value.constant.ToInts()
                         : --steps_left_ > 0 ? Follow(output)
                                             : std::nullopt;
    if (!sizes || std::ssize(*sizes) != count) return Dims(count, kUnknownDim);
    for (int64_t& size : *sizes) size = std::max(size, kUnknownDim);
    return sizes;
  }

 private:
  PartialShape Follow(Output output) {
    const Node& node = *output.node;
    if (node.op() == "Shape" || node.op() == "ShapeN") return known_(node.input(output.index)).shape;
    if (node.op() == "Identity" || node.op() == "Cast") return Read(node.input(0));
    if (node.op() == "Pack") return Join(node, node.num_inputs());
    if (node.op() == "ConcatV2") return Join(node, node.num_inputs() - 1);
    return node.op() == "StridedSlice" ? Slice(node) : std::nullopt;
  }

  PartialShape Join(const Node& node, int count) {
    Dims joined;
    for (int i = 0; i < count; ++i) {
      const PartialShape part = Read(node.input(i));
      if (!part) return std::nullopt;
      joined.append(*part);
    }
    return joined;
  }

  // Slices the sizes as the op itself would.
  PartialShape Slice(const Node& node) {
    const PartialShape sizes = Read(node.input(0));
    if (!sizes) return std::nullopt;
    std::vector<InferredValue> inputs;
    for (const Output input : node.inputs()) inputs.push_back(known_(input));
    inputs[0].constant = Tensor::FromInts(inputs[0].dtype, *inputs[0].shape, *sizes);
    const Tensor slice = InferOutputs(node.op_def(), node.attrs(), inputs)[0].constant;
    return slice ? PartialShape(slice.ToInts()) : std::nullopt;
  }

  FunctionRef<InferredValue(Output)> known_;
  // Real shapes take a dozen steps. The limit bounds both the depth and the work.
  int steps_left_ = 64;
};

PartialShape TiledShape(const PartialShape& shape, PartialShape multiples) {
  if (!shape || !multiples || shape->size() != multiples->size()) return std::nullopt;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    int64_t& size = (*multiples)[axis];
    size = size == kUnknownDim || (*shape)[axis] == kUnknownDim ? kUnknownDim
                                                                : CheckedProduct(size, (*shape)[axis]);
  }
  return multiples;
}

}  // namespace

PartialShape ShapeFromOperand(const Node& node, FunctionRef<InferredValue(Output)> known) {
  SizeReader reader(known);
  if (node.op() == "Tile") return TiledShape(known(node.input(0)).shape, reader.Read(node.input(1)));
  // Its operand may also hold just the height and the width.
  if (node.op() == "Conv2DBackpropInput" && known(node.input(0)).shape != Dims{4}) return std::nullopt;
  for (const auto& [op, position] : kShapeOperands) {
    if (node.op() == op) return reader.Read(node.input(position));
  }
  return std::nullopt;
}

}  // namespace millrace
