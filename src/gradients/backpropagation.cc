#include "gradients/backpropagation.h"

#include "gradients/dependencies.h"
#include "gradients/frames.h"
#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

class Backpropagation {
 public:
  Backpropagation(Scope& scope, std::span<const Output> xs) : scope_(scope), varying_(scope.graph(), xs) {}

  void Run(std::span<const Output> ys, const Terms& seeds) {
    for (size_t i = 0; i < ys.size(); ++i) {
      if (!seeds[i]) continue;
      arrived_[ys[i]].push_back(seeds[i]);
      Order(ys[i]);
    }
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      scope_.set_subject(*node);
      try {
        PassThrough(**node);
      } catch (const Error& error) {
        throw error.Within(fmt::format("the gradient of node '{}'", (*node)->name()));
      }
    }
    scope_.set_subject(nullptr);
  }

  // The sum of all that has arrived there.
  Term Total(Output output) {
    Terms& parts = arrived_[output];
    if (parts.size() > 1) parts = {Op("AddN", parts, {})};
    return parts.empty() ? Term() : parts[0];
  }

 private:
  // An Exit passes its gradient to a While node that computes what its frame does, which leaves no cycle.
  std::span<const Output> SourcesOf(const Node& node) {
    if (!node.IsExit()) return node.inputs();
    if (!twins_.contains(&node)) {
      scope_.set_subject(&node);
      const Node& loop = AddTwinOfFrame(scope_, node, twins_);
      Require(
          std::any_of(loop.inputs().begin(), loop.inputs().end(), [&](Output x) { return varying_.Has(x); }),
          "a tensor inside the loop of '{}' has no gradient outside it", node.name());
      varying_.Add(loop);
    }
    return {&twins_.at(&node), 1};
  }

  // Appends the varying nodes behind `y`, each after its inputs.
  void Order(Output y) {
    std::vector<std::pair<Node*, size_t>> path;
    const auto enter = [&](Output output) {
      if (varying_.Has(*output.node) && seen_.insert(output.node).second) path.emplace_back(output.node, 0);
    };
    for (enter(y); !path.empty();) {
      const std::span<const Output> sources = SourcesOf(*path.back().first);
      if (const size_t next = path.back().second++; next < sources.size()) {
        if (varying_.Has(sources[next])) enter(sources[next]);
      } else {
        order_.push_back(path.back().first);
        path.pop_back();
      }
    }
  }

  void PassThrough(Node& node) {
    Terms arrived;
    for (int i = 0; i < node.num_outputs(); ++i) arrived.push_back(Total(node.output(i)));
    if (std::none_of(arrived.begin(), arrived.end(), [](Term dy) { return bool{dy}; })) return;
    // Integers have gradients only on a path that is integers all the way from a y.
    const bool is_integral =
        std::any_of(arrived.begin(), arrived.end(), [](Term dy) { return dy && IsInteger(dy.dtype()); });
    const std::span<const Output> sources = SourcesOf(node);
    std::vector<bool> wanted;
    for (const Output x : sources)
      wanted.push_back(varying_.Has(x) && (is_integral || !IsInteger(x.dtype())));
    if (std::find(wanted.begin(), wanted.end(), true) == wanted.end()) return;
    const Terms gradients = node.IsExit() ? arrived : InputGradients({scope_, node, arrived, wanted});
    for (size_t i = 0; i < sources.size(); ++i) {
      if (gradients[i]) arrived_[sources[i]].push_back(gradients[i]);
    }
  }

  Scope& scope_;
  Dependents varying_;
  Twins twins_;
  std::unordered_set<const Node*> seen_;
  std::vector<Node*> order_;
  std::unordered_map<Output, Terms, OutputHash> arrived_;
};

}  // namespace

Terms Backpropagate(Scope& scope, std::span<const Output> ys, const Terms& seeds,
                    std::span<const Output> xs) {
  Backpropagation backpropagation(scope, xs);
  backpropagation.Run(ys, seeds);
  Terms gradients;
  for (const Output x : xs) gradients.push_back(backpropagation.Total(x));
  return gradients;
}

}  // namespace millrace::gradients
