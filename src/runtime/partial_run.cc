#include <algorithm>
#include <unordered_set>

#include "runtime/flat_graph.h"
#include "runtime/session.h"

namespace millrace {
namespace {

using OutputSet = std::unordered_set<Output, OutputHash>;
using NodeSet = std::unordered_set<const Node*>;

struct Closure {
  // The nodes that have to run.
  NodeSet nodes;
  // The tensors that they read or that are fetched, given ones included.
  OutputSet tensors;
};

Closure ClosureOf(std::span<const Output> fetches, std::span<const Node* const> targets,
                  const OutputSet& given, const NodeSet& done) {
  Closure closure;
  std::vector<const Node*> pending;
  const auto need_node = [&](const Node* node) {
    if (closure.nodes.insert(node).second) pending.push_back(node);
  };
  const auto need_tensor = [&](Output output) {
    closure.tensors.insert(output);
    if (!given.contains(output)) need_node(output.node);
  };
  const auto need_effect = [&](const Node* node) {
    if (!done.contains(node)) need_node(node);
  };
  for (const Output fetch : fetches) need_tensor(fetch);
  for (const Node* target : targets) need_effect(target);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Output input : node->inputs()) need_tensor(input);
    for (const Node* control : node->control_inputs()) need_effect(control);
  }
  return closure;
}

// `pending` less `taken`, each of which must be in it.
template <typename T, typename Namer>
std::vector<T> Without(std::vector<T> pending, std::span<const T> taken, const Namer& name) {
  for (const T& item : taken) {
    const auto found = std::find(pending.begin(), pending.end(), item);
    Require(found != pending.end(), "{} was not set up for this partial run, or was used already",
            name(item));
    pending.erase(found);
  }
  return pending;
}

}  // namespace

PartialRun::PartialRun(Session& session, std::span<const Output> feeds, std::span<const Output> fetches,
                       std::span<const Node* const> targets)
    : session_(session),
      pending_feeds_(feeds.begin(), feeds.end()),
      pending_fetches_(fetches.begin(), fetches.end()),
      pending_targets_(targets.begin(), targets.end()) {
  Require(!fetches.empty() || !targets.empty(),
          "a run needs at least one tensor to fetch or one target to run");
  session.Prepare({feeds, fetches, targets});
}

void PartialRun::Run(std::span<const Output> feeds, std::span<const Tensor> values,
                     std::span<const Output> fetches, std::span<const Node* const> targets,
                     std::span<Tensor> results) {
  const std::lock_guard lock(mutex_);
  std::unique_lock graph_lock(session_.graph()->mutex());
  const auto tensor_name = [&](Output output) {
    session_.graph()->CheckOutput(output);
    return ToString(output);
  };
  std::vector<Output> later_feeds = Without(pending_feeds_, feeds, tensor_name);
  std::vector<Output> later_fetches = Without(pending_fetches_, fetches, tensor_name);
  std::vector<const Node*> later_targets =
      Without(pending_targets_, targets, [](const Node*) { return "a target"; });

  std::vector<Output> known = known_;
  std::vector<Tensor> known_values = known_values_;
  known.insert(known.end(), feeds.begin(), feeds.end());
  // The client may reuse a fed tensor before the later parts need it.
  for (const Tensor& value : values) known_values.push_back(value.Clone());
  OutputSet given(known.begin(), known.end());
  given.insert(later_feeds.begin(), later_feeds.end());
  const NodeSet done(done_.begin(), done_.end());
  const Closure now = ClosureOf(fetches, targets, given, done);
  for (const Output feed : later_feeds) {
    Require(!now.tensors.contains(feed), "this part of the run needs {}, which has not been fed yet", feed);
  }

  // Whatever crosses from the nodes that run now to those that run later is fetched too, to be fed to them.
  OutputSet ready = given;
  for (const Node* node : now.nodes) {
    for (int i = 0; i < node->num_outputs(); ++i) {
      if (!node->output(i).is_ref()) ready.insert(node->output(i));
    }
  }
  NodeSet done_after = done;
  done_after.insert(now.nodes.begin(), now.nodes.end());
  std::vector<Output> all_fetches(fetches.begin(), fetches.end());
  for (const Output output : ClosureOf(later_fetches, later_targets, ready, done_after).tensors) {
    if (ready.contains(output) && !given.contains(output)) all_fetches.push_back(output);
  }
  graph_lock.unlock();

  // A string that an earlier part computed is fed too, but is no path that the caller chose.
  const auto is_computed_text = [&](Output output) {
    return output.dtype() == DType::kString && done.contains(output.node);
  };
  const RunOptions options = {.feeds_grant_file_access = std::ranges::none_of(known, is_computed_text)};
  std::vector<Tensor> all_results(all_fetches.size());
  session_.Run({known, all_fetches, targets, done_}, known_values, all_results, options);
  for (size_t i = 0; i < all_fetches.size(); ++i) {
    Require(bool{all_results[i]}, "{} is on a branch that was not taken", all_fetches[i]);
    if (i < results.size()) {
      results[i] = all_results[i].Clone();
    } else {
      known.push_back(all_fetches[i]);
      known_values.push_back(all_results[i]);
    }
  }
  pending_feeds_ = std::move(later_feeds);
  pending_fetches_ = std::move(later_fetches);
  pending_targets_ = std::move(later_targets);
  known_ = std::move(known);
  known_values_ = std::move(known_values);
  done_.assign(done_after.begin(), done_after.end());
}

}  // namespace millrace
