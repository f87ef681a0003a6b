#include "runtime/flat_graph.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "runtime/program.h"

namespace millrace::runtime {
namespace {

using ops::Role;

// Keras nests a call for each level of layers, so real models stay far below both.
constexpr int kMostCallDepth = 200;
constexpr size_t kMostFlatNodes = 2'000'000;

// One copy of a graph: the outermost one, or an inlined function.
struct Instance {
  const Graph* graph;
  // For a function: the node whose outputs are its arguments.
  int entry = -1;
  int depth = 0;
  int number = 0;
  std::string prefix;
  // For a function: that of the call.
  const std::string* model_folder = nullptr;
  const std::string* device_name = nullptr;
  // By node id. A call takes a run of ids: its end, then one for each output.
  std::unordered_map<int, int> flat_ids;
};

bool IsCall(const Node& node, const ops::Kernel* kernel) {
  return node.op_is_function() || (kernel != nullptr && kernel->role == Role::kCall);
}

class Flattener {
 public:
  explicit Flattener(FunctionLibrary& library) : library_(library) {}

  FlatGraph OfRequest(const Graph& graph, const Request& request) {
    Instance& top = instances_.emplace_back(Instance{.graph = &graph});
    for (const Output feed : request.feeds) {
      const int argument = AddArgument();
      Require(fed_.emplace(feed, argument).second, "the tensor {} is fed more than once", feed);
      if (feed.node->op().starts_with("Placeholder")) satisfied_[feed.node] = argument;
    }
    for (const Node* node : request.done) satisfied_[node] = Add({});
    for (const Node* target : request.targets) flat_.root.targets.push_back(ControlOf(top, *target));
    AddFetches(top, request.fetches);
    return Finish();
  }

  FlatGraph OfFunction(const FunctionAttr& function, const std::string& model_folder) {
    const FunctionBody& body = Instantiate(function);
    FlatNode entry = {.num_outputs = static_cast<int>(body.arguments.size())};
    for (int i = 0; i < entry.num_outputs; ++i) entry.inputs.push_back({AddArgument(), 0});
    Instance& top = instances_.emplace_back(Instance{.graph = &body.graph,
                                                     .entry = Add(std::move(entry)),
                                                     .prefix = body.name() + "/",
                                                     .model_folder = Intern(model_folder)});
    for (const Output result : body.results) flat_.root.results.push_back(ValueOf(top, result, {}));
    flat_.root.targets.push_back(
        Add({.ignores_dead_controls = true, .gathers_effects = true, .controls = EffectsOf(top, body)}));
    return Finish();
  }

 private:
  using Controls = decltype(FlatNode::controls);
  struct Pending {
    Instance* instance;
    const Node* node;
    int id;
  };

  // In TensorFlow a fetched ref shares the variable's memory, so it shows every update that the run makes.
  void AddFetches(Instance& top, std::span<const Output> fetches) {
    const int end = Add({.ignores_dead_controls = true});
    Controls& waits_for = flat_.nodes[end].controls;
    for (const int target : flat_.root.targets) waits_for.push_back(target);
    for (const Output fetch : fetches) {
      const Port result = flat_.root.results.emplace_back(ValueOf(top, fetch, {end}));
      const FlatNode& node = flat_.nodes[result.node];
      waits_for.push_back(node.reads_ref ? node.inputs[0].node : result.node);
    }
  }

  FlatGraph Finish() {
    while (!pending_.empty()) {
      const Pending next = pending_.back();
      pending_.pop_back();
      Connect(*next.instance, *next.node, next.id);
    }
    return std::move(flat_);
  }

  int Add(FlatNode node) {
    if (flat_.nodes.size() >= kMostFlatNodes) {
      Fail(Code::kResourceExhausted, "with its functions inlined, the graph has over {} nodes",
           kMostFlatNodes);
    }
    flat_.nodes.push_back(std::move(node));
    return static_cast<int>(flat_.nodes.size()) - 1;
  }

