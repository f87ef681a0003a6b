// TF1 spells a loop as a frame: each variable runs Enter -> Merge -> Switch -> ... -> NextIteration -> Merge,
// and leaves through an Exit on its Switch. The Merges become the arguments of a condition and a body.

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "runtime/flat_graph.h"

namespace millrace::runtime {
namespace {

using ops::Role;

constexpr int kOutside = -1;
constexpr int kMostLoopDepth = 100;

struct Frame {
  std::string name;
  int parent = kOutside;
  int depth = 1;
  int loop_cond = -1;
  std::vector<int> enters;
  std::vector<int> merges;
  std::vector<int> switches;
  std::vector<int> exits;
  // What must run in it although no loop variable may need it.
  std::vector<int> effects;
};

class FrameFinder {
 public:
  explicit FrameFinder(FlatGraph& graph) : graph_(graph), frame_of_outputs_(graph.nodes.size(), kOutside) {}

  std::vector<Frame> Find() {
    for (const int id : PostOrder(graph_, graph_.root, true)) frame_of_outputs_[id] = Place(id);
    for (const Port result : graph_.root.results) RequireOutside(result.node);
    for (const int target : graph_.root.targets) RequireOutside(target);
    for (const int id : back_edges_) {
      const FlatNode& merge = graph_.nodes[id];
      for (const Port input : merge.inputs) RequireIn(frame_of_outputs_[id], input.node, merge);
    }
    for (FlatNode& node : graph_.nodes) {
      if (node.gathers_effects) HandEffectsToLoops(node);
    }
    return std::move(frames_);
  }

 private:
  static std::string NameOf(const FlatNode& node) { return node.origin ? node.origin->node : "a call"; }

  void RequireOutside(int id) const {
    Require(frame_of_outputs_[id] == kOutside, "'{}' is inside a loop, so it cannot be fetched or run alone",
            NameOf(graph_.nodes[id]));
  }

  void RequireIn(int frame, int source, const FlatNode& user) const {
    if (frame_of_outputs_[source] == frame) return;
    Fail(Code::kInvalidArgument, "node '{}' has inputs from different loop frames", NameOf(user));
  }

  // Leaves each effect to the loop that it is in, and waits for that loop instead.
  void HandEffectsToLoops(FlatNode& node) {
    const int own = frame_of_outputs_[node.controls[0]];
    for (int& effect : node.controls) {
      for (int frame = frame_of_outputs_[effect]; frame != own; frame = frames_[frame].parent) {
        Require(frame != kOutside, "a function leaves the loop frame of its call");
        frames_[frame].effects.push_back(effect);
        // Each frame will add one node.
        effect = static_cast<int>(graph_.nodes.size()) + frame;
      }
    }
  }

  // The frame that the node runs in.
  int FrameOfInputs(const FlatNode& node) const {
    if (node.gathers_effects) return frame_of_outputs_[node.controls[0]];
    auto sources = node.controls;
    for (const Port input : node.inputs) {
      if (graph_.nodes[input.node].role != Role::kNextIteration) sources.push_back(input.node);
    }
    const int frame = sources.empty() ? kOutside : frame_of_outputs_[sources[0]];
    for (const int source : sources) RequireIn(frame, source, node);
    return frame;
  }

  int Enter(int parent, const FlatNode& node) {
    const std::string& name = node.node->attrs().Get("frame_name").String();
    const auto [found, is_new] =
        by_name_.try_emplace({parent, node.call, name}, static_cast<int>(frames_.size()));
    if (is_new) {
      const int depth = parent == kOutside ? 1 : frames_[parent].depth + 1;
      Require(depth <= kMostLoopDepth, "loops are nested more than {} deep", kMostLoopDepth);
      frames_.push_back({.name = name, .parent = parent, .depth = depth});
    }
    return found->second;
  }

