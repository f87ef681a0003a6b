#include "graph/while_loop.h"

#include "graph/export.h"
#include "graph/import.h"
#include "graph/shapes.h"

namespace millrace {
namespace {

// Nodes without inputs, such as constants, enter the frame by waiting for `pivot`.
std::vector<Output> CopyPart(const LoopPart& part, Graph& graph, const std::string& prefix,
                             std::span<const Output> inputs, Node* pivot) {
  ImportOptions options{.prefix = prefix, .uniquify_prefix = true, .control_dependencies = {pivot}};
  for (size_t i = 0; i < inputs.size(); ++i) options.input_map[{part.inputs[i].node->name(), 0}] = inputs[i];
  for (const Output output : part.outputs) {
    part.graph.CheckOutput(output);
    options.return_outputs.emplace_back(output.node->name(), output.index);
  }
  GraphDef definition = ToGraphDef(part.graph);
  std::erase_if(definition.nodes, [&](const NodeDef& node) {
    return options.input_map.contains({node.name, 0});
  });
  for (size_t i = 0; i < inputs.size(); ++i) {
    options.input_map[{part.inputs[i].node->name(), TensorName::kControl}] = {inputs[i].node,
                                                                              TensorName::kControl};
  }
  return ImportGraphDef(std::move(definition), graph, options).outputs;
}

std::vector<Output> AddFrame(Graph& graph, const std::string& name, std::span<const Output> initial,
                             const LoopPart& condition, const LoopPart& body) {
  const auto add = [&](const std::string& op, std::vector<Output> inputs, AttrMap attrs = {}) {
    if (op != "LoopCond") attrs.Set("T", inputs[0].dtype());
    return AddCheckedNode(graph,
                          {graph.UniqueName(name + "/" + op), op, std::move(inputs), std::move(attrs)});
  };
  // Two loops of one name must not share a frame.
  const std::string frame =
      graph.FindNode(name + "/Enter") == nullptr ? name : graph.UniqueName(name + "/Enter");
  std::vector<Output> merged;
  for (const Output value : initial) {
    const Node* enter = add("Enter", {value}, {{"frame_name", frame}});
    merged.push_back(add("Merge", {enter->output(0), {}}, {{"N", 2}})->output(0));
  }
  const Output goes_on =
      add("LoopCond", CopyPart(condition, graph, name + "/cond", merged, merged[0].node))->output(0);
  std::vector<Output> current;
  std::vector<Output> last;
  for (const Output value : merged) {
    const Node* gate = add("Switch", {value, goes_on});
    last.push_back(add("Exit", {gate->output(0)})->output(0));
    current.push_back(add("Identity", {gate->output(1)})->output(0));
  }
  const std::vector<Output> next = CopyPart(body, graph, name + "/body", current, current[0].node);
  for (size_t i = 0; i < merged.size(); ++i)
    graph.SetInput(*merged[i].node, 1, add("NextIteration", {next[i]})->output(0));
  return last;
}

}  // namespace

std::vector<Output> AddWhileLoop(Graph& graph, const std::string& name, std::span<const Output> initial,
                                 const LoopPart& condition, const LoopPart& body) {
  const int nodes_before = graph.num_nodes();
  try {
    return AddFrame(graph, name, initial, condition, body);
  } catch (...) {
    graph.Truncate(nodes_before);
    throw CurrentError().Within(fmt::format("while loop '{}'", name));
  }
}

}  // namespace millrace
