#pragma once

#include <functional>
#include <map>

#include "debug/finding.h"
#include "runtime/engine.h"

namespace millrace::debug {

// Hands over the outputs of some nodes as they are made, and the tensors that were fed in their place. Only
// those nodes run alone; the rest stay fused.
class Watcher final : public runtime::Instrument, runtime::Observer {
 public:
  using Selector = std::function<bool(const std::string& node)>;
  // A ref variable comes as its value. Resources, variants and dead outputs do not come.
  using Receiver = std::function<void(const Site& site, int output, const Tensor& tensor)>;

  Watcher(Selector selects, Receiver receive) : selects_(std::move(selects)), receive_(std::move(receive)) {}

  bool Watches(const ir::Origin& node) const override { return selects_(node.node); }
  void Supervise(runtime::Run& run, const runtime::Execution& call, FunctionRef<void()> proceed) override;

 private:
  void Observe(const runtime::Step& step, const runtime::Execution& execution,
               FunctionRef<void()> proceed) override;

  Selector selects_;
  Receiver receive_;
};

struct NodeOutline {
  std::string op;
  int num_outputs;
};

// What a request feeds or could run, by name. The nodes of functions have the names that inlining gives them.
std::map<std::string, NodeOutline> NodesOf(const Graph& graph, const runtime::Request& request);

}  // namespace millrace::debug
