#include "runtime/session.h"

#include <algorithm>
#include <bit>
#include <set>

#include "runtime/executor.h"

namespace millrace {

struct Session::State {
  State(FunctionLibrary& library, const SessionConfig& config)
      : devices(config), engine(library, resources, node_states, Workers(config.intra_op_threads), devices) {}

  std::unique_ptr<runtime::Engine> EngineWith(FunctionLibrary& library, const Audience& audience) {
    auto made = std::make_unique<runtime::Engine>(library, resources, node_states, engine.workers(), devices);
    for (const auto& instrument : engine.instruments()) made->Add(instrument);
    for (const auto& instrument : audience.instruments) made->Add(instrument);
    return made;
  }

  const runtime::LocalDevices devices;
  ops::ResourceStore resources;
  ops::ResourceStore node_states;
  runtime::Engine engine;
};

struct Session::Prepared {
  bool Serves(const runtime::Request& request) const {
    const auto same = [](const auto& a, const auto& b) {
      return std::equal(a.begin(), a.end(), b.begin(), b.end());
    };
    return same(fetches, request.fetches) && same(feeds, request.feeds) && same(targets, request.targets) &&
           same(done, request.done);
  }

  std::vector<Output> feeds;
  std::vector<Output> fetches;
  std::vector<const Node*> targets;
  std::vector<const Node*> done;
  uint64_t graph_version;
  std::unique_ptr<const runtime::Program> program;
};

namespace {

constexpr size_t kMostPrograms = 128;

Cancellation CancellationOf(const std::atomic<bool>& closed, int64_t timeout_ms) {
  constexpr int64_t kCenturyMs = int64_t{100} * 365 * 24 * 3600 * 1000;
  Cancellation cancellation = {.requested = &closed};
  if (timeout_ms > 0 && timeout_ms < kCenturyMs) {
    cancellation.deadline = Cancellation::Clock::now() + std::chrono::milliseconds(timeout_ms);
  }
  return cancellation;
}

// TensorFlow lets a feed have any shape that the ops can take, so a declared shape only explains a failure.
Error WithFeedHints(const Error& error, std::span<const Output> feeds, std::span<const Tensor> values) {
  std::string message = error.message();
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Node& node = *feeds[i].node;
    if (!node.op().starts_with("Placeholder")) continue;
    const PartialShape& declared = node.attrs().Get("shape").Shape();
    if (AreCompatible(declared, values[i].dims())) continue;
    message +=
        fmt::format("; '{}' was fed shape {}, but takes shape {}", node.name(), values[i].dims(), declared);
  }
  return {error.code(), std::move(message)};
}

// Clients write into the tensors that they get, which must not reach a variable or a constant.
void MakeExclusive(Tensor& result) {
  const bool is_aligned = std::bit_cast<uintptr_t>(result.bytes()) % kBufferAlignment == 0;
  if (!result.is_unique() || !is_aligned || !result.is_on_host()) result = result.Clone();
}

}  // namespace

Session::Session(std::shared_ptr<Graph> graph, SessionConfig config)
    : graph_(std::move(graph)),
      config_(std::move(config)),
      state_(std::make_unique<State>(graph_->library(), config_)) {}

Session::~Session() = default;

runtime::Engine& Session::engine() { return state_->engine; }

void Session::Close() { closed_.store(true, std::memory_order_relaxed); }

void Session::Run(std::span<const Output> feeds, std::span<const Tensor> values,
                  std::span<const Output> fetches, std::span<const Node* const> targets,
                  std::span<Tensor> results, const RunOptions& options, const Audience& audience) {
  Require(!fetches.empty() || !targets.empty(),
          "a run needs at least one tensor to fetch or one target to run");
  Run({feeds, fetches, targets}, values, results, options, audience);
  for (size_t i = 0; i < results.size(); ++i) {
    Require(bool{results[i]}, "the fetch {} has no value: it is on a branch that was not taken", fetches[i]);
    MakeExclusive(results[i]);
  }
}