  int AddArgument() { return flat_.root.arguments.emplace_back(Add({.num_outputs = 1})); }

  const std::string* Intern(const std::string& text) { return &*flat_.owned->texts.insert(text).first; }

  const FunctionBody& Instantiate(const FunctionAttr& function) {
    return *flat_.owned->bodies.emplace_back(library_.Instantiate(function));
  }

  // Gives the node its flat id, and leaves its inputs for later, so that neither depth nor cycles matter.
  int Visit(Instance& instance, const Node& node) {
    const auto [found, is_new] =
        instance.flat_ids.try_emplace(node.id(), static_cast<int>(flat_.nodes.size()));
    if (!is_new) return found->second;
    const ops::Kernel* kernel = node.op_is_function() ? nullptr : ops::FindKernel(node.op(), node.attrs());
    FlatNode flat = {
        .role = kernel != nullptr ? kernel->role : Role::kCompute,
        .node = &node,
        .kernel = kernel,
        .origin = std::make_shared<ir::Origin>(ir::Origin{instance.prefix + node.name(), node.op()}),
        .model_folder = instance.model_folder,
        .device_name = node.device().empty() ? instance.device_name : Intern(node.device()),
        .call = instance.number,
        .ignores_dead_controls = node.op() == "ControlTrigger",
        .num_outputs = node.num_outputs()};
    if (flat.model_folder == nullptr) flat.model_folder = Intern(instance.graph->ModelFolderOf(node));
    flat.must_have_device = instance.entry < 0 && flat.model_folder->empty();
    if (IsCall(node, kernel)) flat.role = Role::kCall;
    const int id = Add(std::move(flat));
    for (int i = 0; IsCall(node, kernel) && i < node.num_outputs(); ++i) Add({.num_outputs = 1});
    pending_.push_back({&instance, &node, id});
    return id;
  }

  static bool IsArgument(const Instance& instance, const Node& node) {
    return instance.entry >= 0 && node.op() == "_Arg";
  }

  bool IsFed(const Instance& instance, Output output) const {
    return instance.entry < 0 && fed_.contains(output);
  }

  Port PortOf(Instance& instance, Output output) {
    if (IsFed(instance, output)) return {fed_.at(output), 0};
    const Node& node = *output.node;
    if (IsArgument(instance, node)) {
      const int64_t index = node.attrs().Get("index").Int();
      Require(index >= 0 && index < flat_.nodes[instance.entry].num_outputs, "there is no argument {}",
              index);
      return {instance.entry, static_cast<int>(index)};
    }
    const int id = Visit(instance, node);
    return IsCall(node, flat_.nodes[id].kernel) ? Port{id + 1 + output.index, 0} : Port{id, output.index};
  }

  // The output as a plain tensor, for a consumer that waits on `controls`.
  Port ValueOf(Instance& instance, Output output, const Controls& controls) {
    // In TensorFlow the Identity of a ref shares the variable's memory, and TF1 code counts on seeing,
    // through it, the updates that it has waited for.
    const Node& node = *output.node;
    if (!controls.empty() && node.op() == "Identity" && node.input(0).is_ref() &&
        node.control_inputs().empty() && !IsFed(instance, output)) {
      output = node.input(0);
    }
    const Port port = PortOf(instance, output);
    if (!output.is_ref() || IsFed(instance, output)) return port;
    return {Add({.role = Role::kCompute,
                 .origin = flat_.nodes[port.node].origin,
                 .reads_ref = true,
                 .num_outputs = 1,
                 .inputs = {port},
                 .controls = controls}),
            0};
  }

  int ControlOf(Instance& instance, const Node& node) {
    if (IsArgument(instance, node)) return instance.entry;
    const auto found = satisfied_.find(&node);
    return found != satisfied_.end() ? found->second : Visit(instance, node);
  }

