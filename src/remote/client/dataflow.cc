#include "remote/client/dataflow.h"

#include <algorithm>
#include <tuple>

#include "ops/registry.h"
#include "ops/text/hashes.h"

namespace millrace::remote {
namespace {

using ops::Role;

// How far a loop may run ahead of a tensor that it has yet to receive. Tasks wait only for each other's
// earlier iterations, so any bound is safe.
constexpr int64_t kMostIterationsAhead = 10;
// A frame is destroyed from inside its child's destructor.
constexpr int kMostLoopDepth = 100;

// A frame's id is part of the name of each tensor that is sent from it, so it must be TensorFlow's.
uint64_t FrameId(LoopPosition parent, std::string_view name) {
  const auto combine = [](uint64_t a, uint64_t b) {
    return a ^ (b + 0x9e3779b97f4a7800 + (a << 10) + (a >> 4));
  };
  return combine(parent.frame, combine(parent.iteration, ops::MurmurHash(name)));
}

// One execution of a loop, or the function itself.
struct Frame {
  uint64_t id = 0;
  std::shared_ptr<Frame> parent;
  int64_t parent_iteration = 0;
  int depth = 0;
  int missing_enters = 0;
  int64_t last_iteration = 0;
  // The whole loop is on a branch that was not taken.
  bool is_dead = false;
  // Each iteration gets these.
  std::vector<std::pair<const Node*, OwnedHandle>> constants;
  // The iteration of each tensor that it has asked for.
  std::multiset<int64_t> receiving;
};

struct Iteration {
  LoopPosition position() const { return {frame->id, number}; }

  std::shared_ptr<Frame> frame;
  int64_t number = 0;
};

// A node in one iteration, while it gathers its inputs.
struct Activation {
  const Node* node = nullptr;
  Iteration at;
  OwnedHandles inputs;
  bool is_dead = false;
  int missing_inputs = 0;
  int missing_controls = 0;
  // For a Merge.
  int first_live_input = -1;
  bool has_fired = false;
};

class Dataflow {
 public:
  Dataflow(const FunctionBody& body, NodeRunner run, Transfers* transfers)
      : body_(body), run_(run), transfers_(transfers), consumers_(body.graph.num_nodes()) {}

  OwnedHandles Run(std::span<Handle* const> arguments, Cancellation cancellation) {
    arguments_ = arguments;
    results_.resize(body_.results.size());
    Connect();
    while (!ready_.empty() || StartIterations() || !receiving_.empty()) {
      cancellation.ThrowIfStopped();
      if (ready_.empty()) {
        Receive(transfers_->WaitForArrival());
        continue;
      }
      Activation next = std::move(ready_.front());
      ready_.pop_front();
      try {
        Fire(next);
      } catch (const Error& error) {
        throw error.Within(fmt::format("node '{}' of '{}'", next.node->name(), body_.name()));
      }
    }
    for (size_t i = 0; i < results_.size(); ++i)
      Require(results_[i] != nullptr, "result {} of '{}' is on a branch that was not taken", i, body_.name());
    return std::move(results_);
  }

 private:
  // Finds the nodes that a result or an effect needs. A result is a consumer without a node.
  void Connect() {
    std::vector<const Node*> unvisited;
    std::vector<bool> is_needed(consumers_.size());
    const auto need = [&](const Node* node) {
      if (!is_needed[node->id()]) unvisited.push_back(node);
      is_needed[node->id()] = true;
    };
    const auto connect = [&](Output source, const Node* node, int input) {
      consumers_[source.node->id()].push_back({const_cast<Node*>(node), input, source.index});
      need(source.node);
    };
    for (int i = 0; i < std::ssize(body_.results); ++i) connect(body_.results[i], nullptr, i);
    for (const Node* node : body_.control_results) need(node);
    for (const Node* node : body_.graph.nodes()) {
      if (node->op_def().is_stateful && node->op() != "ReadVariableOp") need(node);
    }
    const Iteration top = {std::make_shared<Frame>()};
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (int i = 0; i < node->num_inputs(); ++i) connect(node->input(i), node, i);
      for (Node* source : node->control_inputs())
        connect({source, Consumer::kControl}, node, Consumer::kControl);
      if (node->IsEnter()) ++enters_[node->attrs().Get("frame_name").String()];
      if (node->inputs().empty() && node->control_inputs().empty()) ready_.push_front({node, top});
    }
  }

  // `outputs` may be shorter than the node's: those that are missing or null are dead.
  void Emit(const Node& node, const Iteration& at, std::span<const OwnedHandle> outputs, bool is_dead) {
    for (const Consumer& consumer : consumers_[node.id()]) {
      const bool is_control = consumer.output_index == Consumer::kControl;
      OwnedHandle value = !is_control && consumer.output_index < std::ssize(outputs)
                              ? Share(outputs[consumer.output_index].get())
                              : nullptr;
      if (consumer.node == nullptr) {
        results_[consumer.input_index] = std::move(value);
      } else {
        const bool is_live = is_control ? !is_dead : value != nullptr;
        Deliver(consumer, at, std::move(value), is_live);
      }
    }
  }

