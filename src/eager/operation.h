#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "eager/handle.h"
#include "graph/function_library.h"

namespace millrace::eager {

// A call of an op or a function, while the client puts it together.
class Operation {
 public:
  // Throws NOT_FOUND if the name is neither an op's nor a function's.
  Operation(const FunctionLibrary& library, std::string_view name);

  const OpDef& op_def() const { return *op_def_; }
  bool is_function() const { return function_ != nullptr; }
  const Handles& inputs() const { return inputs_; }
  // The positions among the inputs of those that were added as lists.
  std::span<const ArgRange> lists() const { return lists_; }

  void AddInput(Handle* input) { inputs_.Add(input); }
  void AddInputList(std::span<Handle* const> list);
  void ClearInputs() {
    inputs_.Clear();
    lists_.clear();
  }

  // An attr keeps its first value, whether that was set or followed from an input. Generated wrappers rely on
  // it: cppflow adds int64 inputs, and then sets their type attr to its default, int32.
  void SetAttr(std::string_view name, AttrValue value);
  // As the client set them.
  const AttrMap& attrs() const { return attrs_; }
  // The client's attrs, with those that follow from the inputs and the schema's defaults.
  AttrMap AllAttrs() const;

  // The parts left open are chosen at each execution.
  std::string device;

 private:
  bool FollowsFromInputs(std::string_view attr) const;
  // How many of the inputs from `first` on go to `arg`.
  int LengthOf(const ArgDef& arg, int first, const AttrMap& known) const;

  const OpDef* op_def_;
  std::shared_ptr<const FunctionDef> function_;
  AttrMap attrs_;
  Handles inputs_;
  SmallVector<ArgRange, 2> lists_;
};

}  // namespace millrace::eager