  // A function that names no control results predates them; then everything stateful in it runs.
  Controls EffectsOf(Instance& instance, const FunctionBody& body) {
    Controls effects = {instance.entry};
    for (const Node* node : body.control_results) effects.push_back(ControlOf(instance, *node));
    if (!body.control_results.empty()) return effects;
    for (const Node* node : body.graph.nodes()) {
      if (node->op_def().is_stateful && node->op() != "ReadVariableOp")
        effects.push_back(ControlOf(instance, *node));
    }
    return effects;
  }

  // An op sees a ref variable as it is once all of the op's inputs are ready.
  void DelayReads(const Node& node, const FlatNode& flat) {
    Controls sources;
    Controls reads;
    for (int i = 0; i < node.num_inputs(); ++i) {
      const int id = flat.inputs[i].node;
      const bool is_read = node.input(i).is_ref() && flat_.nodes[id].reads_ref;
      if (is_read) reads.push_back(id);
      sources.push_back(is_read ? flat_.nodes[id].inputs[0].node : id);
    }
    if (reads.empty()) return;
    const int ready = Add({.controls = sources});
    for (const int read : reads) flat_.nodes[read].controls.push_back(ready);
  }

  void Connect(Instance& instance, const Node& node, int id) {
    FlatNode& flat = flat_.nodes[id];
    for (const Node* control : node.control_inputs()) flat.controls.push_back(ControlOf(instance, *control));
    for (int i = 0; i < node.num_inputs(); ++i) {
      const Output input = node.input(i);
      Require(input.node != nullptr, "input {} of node '{}' is not connected", i, node.name());
      const bool takes_ref = node.input_types()[i].is_ref;
      flat.inputs.push_back(takes_ref ? PortOf(instance, input) : ValueOf(instance, input, flat.controls));
    }
    if (flat.inputs.size() > 1 && flat.role != Role::kMerge) DelayReads(node, flat);
    // This puts the function's constants in the frame and the branch of its call. Those that wait for
    // another node are already where that node is, which may be a loop within the function.
    if (instance.entry >= 0 && flat.inputs.empty() && flat.controls.empty())
      flat.controls.push_back(instance.entry);
    if (flat.role != Role::kCall) return;
    try {
      Inline(instance, node, id);
    } catch (const Error& error) {
      throw ir::AtOrigin(error, flat.origin.get());
    }
  }

  void Inline(const Instance& caller, const Node& node, int id) {
    Require(caller.depth < kMostCallDepth, "functions call each other more than {} deep", kMostCallDepth);
    FlatNode& call = flat_.nodes[id];
    const FunctionBody& body = Instantiate(node.op_is_function() ? FunctionAttr{node.op(), node.attrs()}
                                                                 : node.attrs().Get("f").Func());
    RequireSignature(body, node, /*first_input=*/0, /*is_condition=*/false);
    const int entry =
        Add({.num_outputs = node.num_inputs(), .inputs = call.inputs, .controls = call.controls});
    // The wrappers that tf.function adds have names that say nothing.
    const bool is_wrapper = node.name().starts_with(node.op());
    Instance& callee =
        instances_.emplace_back(Instance{.graph = &body.graph,
                                         .entry = entry,
                                         .depth = caller.depth + 1,
                                         .number = static_cast<int>(instances_.size()),
                                         .prefix = is_wrapper ? caller.prefix : call.origin->node + "/",
                                         .model_folder = call.model_folder,
                                         .device_name = call.device_name});
    const int effects =
        Add({.ignores_dead_controls = true, .gathers_effects = true, .controls = EffectsOf(callee, body)});
    const int finished = Add({.controls = {entry, effects}});
    call.role = Role::kForward;
    call.num_outputs = 0;
    call.inputs.clear();
    call.controls = {finished};
    for (int i = 0; i < node.num_outputs(); ++i) {
      const Port result = ValueOf(callee, body.results[i], {});
      flat_.nodes[id + 1 + i] = {.node = &node,
                                 .origin = call.origin,
                                 .num_outputs = 1,
                                 .output_offset = i,
                                 .inputs = {result},
                                 .controls = {finished}};
      call.controls.push_back(id + 1 + i);
    }
  }

