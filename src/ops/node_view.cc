#include "ops/node_view.h"

#include <algorithm>

namespace millrace::ops {

bool NodeView::has_input(std::string_view name) const {
  return std::any_of(op_def_.inputs.begin(), op_def_.inputs.end(),
                     [&](const ArgDef& arg) { return arg.name == name; });
}

int NodeView::InputIndex(InputName input) const {
  const int index = input.name != nullptr ? InputIndices(input.name).first : input.position;
  Require(index >= 0 && index < num_inputs_, "there is no input {}: the node has {}", index, num_inputs_);
  return index;
}

std::string_view NodeView::NameOf(InputName input) const {
  if (input.name != nullptr) return input.name;
  int end = 0;
  for (const ArgDef& arg : op_def_.inputs) {
    end += ArgLength(arg, attrs_);
    if (input.position < end) return arg.name;
  }
  return "an input";
}

void NodeView::RequireRank(InputName input, const Dims& dims, int rank) const {
  if (std::ssize(dims) != rank) {
    Fail(Code::kInvalidArgument, "{} must have rank {}, got shape {}", NameOf(input), rank, dims);
  }
}

}  // namespace millrace::ops
