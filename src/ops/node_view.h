#pragma once

#include <concepts>
#include <string_view>

#include "proto/op_def.h"

namespace millrace::ops {

// Names an input: by its flat position, or by its argument's name in the schema.
struct InputName {
  template <std::integral T>
  InputName(T position) : position(static_cast<int>(position)) {}
  InputName(const char* name) : name(name) {}

  int position = 0;
  const char* name = nullptr;
};

// What lowerings, host kernels and shape rules all know of their node.
class NodeView {
 public:
  NodeView(const OpDef& op_def, const AttrMap& attrs, std::string_view name, int num_inputs, int num_outputs)
      : op_def_(op_def), attrs_(attrs), name_(name), num_inputs_(num_inputs), num_outputs_(num_outputs) {}

  const OpDef& op_def() const { return op_def_; }
  const std::string& op_name() const { return op_def_.name; }
  // Empty for an eager op.
  std::string_view node_name() const { return name_; }
  int num_inputs() const { return num_inputs_; }
  int num_outputs() const { return num_outputs_; }

  // The attrs have been checked against the schema, and have its defaults.
  const AttrMap& attrs() const { return attrs_; }
  const AttrValue& attr(std::string_view name) const { return attrs_.Get(name); }
  // For an attr that only some of an op's spellings have.
  AttrValue attr_or(std::string_view name, const AttrValue& otherwise) const {
    const AttrValue* found = attrs_.Find(name);
    return found != nullptr ? *found : otherwise;
  }

  // Whether this spelling of the op has such an argument.
  bool has_input(std::string_view name) const;
  int InputIndex(InputName input) const;
  ArgRange InputIndices(std::string_view name) const { return InputRange(op_def_, attrs_, name); }
  ArgRange OutputIndices(std::string_view name) const { return OutputRange(op_def_, attrs_, name); }
  // The argument's name, for messages.
  std::string_view NameOf(InputName input) const;
  DType output_dtype(int index = 0) const { return OutputTypes(op_def_, attrs_)[index].dtype; }

 protected:
  // Throws INVALID_ARGUMENT, naming the input.
  void RequireRank(InputName input, const Dims& dims, int rank) const;

 private:
  const OpDef& op_def_;
  const AttrMap& attrs_;
  std::string_view name_;
  int num_inputs_;
  int num_outputs_;
};

}  // namespace millrace::ops