  FunctionLibrary& library_;
  FlatGraph flat_;
  std::deque<Instance> instances_;
  std::vector<Pending> pending_;
  std::unordered_map<Output, int, OutputHash> fed_;
  std::unordered_map<const Node*, int> satisfied_;
};

}  // namespace

FlatGraph Flatten(const Graph& graph, const Request& request) {
  return Flattener(graph.library()).OfRequest(graph, request);
}

FlatGraph Flatten(const FunctionAttr& function, FunctionLibrary& library, const std::string& model_folder) {
  return Flattener(library).OfFunction(function, model_folder);
}

void RequireSignature(const FunctionBody& function, const Node& call, int first_input, bool is_condition) {
  const int arguments = call.num_inputs() - first_input;
  const int results = is_condition ? 1 : call.num_outputs();
  Require(std::ssize(function.arguments) == arguments && std::ssize(function.results) == results,
          "the function {} must take {} arguments and give {} results, not {} and {}", function.name(),
          arguments, results, function.arguments.size(), function.results.size());
  for (int i = 0; i < arguments; ++i) {
    const DType taken = function.arguments[i]->output(0).dtype();
    const DType given = call.input_types()[first_input + i].dtype;
    Require(taken == given, "argument {} of the function {} is {}, but '{}' passes {}", i, function.name(),
            taken, call.name(), given);
  }
  for (int i = 0; !is_condition && i < results; ++i) {
    const DType given = function.results[i].dtype();
    if (given == call.output_types()[i].dtype) continue;
    Fail(Code::kInternal, "result {} of the function {} is {}, but '{}' declares {}", i, function.name(),
         given, call.name(), call.output_types()[i].dtype);
  }
}

void ForEachReachable(const Graph& graph, const Request& request, FunctionRef<void(const FlatNode&)> visit) {
  std::set<std::string> functions;
  std::deque<FlatGraph> graphs;
  for (graphs.push_back(Flatten(graph, request)); !graphs.empty(); graphs.pop_front()) {
    const FlatGraph& flat = graphs.front();
    for (const int id : PostOrder(flat, flat.root, true)) {
      visit(flat.nodes[id]);
      for (const FunctionAttr* function : FunctionsOf(flat.nodes[id])) {
        if (functions.insert(function->name).second)
          graphs.push_back(Flatten(*function, graph.library(), ""));
      }
    }
  }
}

std::vector<int> PostOrder(const FlatGraph& graph, const Region& region, bool ignore_back_edges) {
  std::vector<int> roots = region.arguments;
  for (const Port result : region.results) roots.push_back(result.node);
  roots.insert(roots.end(), region.targets.begin(), region.targets.end());

  std::vector<int> order;
  std::unordered_map<int, bool> is_finished;
  std::vector<std::pair<int, size_t>> path;
  const auto enter = [&](int id) {
    const auto [found, is_new] = is_finished.try_emplace(id, false);
    if (is_new) path.emplace_back(id, 0);
    const ir::OriginPtr& origin = graph.nodes[id].origin;
    Require(is_new || found->second, "the graph has a cycle through node '{}'",
            origin ? origin->node.c_str() : "");
  };
  for (size_t i = 0; i < roots.size(); ++i) {
    for (enter(roots[i]); !path.empty();) {
      const auto [id, edge] = path.back();
      const FlatNode& node = graph.nodes[id];
      if (edge == node.controls.size() + node.inputs.size()) {
        is_finished[id] = true;
        order.push_back(id);
        path.pop_back();
        continue;
      }
      ++path.back().second;
      const int next =
          edge < node.controls.size() ? node.controls[edge] : node.inputs[edge - node.controls.size()].node;
      if (ignore_back_edges && node.role == Role::kMerge && graph.nodes[next].role == Role::kNextIteration) {
        roots.push_back(next);
      } else {
        enter(next);
      }
    }
  }
  return order;
}

}  // namespace millrace::runtime
