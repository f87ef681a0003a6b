#pragma once

#include <variant>

#include "ir/builder.h"
#include "ops/state/variable.h"

namespace millrace::ops {

// A TensorList of known length whose items have one shape, as an array with one more axis.
struct DenseList {
  DType dtype = DType::kInvalid;
  // As declared.
  PartialShape element_shape;
  int64_t size = 0;
  // No value until an item is set: only then is the items' shape certain.
  ir::Value items;
};

// A tensor on the compilation device. It is one of:
// - nothing: on an untaken branch, or of unknown rank in shape inference;
// - an IR value, which may be a constant;
// - a resource or variant Tensor, which is known while tracing;
// - a dense list.
using Expression = std::variant<std::monostate, ir::Value, Tensor, DenseList>;

// Thrown by a lowering that cannot express this call. The op's host kernel then runs instead.
struct NotLowerable {};

// Where lowerings run. It turns their reads and writes of state into parameters and results.
class CompilationDevice {
 public:
  virtual ir::Builder& builder() = 0;
  // The elements of a value. If they are not known yet this throws, and the lowering is run again once they
  // are.
  virtual Tensor Known(ir::Value value) = 0;
  virtual ir::Value Read(const VariablePtr& variable) = 0;
  virtual void Write(const VariablePtr& variable, ir::Value value) = 0;
  // The variable that the session keeps under `key`. It starts as `initial`.
  virtual VariablePtr State(const std::string& key, const Tensor& initial) = 0;

 protected:
  ~CompilationDevice() = default;
};

}  // namespace millrace::ops