  void EmitOne(const Node& node, const Iteration& at, const OwnedHandle& value) {
    Emit(node, at, {&value, 1}, value == nullptr);
  }

  static Activation NewActivation(const Node& node, const Iteration& at) {
    // A loop's Merge gets its Enter in the first iteration, and its back edge in the others.
    const bool heads_loop = node.IsMerge() && std::ranges::any_of(node.inputs(), [](Output input) {
                              return input.node->IsNextIteration();
                            });
    return {.node = &node,
            .at = at,
            .inputs = OwnedHandles(node.num_inputs()),
            .missing_inputs = heads_loop ? 1 : node.num_inputs(),
            .missing_controls = static_cast<int>(node.control_inputs().size())};
  }

  void Deliver(const Consumer& consumer, const Iteration& at, OwnedHandle value, bool is_live) {
    const auto [entry, is_new] = gathering_.try_emplace({at.frame->id, at.number, consumer.node->id()});
    Activation& target = entry->second;
    if (is_new) target = NewActivation(*consumer.node, at);
    if (consumer.input_index == Consumer::kControl) {
      --target.missing_controls;
    } else {
      --target.missing_inputs;
      target.inputs[consumer.input_index] = std::move(value);
      if (is_live && target.first_live_input < 0) target.first_live_input = consumer.input_index;
    }
    target.is_dead |= !is_live;
    const bool is_complete = target.missing_inputs == 0 && target.missing_controls == 0;
    if (consumer.node->IsMerge()) {
      OfferMerge(target, is_complete);
    } else if (is_complete) {
      ready_.push_back(std::move(target));
    }
    if (is_complete) gathering_.erase(entry);
  }

  // A Merge goes on with its first live input. It is queued with its outputs for inputs.
  void OfferMerge(Activation& merge, bool is_complete) {
    const bool is_live = merge.first_live_input >= 0;
    if (merge.has_fired || merge.missing_controls > 0 || !(is_live || is_complete)) return;
    merge.has_fired = true;
    Activation& fired =
        ready_.emplace_back(Activation{.node = merge.node, .at = merge.at, .is_dead = !is_live});
    if (!is_live) return;
    fired.inputs.push_back(std::move(merge.inputs[merge.first_live_input]));
    fired.inputs.emplace_back(
        new Handle(Tensor::Scalar<int32_t>(merge.first_live_input), runtime::NamedCpu()));
  }

  void Fire(Activation& active) {
    const Node& node = *active.node;
    if (node.op() == "ControlTrigger") active.is_dead = false;
    if (active.is_dead) std::ranges::for_each(active.inputs, [](OwnedHandle& input) { input = nullptr; });
    if (IsSend(node.op()) || IsReceive(node.op())) return Transfer(active);
    if (node.IsEnter()) return Enter(active);
    if (node.IsExit()) return Exit(active);
    if (node.IsNextIteration()) {
      if (!active.is_dead) next_iterations_.push_back(std::move(active));
      return;
    }
    Emit(node, active.at, active.is_dead ? OwnedHandles() : Compute(node, active.inputs), active.is_dead);
  }

  OwnedHandles Compute(const Node& node, OwnedHandles& inputs) {
    Require(std::find(inputs.begin(), inputs.end(), nullptr) == inputs.end(),
            "one of its inputs came twice in an iteration");
    OwnedHandles outputs;
    const ops::Kernel* kernel = ops::FindKernel(node.op(), node.attrs());
    const Role role = kernel != nullptr ? kernel->role : Role::kCompute;
    if (role == Role::kForward || role == Role::kMerge || role == Role::kLoopCond) return std::move(inputs);
    if (node.op() == "_Arg") {
      const int64_t index = node.attrs().Get("index").Int();
      Require(index >= 0 && index < std::ssize(arguments_), "there is no argument {}", index);
      outputs.push_back(Share(arguments_[index]));
    } else if (node.op() == "Const") {
      const Tensor& value = node.attrs().Get("value").AsTensor();
      outputs.emplace_back(new Handle(value, runtime::NamedCpu(), /*is_borrowed=*/true));
    } else if (role == Role::kSwitch || node.op() == "_SwitchN") {
      const Tensor choice = inputs[1]->Wait().OnHost();
      Require(choice.size() == 1, "the branch must be chosen by a scalar, got shape {}", choice.dims());
      outputs.resize(std::min<size_t>(choice.IntAt(0), node.num_outputs() - 1));
      outputs.push_back(std::move(inputs[0]));
    } else {
      outputs = run_(node, inputs);
    }
    return outputs;
  }

