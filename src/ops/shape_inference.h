#pragma once

#include <span>
#include <vector>

#include "ops/node_view.h"

namespace millrace {

// What is known of a tensor before any run.
struct InferredValue {
  DType dtype = DType::kInvalid;
  PartialShape shape;
  // Its elements, where they are known and either few or given.
  Tensor constant;
  // For a resource or variant: what it holds. kInvalid where that is not known.
  DType handle_dtype = DType::kInvalid;
  PartialShape handle_shape;
};

// Keeps only what holds for `other` too.
void KeepCommon(PartialShape& shape, const PartialShape& other);

// Traces the op's lowering for shapes alone, then runs its shape rule. Throws where no run could succeed, and
// answers "unknown" where it cannot tell, as it does for an op that has no kernel.
std::vector<InferredValue> InferOutputs(const OpDef& op, const AttrMap& attrs,
                                        std::span<const InferredValue> inputs);

// Whether the op lowers to nothing but elementwise instructions, broadcasts and checks.
bool IsElementwiseOp(const OpDef& op, const AttrMap& attrs);

namespace ops {

// What a shape rule sees. The outputs start with their dtypes, and with whatever a lowering could tell.
class ShapeContext : public NodeView {
 public:
  ShapeContext(const NodeView& node, std::span<const InferredValue> inputs, std::span<InferredValue> outputs)
      : NodeView(node), inputs_(inputs), outputs_(outputs) {}

  const InferredValue& Input(InputName input) const { return inputs_[InputIndex(input)]; }
  InferredValue& Output(int index) const {
    Require(index >= 0 && index < num_outputs(), "the attrs give the node no output {}", index);
    return outputs_[index];
  }

 private:
  std::span<const InferredValue> inputs_;
  std::span<InferredValue> outputs_;
};

// Rules that many host kernels share. Each applies to all outputs.
void ScalarShape(ShapeContext& op);
void VectorShape(ShapeContext& op);
void ShapeOfFirstInput(ShapeContext& op);
void ShapeFromAttr(ShapeContext& op);

}  // namespace ops
}  // namespace millrace
