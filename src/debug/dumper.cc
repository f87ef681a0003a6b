#include "debug/dumper.h"

#include <charconv>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "debug/watcher.h"
#include "graph/export.h"
#include "ops/debug_dump.h"
#include "ops/lowerings/probe.h"
#include "runtime/local_devices.h"

namespace millrace::debug {
namespace {

constexpr const char* kEveryNode = "*";

// One debug op of one watch.
struct Tap {
  int output;
  std::string debug_op;
  ops::Probe probe;
  std::vector<std::string> folders;
  bool skips_other_dtypes;
};
using Taps = std::multimap<std::string, Tap>;
using Outlines = std::map<std::string, NodeOutline>;

AttrValue ParseAttr(std::string_view name, std::string_view text) {
  if (name == "mute_if_healthy" || name == "gated_grpc") {
    const bool is_true = text == "true" || text == "True";
    Require(is_true || text == "false" || text == "False", "{} must be true or false, got '{}'", name, text);
    return is_true;
  }
  Require(name == "lower_bound" || name == "upper_bound",
          "a debug op has no attr '{}'; there are lower_bound, upper_bound and mute_if_healthy", name);
  float bound = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bound);
  Require(error == std::errc() && end == text.data() + text.size(), "{} must be a number, got '{}'", name,
          text);
  return bound;
}

Tap TapOf(const TensorWatch& watch, std::string_view spelling) {
  std::string_view rest = spelling;
  const std::string_view op = TakeUntil(rest, '(');
  Require(op == spelling || rest.ends_with(')'), "write the debug op '{}' as NAME(attr=value;...)", spelling);
  AttrMap attrs;
  for (rest = TakeUntil(rest, ')'); !rest.empty();) {
    std::string_view value = TakeUntil(rest, ';');
    const std::string_view name = TakeUntil(value, '=');
    if (!name.empty()) attrs.Set(name, ParseAttr(name, value));
  }
  Tap tap = {watch.output,
             std::string(op),
             ops::Probe(op, attrs),
             {},
             watch.tolerates_failures || watch.node == kEveryNode};
  for (const std::string& url : watch.urls) tap.folders.push_back(ops::FolderOfDebugUrl(url));
  return tap;
}

void RequireTensor(const TensorWatch& watch, const Graph& graph, const Outlines& outlines) {
  if (watch.node == kEveryNode) return;
  const std::lock_guard lock(graph.mutex());
  const Node* node = graph.FindNode(watch.node);
  if (node == nullptr && !outlines.contains(watch.node)) {
    Fail(Code::kNotFound, "cannot watch '{}': neither the graph nor a function of this run has such a node",
         watch.node);
  }
  const int count = node != nullptr ? node->num_outputs() : outlines.at(watch.node).num_outputs;
  Require(watch.output < count, "cannot watch output {} of '{}', which has {}", watch.output, watch.node,
          count);
}

// Readers want every dumped node in the graph, and each dumped after its watched inputs.
std::string GraphOfDumps(const Graph& graph, const runtime::Request& request, const Outlines& outlines) {
  const std::lock_guard lock(graph.mutex());
  GraphDef definition = {.versions = graph.versions()};
  for (const Node* node : graph.nodes()) definition.nodes.push_back(ToNodeDef(*node));
  for (const Output feed : request.feeds) definition.nodes[feed.node->id()].inputs.clear();
  for (const auto& [name, outline] : outlines) {
    if (graph.FindNode(name) == nullptr) definition.nodes.push_back({.name = name, .op = outline.op});
  }
  for (NodeDef& node : definition.nodes) node.device = runtime::NamedCpu().name;
  return Serialize(definition);
}

std::string DescribeRun(const runtime::Request& request, int64_t global_step, int64_t run_index) {
  const auto list = [](const auto& items, const auto& name_of) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ",") + JsonString(name_of(item));
    return text;
  };
  const auto tensor_name = [](Output output) { return ToString(output); };
  return fmt::format(R"({{"global_step":{0},"session_run_index":{1},"executor_step_index":{1},)"
                     R"("input_names":[{2}],"output_names":[{3}],"target_nodes":[{4}]}})",
                     global_step, run_index, list(request.feeds, tensor_name),
                     list(request.fetches, tensor_name), list(request.targets, std::mem_fn(&Node::name)));
}

void Dump(const Tap& tap, const Site& site, int output, const Tensor& tensor, const Workers& workers) {
  if (tap.output >= 0 && tap.output != output) return;
  if (!tap.probe.Takes(tensor.dtype())) {
    Require(tap.skips_other_dtypes, "{} cannot watch '{}', which is {}", tap.debug_op, site.node,
            tensor.dtype());
    return;
  }
  const Tensor value = tap.probe.Measure(tensor, workers);
  if (!tap.probe.IsWorthDumping(value)) return;
  const ops::DumpKey key = {runtime::NamedCpu().name, site.node, output, tap.debug_op};
  for (const std::string& folder : tap.folders)
    ops::WriteTensorDump(ops::TensorDumpPath(folder, key), key, value);
}

}  // namespace

std::shared_ptr<runtime::Instrument> StartDumping(Session& session, const runtime::Request& request,
                                                  const DebugOptions& options) {
  const Graph& graph = *session.graph();
  const Outlines outlines = NodesOf(graph, request);
  const auto taps = std::make_shared<Taps>();
  std::set<std::string> folders;
  for (const TensorWatch& watch : options.watches) {
    RequireTensor(watch, graph, outlines);
    for (const std::string& debug_op : watch.debug_ops) {
      const Tap& tap = taps->emplace(watch.node, TapOf(watch, debug_op))->second;
      folders.insert(tap.folders.begin(), tap.folders.end());
    }
  }

  static std::atomic<int64_t> next_run = 0;
  const int64_t run_index = next_run++;
  const std::string graph_def = GraphOfDumps(graph, request, outlines);
  for (const std::string& folder : folders) {
    ops::WriteRunDump(folder, run_index, DescribeRun(request, options.global_step, run_index));
    ops::WriteGraphDump(folder, runtime::NamedCpu().name, graph_def);
  }

  const auto selects = [taps](const std::string& node) {
    return taps->contains(node) || taps->contains(kEveryNode);
  };
  const auto receive = [taps, workers = session.engine().workers()](const Site& site, int output,
                                                                    const Tensor& tensor) {
    // A node's own watches take the place of those on every node.
    for (auto [each, end] = taps->equal_range(taps->contains(site.node) ? site.node : kEveryNode);
         each != end; ++each) {
      Dump(each->second, site, output, tensor, workers);
    }
  };
  return std::make_shared<Watcher>(selects, receive);
}

}  // namespace millrace::debug