  int Place(int id) {
    const FlatNode& node = graph_.nodes[id];
    const int frame = FrameOfInputs(node);
    if (node.role == Role::kEnter) {
      const int inner = Enter(frame, node);
      frames_[inner].enters.push_back(id);
      return inner;
    }
    if (frame == kOutside) {
      Require(node.role != Role::kExit && node.role != Role::kNextIteration, "node '{}' is in no loop",
              NameOf(node));
      return frame;
    }
    const auto has_input = [&](Role role) {
      return std::any_of(node.inputs.begin(), node.inputs.end(),
                         [&](Port input) { return graph_.nodes[input.node].role == role; });
    };
    Frame& own = frames_[frame];
    if (node.role == Role::kLoopCond) {
      Require(own.loop_cond < 0, "the loop frame '{}' has more than one LoopCond", own.name);
      own.loop_cond = id;
    }
    if (node.role == Role::kSwitch && has_input(Role::kLoopCond)) own.switches.push_back(id);
    if (node.role == Role::kMerge && has_input(Role::kNextIteration)) {
      own.merges.push_back(id);
      back_edges_.push_back(id);
    }
    if (node.role != Role::kExit) return frame;
    own.exits.push_back(id);
    return own.parent;
  }

  FlatGraph& graph_;
  std::vector<int> frame_of_outputs_;
  std::vector<int> back_edges_;
  std::vector<Frame> frames_;
  std::map<std::tuple<int, int, std::string>, int> by_name_;
};

class LoopMaker {
 public:
  LoopMaker(FlatGraph& graph, const Frame& frame) : graph_(graph), frame_(frame) {}

  void Make() {
    if (frame_.loop_cond < 0) return MakeStraight();
    loop_.origin = std::make_shared<ir::Origin>(ir::Origin{frame_.name, "While"});
    loop_.device = graph_.nodes[frame_.loop_cond].device;
    loop_.is_device_optional = graph_.nodes[frame_.loop_cond].is_device_optional;
    for (const int id : frame_.merges) AddVariable(id);
    for (const int id : frame_.enters) AddInvariant(id);
    for (const int id : frame_.exits) AddExit(id);
    for (const int id : frame_.switches) {
      FlatNode& node = graph_.nodes[id];
      node.role = Role::kForward;
      node.inputs = {node.inputs[0], node.inputs[0]};
    }
    body_.targets = frame_.effects;
    loop_.num_outputs = static_cast<int>(loop_.inputs.size());
    loop_.regions = {{.arguments = body_.arguments, .results = {{frame_.loop_cond, 0}}}, body_};
    graph_.nodes.push_back(std::move(loop_));
  }

 private:
  void RequireUsual(bool holds) const {
    if (!holds)
      Fail(Code::kUnimplemented, "the loop frame '{}' does not have the form of a while loop", frame_.name);
  }

  // A frame with no condition is passed through once.
  void MakeStraight() {
    RequireUsual(frame_.merges.empty());
    for (const int id : frame_.enters) graph_.nodes[id].role = Role::kForward;
    for (const int id : frame_.exits) graph_.nodes[id].role = Role::kForward;
    graph_.nodes.emplace_back().controls.append(frame_.effects);
  }

  // Moves the Enter's edges to the loop, and makes `argument` stand for that operand.
  void AddOperand(const FlatNode& enter, int argument, Port next) {
    loop_.inputs.push_back(enter.inputs[0]);
    loop_.controls.append(enter.controls);
    position_[argument] = static_cast<int>(body_.arguments.size());
    body_.arguments.push_back(argument);
    body_.results.push_back(next);
    graph_.nodes[argument] = {.num_outputs = 1};
  }

  void AddVariable(int id) {
    auto inputs = graph_.nodes[id].inputs;
    RequireUsual(inputs.size() == 2);
    if (graph_.nodes[inputs[0].node].role == Role::kNextIteration) std::swap(inputs[0], inputs[1]);
    RequireUsual(graph_.nodes[inputs[0].node].role == Role::kEnter);
    AddOperand(graph_.nodes[inputs[0].node], id, inputs[1]);
  }