  // These run even where they are dead, since the other end has to learn that.
  void Transfer(Activation& active) {
    Require(transfers_ != nullptr, "{} belongs only in a part of a partitioned function", active.node->op());
    const AttrMap& attrs = active.node->attrs();
    if (IsSend(active.node->op())) {
      transfers_->Send(attrs, active.at.position(), active.inputs[0].get());
      return Emit(*active.node, active.at, {}, active.is_dead);
    }
    transfers_->StartReceiving(attrs, active.at.position(), ++last_ticket_);
    active.at.frame->receiving.insert(active.at.number);
    receiving_.emplace(last_ticket_, std::move(active));
  }

  void Receive(const Transfers::Arrival& arrival) {
    const Activation active = std::move(receiving_.extract(arrival.ticket).mapped());
    std::multiset<int64_t>& receiving = active.at.frame->receiving;
    receiving.erase(receiving.find(active.at.number));
    EmitOne(*active.node, active.at, arrival.value);
  }

  void Enter(Activation& active) {
    const std::string& name = active.node->attrs().Get("frame_name").String();
    const uint64_t id = FrameId(active.at.position(), name);
    const int depth = active.at.frame->depth + 1;
    Require(depth <= kMostLoopDepth, "loops nest over {} deep", kMostLoopDepth);
    std::shared_ptr<Frame>& listed = entering_[id];
    if (!listed)
      listed = std::make_shared<Frame>(Frame{id, active.at.frame, active.at.number, depth, enters_.at(name)});
    const std::shared_ptr<Frame> frame = listed;
    if (--frame->missing_enters == 0) entering_.erase(id);

    if (!active.node->attrs().Get("is_constant").Bool()) {
      frame->is_dead |= active.is_dead;
      return EmitOne(*active.node, {frame, 0}, active.inputs[0]);
    }
    for (int64_t i = 0; i <= frame->last_iteration; ++i) EmitOne(*active.node, {frame, i}, active.inputs[0]);
    frame->constants.emplace_back(active.node, std::move(active.inputs[0]));
  }

  // It is dead in every iteration but the last, which means nothing outside unless the loop itself is.
  void Exit(const Activation& active) {
    const Frame& frame = *active.at.frame;
    Require(frame.parent != nullptr, "an Exit must be inside a loop");
    if (!active.is_dead || frame.is_dead)
      EmitOne(*active.node, {frame.parent, frame.parent_iteration}, active.inputs[0]);
  }

  // Only when nothing else can run, so that few iterations are alive at once. Returns whether any node is
  // ready.
  bool StartIterations() {
    for (Activation& active : std::exchange(next_iterations_, {})) {
      Frame& frame = *active.at.frame;
      const Iteration next = {active.at.frame, active.at.number + 1};
      if (!frame.receiving.empty() && next.number > *frame.receiving.begin() + kMostIterationsAhead) {
        next_iterations_.push_back(std::move(active));
        continue;
      }
      if (next.number > frame.last_iteration) {
        frame.last_iteration = next.number;
        for (const auto& constant : frame.constants) EmitOne(*constant.first, next, constant.second);
      }
      EmitOne(*active.node, next, active.inputs[0]);
    }
    return !ready_.empty();
  }

  const FunctionBody& body_;
  NodeRunner run_;
  Transfers* transfers_;
  std::span<Handle* const> arguments_;
  OwnedHandles results_;
  // By node id.
  std::vector<std::vector<Consumer>> consumers_;
  // How many Enter nodes each loop has, and the frames that have not seen them all.
  StringMap<int> enters_;
  std::map<uint64_t, std::shared_ptr<Frame>> entering_;

  // By frame, iteration and node.
  std::map<std::tuple<uint64_t, int64_t, int>, Activation> gathering_;
  std::deque<Activation> ready_;
  std::vector<Activation> next_iterations_;
  std::map<size_t, Activation> receiving_;
  size_t last_ticket_ = 0;
};

}  // namespace

OwnedHandles RunDataflow(const FunctionBody& body, std::span<Handle* const> arguments, NodeRunner run,
                         Transfers* transfers, Cancellation cancellation) {
  Require(arguments.size() == body.arguments.size(), "'{}' takes {} inputs, got {}", body.name(),
          body.arguments.size(), arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const DType wanted = body.arguments[i]->output(0).dtype();
    Require(arguments[i]->dtype() == wanted, "input {} of '{}' must be {}, got {}", i, body.name(), wanted,
            arguments[i]->dtype());
  }
  return Dataflow(body, run, transfers).Run(arguments, cancellation);
}

}  // namespace millrace::remote
