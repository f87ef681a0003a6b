#include "eager/queued_op.h"

#include <algorithm>

namespace millrace::eager {
namespace {

// Below this an intermediate stays in the L1 cache anyway.
constexpr size_t kLeastFusedBytes = size_t{32} << 10;
constexpr size_t kMostFusedOps = 64;
constexpr size_t kMostGraphs = 256;

// How a run of ops is connected. Values are numbered in the order that they appear.
struct Wiring {
  explicit Wiring(std::span<const QueuedOp> run) {
    for (const QueuedOp& queued : run) {
      key.push_back(queued.op->id());
      for (Handle* input : queued.inputs) {
        if (NumberOf(input) == values.size()) inputs.push_back(values.emplace_back(input));
        key.push_back(NumberOf(input));
      }
      values.insert(values.end(), queued.outputs.begin(), queued.outputs.end());
    }
    for (const QueuedOp& queued : run) {
      for (Handle* output : queued.outputs) {
        // Nobody can regain a handle that only this run still holds.
        int64_t own_references = 1;
        for (const QueuedOp& user : run)
          own_references += std::count(user.inputs.begin(), user.inputs.end(), output);
        if (output->references() == own_references) continue;
        outputs.push_back(output);
        key.push_back(~NumberOf(output));
      }
    }
  }

  size_t NumberOf(const Handle* handle) const {
    return std::find(values.begin(), values.end(), handle) - values.begin();
  }

  std::vector<Handle*> values;
  std::vector<Handle*> inputs;
  std::vector<Handle*> outputs;
  std::vector<uint64_t> key;
};

std::unique_ptr<EagerGraph> GraphOf(std::span<const QueuedOp> run, const Wiring& wiring) {
  auto graph = std::make_unique<EagerGraph>(run[0].op->workspace(), run[0].op->device());
  std::vector<Output> tensors(wiring.values.size());
  for (const Handle* input : wiring.inputs) tensors[wiring.NumberOf(input)] = graph->AddInput(input->dtype());
  for (const QueuedOp& queued : run) {
    std::vector<Output> inputs;
    for (const Handle* input : queued.inputs) inputs.push_back(tensors[wiring.NumberOf(input)]);
    const Node* node = graph->AddOp(queued.op->node().op(), queued.op->node().attrs(), std::move(inputs));
    for (int i = 0; i < node->num_outputs(); ++i)
      tensors[wiring.NumberOf(queued.outputs[i])] = node->output(i);
  }
  std::vector<Output> outputs;
  for (const Handle* output : wiring.outputs) outputs.push_back(tensors[wiring.NumberOf(output)]);
  graph->Prepare(outputs);
  return graph;
}

}  // namespace

void QueuedOp::Run() const {
  op->Run(inputs, [&](size_t i, Tensor& tensor, bool is_borrowed) {
    outputs[i]->Fulfil(std::move(tensor), is_borrowed);
  });
}

size_t OpFuser::TryRun(std::span<const QueuedOp> queue) {
  const auto is_large = [](const Handle* x) {
    return x->is_ready() && x->Wait().byte_size() >= kLeastFusedBytes;
  };
  if (std::none_of(queue[0].inputs.begin(), queue[0].inputs.end(), is_large)) return 0;
  try {
    size_t count = 0;
    while (count < std::min(queue.size(), kMostFusedOps) && queue[count].op->is_elementwise() &&
           queue[count].op->workspace() == queue[0].op->workspace() &&
           &queue[count].op->device() == &queue[0].op->device()) {
      ++count;
    }
    if (count < 2) return 0;
    const Wiring wiring(queue.first(count));
    // An input that another executor is still making may itself be waiting for one of these ops.
    if (!std::all_of(wiring.inputs.begin(), wiring.inputs.end(), std::mem_fn(&Handle::is_ready))) return 0;
    if (graphs_.size() == kMostGraphs) graphs_.clear();
    const std::string key(reinterpret_cast<const char*>(wiring.key.data()),
                          wiring.key.size() * sizeof(uint64_t));
    std::unique_ptr<EagerGraph>& graph = graphs_[key];
    if (!graph) graph = GraphOf(queue.first(count), wiring);
    graph->Run(wiring.inputs, [&](size_t i, Tensor& tensor, bool is_borrowed) {
      wiring.outputs[i]->Fulfil(std::move(tensor), is_borrowed);
    });
    return count;
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace millrace::eager