  void AddInvariant(int id) {
    const FlatNode enter = graph_.nodes[id];
    if (enter.node->attrs().Get("is_constant").Bool()) AddOperand(enter, id, {id, 0});
  }

  void AddExit(int id) {
    FlatNode& exit = graph_.nodes[id];
    const FlatNode* source = &exit;
    while (graph_.nodes[source->inputs[0].node].role == Role::kForward &&
           graph_.nodes[source->inputs[0].node].inputs.size() == 1) {
      source = &graph_.nodes[source->inputs[0].node];
    }
    const FlatNode& choice = graph_.nodes[source->inputs[0].node];
    RequireUsual(choice.role == Role::kSwitch && source->inputs[0].index == 0 &&
                 position_.contains(choice.inputs[0].node));
    exit.role = Role::kForward;
    exit.inputs = {{static_cast<int>(graph_.nodes.size()), position_.at(choice.inputs[0].node)}};
    exit.controls.clear();
  }

  FlatGraph& graph_;
  const Frame& frame_;
  FlatNode loop_ = {.role = Role::kWhile};
  Region body_;
  std::unordered_map<int, int> position_;
};

bool HasState(const FlatNode& node) {
  if (node.reads_ref || !node.regions.empty()) return true;
  if (node.node == nullptr || node.role == Role::kForward) return false;
  return node.node->op_def().is_stateful ||
         std::ranges::any_of(node.node->input_types(), [](ArgType type) { return type.is_ref; });
}

// The nodes of the region that would not do the same if they ran a second time.
std::unordered_set<int> Unrepeatable(const FlatGraph& graph, const std::vector<int>& order) {
  std::unordered_set<int> found;
  for (const int id : order) {
    const FlatNode& node = graph.nodes[id];
    if (HasState(node) || std::ranges::any_of(node.controls, [&](int c) { return found.contains(c); }) ||
        std::ranges::any_of(node.inputs, [&](Port input) { return found.contains(input.node); })) {
      found.insert(id);
    }
  }
  return found;
}

// A body recomputes what it shares with its condition, but must not repeat an effect. Such values become
// further results of the condition, and further arguments of the body.
void ShareStatefulWork(FlatGraph& graph, int loop) {
  Region& condition = graph.nodes[loop].regions[0];
  Region& body = graph.nodes[loop].regions[1];
  const std::vector<int> order = PostOrder(graph, condition);
  const std::unordered_set<int> shared = Unrepeatable(graph, order);
  if (shared.empty()) return;
  const auto has_run = [&](int id) { return shared.contains(id); };
  std::erase_if(body.targets, has_run);
  for (const int id : PostOrder(graph, body)) {
    if (has_run(id)) continue;
    FlatNode& node = graph.nodes[id];
    node.controls.resize(std::remove_if(node.controls.begin(), node.controls.end(), has_run) -
                         node.controls.begin());
    for (Port& input : node.inputs) {
      if (!has_run(input.node)) continue;
      condition.results.push_back(input);
      input = {body.arguments.emplace_back(static_cast<int>(graph.nodes.size())), 0};
      graph.nodes.push_back({.num_outputs = 1});
    }
  }
}

}  // namespace

void StructureLoops(FlatGraph& graph) {
  const auto is_of_frame = [](const FlatNode& node) {
    return node.role == Role::kEnter || node.role == Role::kExit || node.role == Role::kNextIteration ||
           node.role == Role::kLoopCond;
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_of_frame)) return;
  for (const Frame& frame : FrameFinder(graph).Find()) LoopMaker(graph, frame).Make();
  for (FlatNode& node : graph.nodes) {
    if (node.role == Role::kNextIteration || node.role == Role::kLoopCond) node.role = Role::kForward;
  }
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!graph.nodes[id].regions.empty()) ShareStatefulWork(graph, id);
  }
}

}  // namespace millrace::runtime
