#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "proto/config_proto.h"

namespace millrace {

namespace ir {
class CallListener;
}
namespace runtime {
class Engine;
class Instrument;
struct Request;
}  // namespace runtime

// Who looks on during one run.
struct Audience {
  // With any of these the run builds programs of its own, on the session's variables, and then drops them.
  std::vector<std::shared_ptr<runtime::Instrument>> instruments;
  ir::CallListener* listener = nullptr;
};

// Runs parts of a graph, and owns the variables and tables that they make. Safe from many threads, and the
// graph may grow meanwhile.
class Session {
 public:
  Session(std::shared_ptr<Graph> graph, SessionConfig config);
  ~Session();

  const std::shared_ptr<Graph>& graph() const { return graph_; }
  const SessionConfig& config() const { return config_; }
  runtime::Engine& engine();

  // `values` go with `feeds`, and `results` with `fetches`. The caller alone owns each result's elements.
  void Run(std::span<const Output> feeds, std::span<const Tensor> values, std::span<const Output> fetches,
           std::span<const Node* const> targets, std::span<Tensor> results, const RunOptions& options = {},
           const Audience& audience = {});

  // Cancels the runs in progress, and refuses later ones.
  void Close();

 private:
  friend class PartialRun;
  struct Prepared;
  struct State;

  void Run(const runtime::Request& request, std::span<const Tensor> values, std::span<Tensor> results,
           const RunOptions& options, const Audience& audience = {});
  std::shared_ptr<const Prepared> Prepare(const runtime::Request& request);
  std::shared_ptr<Prepared> Build(const runtime::Request& request, runtime::Engine& engine) const;

  std::shared_ptr<Graph> graph_;
  SessionConfig config_;
  std::atomic<bool> closed_ = false;
  std::unique_ptr<State> state_;
  std::mutex mutex_;
  // Most recently used first.
  std::list<std::shared_ptr<const Prepared>> prepared_;
};

// One run, taken in parts: each part gives some of the feeds and takes some of the fetches, and no node runs
// twice.
class PartialRun {
 public:
  // Names everything that the parts may feed, fetch or run. The session must outlive it.
  PartialRun(Session& session, std::span<const Output> feeds, std::span<const Output> fetches,
             std::span<const Node* const> targets);

  void Run(std::span<const Output> feeds, std::span<const Tensor> values, std::span<const Output> fetches,
           std::span<const Node* const> targets, std::span<Tensor> results);

 private:
  Session& session_;
  std::mutex mutex_;
  std::vector<Output> pending_feeds_;
  std::vector<Output> pending_fetches_;
  std::vector<const Node*> pending_targets_;
  // What was fed, and what earlier parts computed for later ones.
  std::vector<Output> known_;
  std::vector<Tensor> known_values_;
  std::vector<const Node*> done_;
};

// The ops without a kernel that such a run could reach, on any branch, in order of their names.
std::vector<std::string> UnsupportedOps(const Graph& graph, std::span<const Output> feeds,
                                        std::span<const Output> fetches,
                                        std::span<const Node* const> targets);

}  // namespace millrace
