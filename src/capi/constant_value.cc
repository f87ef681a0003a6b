// TF_TryEvaluateConstant.

#include <unordered_set>

#include "capi/graph.h"
#include "capi/tensor.h"
#include "graph/shapes.h"
#include "ops/registry.h"
#include "runtime/session.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

// Whether the node's outputs follow from its inputs alone, in every run.
bool IsPure(const Node& node) {
  const auto is_function = [](const AttrDef& attr) {
    return attr.type == "func" || attr.type == "list(func)";
  };
  const std::vector<AttrDef>& attrs = node.op_def().attrs;
  return !node.op_def().is_stateful && !node.op().starts_with("Placeholder") &&
         node.control_inputs().empty() && !node.IsMerge() && !node.IsSwitch() && !node.IsEnter() &&
         std::none_of(attrs.begin(), attrs.end(), is_function) &&
         ops::FindKernel(node.op(), node.attrs()) != nullptr;
}

struct Feeds {
  std::vector<Output> outputs;
  std::vector<Tensor> values;
};

// The known tensors from which pure nodes compute `output`, if there are such. A shape is known even where
// the elements are not.
std::optional<Feeds> KnownSources(Graph& graph, Output output) {
  const std::lock_guard lock(graph.mutex());
  Feeds feeds;
  std::unordered_set<Output, OutputHash> seen;
  for (std::vector<Output> pending = {output}; !pending.empty();) {
    const Output next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    if (const Tensor& known = graph.shapes().Of(next).constant) {
      feeds.outputs.push_back(next);
      feeds.values.push_back(known);
    } else if (IsPure(*next.node)) {
      pending.insert(pending.end(), next.node->inputs().begin(), next.node->inputs().end());
    } else {
      return std::nullopt;
    }
  }
  return feeds;
}

}  // namespace

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status) {
  return Guard(status, [&] {
    Deref(result, "result") = nullptr;
    const Output fetch = ToOutput(output);
    const std::optional<Feeds> feeds = KnownSources(*Deref(graph, "graph").graph, fetch);
    if (!feeds) return false;
    Tensor value;
    Session(graph->graph, {.intra_op_threads = 1})
        .Run(feeds->outputs, feeds->values, {&fetch, 1}, {}, {&value, 1});
    *result = NewTensor(std::move(value));
    return true;
  });
}
