#include "debug/watcher.h"

namespace millrace::debug {

void Watcher::Supervise(runtime::Run& run, const runtime::Execution& call, FunctionRef<void()> proceed) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Output feed = run.request->feeds[i];
    if (!selects_(feed.node->name()) || IsObject(feed.dtype())) continue;
    receive_({feed.node->name(), feed.node->op()}, feed.index, *call.inputs[i]);
  }
  run.observers.push_back(this);
  proceed();
}

void Watcher::Observe(const runtime::Step& step, const runtime::Execution& execution,
                      FunctionRef<void()> proceed) {
  proceed();
  if (!step.is_watched || !selects_(step.origin->node)) return;
  const Site site(step, execution.place);
  for (int i = 0; i < step.num_outputs; ++i) {
    const int output = step.output_offset + i;
    Tensor tensor = execution.outputs[i];
    if (step.node->output(output).is_ref() && IsObject(tensor.dtype())) {
      const ops::VariablePtr variable = ops::ObjectOf<ops::Variable>(tensor);
      tensor = variable->is_initialized() ? variable->Read().OnHost() : Tensor();
    }
    if (tensor && !IsObject(tensor.dtype())) receive_(site, output, tensor);
  }
}

std::map<std::string, NodeOutline> NodesOf(const Graph& graph, const runtime::Request& request) {
  const std::lock_guard lock(graph.mutex());
  for (const Output fetch : request.fetches) graph.CheckOutput(fetch);
  for (const Node* target : request.targets) graph.CheckNode(target);
  std::map<std::string, NodeOutline> nodes;
  const auto add = [&](const std::string& name, const Node& node) {
    nodes[name] = {node.op(), node.num_outputs()};
  };
  for (const Output feed : request.feeds) {
    graph.CheckOutput(feed);
    add(feed.node->name(), *feed.node);
  }
  ForEachReachable(graph, request, [&](const runtime::FlatNode& flat) {
    if (flat.node != nullptr) add(flat.origin->node, *flat.node);
  });
  return nodes;
}

}  // namespace millrace::debug