void Session::Run(const runtime::Request& request, std::span<const Tensor> values, std::span<Tensor> results,
                  const RunOptions& options, const Audience& audience) {
  if (closed_.load(std::memory_order_relaxed)) Fail(Code::kCancelled, "the session has been closed");
  Invariant(values.size() == request.feeds.size() && results.size() == request.fetches.size(),
            "a run has a value for each feed and a result for each fetch");
  const std::unique_ptr<runtime::Engine> own_engine =
      audience.instruments.empty() ? nullptr : state_->EngineWith(graph_->library(), audience);
  const std::shared_ptr<const Prepared> prepared =
      own_engine ? Build(request, *own_engine) : Prepare(request);
  for (size_t i = 0; i < values.size(); ++i) {
    const Output feed = request.feeds[i];
    Require(values[i].dtype() == feed.dtype(), "the tensor {} takes {}, but was fed {}", feed, feed.dtype(),
            values[i].dtype());
  }
  const int64_t timeout_ms = options.timeout_ms > 0 ? options.timeout_ms : config_.operation_timeout_ms;
  const runtime::TensorPointers arguments = runtime::PointersTo(values);
  runtime::Run run(own_engine ? *own_engine : state_->engine,
                   CancellationOf(options.stop != nullptr ? *options.stop : closed_, timeout_ms),
                   std::span(arguments).first(options.feeds_grant_file_access ? arguments.size() : 0));
  run.request = &request;
  run.listener = audience.listener;
  try {
    runtime::Execute(*prepared->program, run, arguments, results);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    throw WithFeedHints(error, request.feeds, values);
  }
}

std::shared_ptr<const Session::Prepared> Session::Prepare(const runtime::Request& request) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(prepared_.begin(), prepared_.end(), [&](const auto& p) { return p->Serves(request); });
  if (found != prepared_.end()) {
    prepared_.splice(prepared_.begin(), prepared_, found);
    if (prepared_.front()->graph_version == graph_->version()) return prepared_.front();
    prepared_.pop_front();
  }
  std::shared_ptr<const Prepared> prepared = Build(request, state_->engine);
  if (prepared_.size() == kMostPrograms) prepared_.pop_back();
  return prepared_.emplace_front(std::move(prepared));
}

std::shared_ptr<Session::Prepared> Session::Build(const runtime::Request& request,
                                                  runtime::Engine& engine) const {
  const std::lock_guard graph_lock(graph_->mutex());
  for (const Output feed : request.feeds) graph_->CheckOutput(feed);
  for (const Output fetch : request.fetches) graph_->CheckOutput(fetch);
  for (const Node* target : request.targets) {
    Require(target != nullptr && &target->graph() == graph_.get(),
            "a target is not a node of the session's graph");
  }
  auto prepared = std::make_shared<Prepared>();
  prepared->feeds.assign(request.feeds.begin(), request.feeds.end());
  prepared->fetches.assign(request.fetches.begin(), request.fetches.end());
  prepared->targets.assign(request.targets.begin(), request.targets.end());
  prepared->done.assign(request.done.begin(), request.done.end());
  prepared->graph_version = graph_->version();
  prepared->program = runtime::BuildProgram(runtime::Flatten(*graph_, request), engine);
  return prepared;
}

std::vector<std::string> UnsupportedOps(const Graph& graph, std::span<const Output> feeds,
                                        std::span<const Output> fetches,
                                        std::span<const Node* const> targets) {
  const std::lock_guard lock(graph.mutex());
  std::set<std::string> ops;
  runtime::ForEachReachable(graph, {feeds, fetches, targets}, [&](const runtime::FlatNode& node) {
    if (node.lacks_kernel()) ops.insert(node.node->op());
  });
  return {ops.begin(), ops.end()};
}

}  // namespace millrace
