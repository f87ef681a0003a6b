#include "remote/membership.h"

#include <thread>

#include "remote/client/dispatcher.h"
#include "remote/worker/server.h"

namespace millrace::remote {
namespace {

using std::chrono::milliseconds;

// Unless the caller says how long to wait for workers that are still starting.
constexpr int kTimeoutsToJoin = 3;
constexpr milliseconds kRetryPause(50);
// So that two may be lost or late.
constexpr int kKeepAlivesPerLease = 3;
// A worker that misses the farewell drops the context when its lease ends.
constexpr milliseconds kMostFarewell(1000);
// A year, which keeps deadlines far from overflow.
constexpr double kMostWaitMs = 365 * 86'400'000.0;

Clock::time_point DeadlineIn(double ms) {
  return Clock::now() + milliseconds(static_cast<int64_t>(std::min(ms, kMostWaitMs)));
}

std::vector<eager::DeviceAttributes> AskForDevices(Channel& channel, Clock::time_point deadline) {
  std::vector<eager::DeviceAttributes> devices =
      DevicesOf(channel.Ask(method::kGetStatus, {}, deadline).bytes(), kOnlyField);
  Require(!devices.empty() && devices[0].name.starts_with(channel.peer() + "/"),
          "{} should be {}, but has {}", ToString(channel.address()), channel.peer(),
          devices.empty() ? "no device" : devices[0].name);
  return devices;
}

std::vector<eager::DeviceAttributes> WaitForDevices(Channel& channel, Clock::time_point deadline) {
  for (;; std::this_thread::sleep_for(kRetryPause)) {
    try {
      return AskForDevices(channel, deadline);
    } catch (const Error& error) {
      // One pause is left for the attempt, so that it ends with its own reason and not with the deadline.
      if (!IsLossOfContact(error) || Clock::now() + 2 * kRetryPause >= deadline)
        throw error.Within("cannot join the cluster");
    }
  }
}

// Nothing if the worker has lost the context.
std::optional<uint64_t> ViewIdOf(Task& task) {
  try {
    return Fixed64Of(task.channel().Ask(method::kKeepAlive, RequestTo(task.context_id())).bytes(),
                     kOnlyField);
  } catch (const Error& error) {
    if (IsLossOfContact(error)) throw;
    return std::nullopt;
  }
}

void SayFarewell(Task& task, Backlog& farewells) try {
  WireWriter request;
  request.Fixed64(kContextIdField, task.context_id());
  request.Fixed64(close_field::kViewId, std::numeric_limits<uint64_t>::max());
  const std::shared_ptr<Call> call = task.channel().Open(method::kCloseContext, Clock::now() + kMostFarewell);
  farewells.Begin(0);
  call->Exchange(Outgoing(request), /*is_last=*/true, [&](Reply) { farewells.End(1, 0, nullptr); });
} catch (const Error&) {
  // Its name no longer resolves.
}

// Closes those of `tasks` that are not in `kept`.
void Leave(const Tasks& tasks, const Tasks& kept, const Error& reason) {
  Backlog farewells;
  for (const auto& [name, task] : tasks) {
    const auto successor = kept.find(name);
    if (successor != kept.end() && successor->second == task) continue;
    task->Close(reason);
    // A restarted worker has the context anew, under the same id.
    if (successor != kept.end() && successor->second->context_id() == task->context_id() &&
        successor->second->channel().address() == task->channel().address()) {
      continue;
    }
    SayFarewell(*task, farewells);
  }
}

class Membership final : public eager::Cluster {
 public:
  explicit Membership(eager::Context& context) : context_(context), dispatcher_(context) {}

  ~Membership() override {
    const std::shared_ptr<const View> view = dispatcher_.view();
    if (!view || IsForked()) return;
    try {
      Leave(view->tasks(), {}, {Code::kFailedPrecondition, "the tensor's context has been deleted"});
    } catch (...) {
      // The workers drop the context when its lease ends.
    }
  }

  // The context lets one thread at a time in here.
  void Join(const ServerDef& def, const eager::JoinOptions& options) override {
    const Settings settings = Settings::FromEnvironment();
    const std::shared_ptr<const View> old = dispatcher_.view();
    const std::string own_task = TaskName(def.job, def.task);
    Require(!options.is_update || own_task == old->own_task(), "an update cannot make {} into {}",
            old ? old->own_task() : "", own_task);
    Serve(def, settings);

    ContextRequest request = {.def = def,
                              .devices = eager::AttributesOf(context_.devices(), def.job, def.task),
                              .context_id = options.is_update ? context_id_ : RandomId(),
                              .keep_alive_seconds = options.keep_alive_seconds,
                              .clears_other_contexts = options.clears_other_contexts};
    for (eager::DeviceAttributes& device : request.devices) device.incarnation = server_->incarnation();
    const Tasks before = old ? old->tasks() : Tasks();
    const Error dropped(Code::kUnavailable,
                        "the task that held the tensor has restarted, or left the cluster");
    Tasks tasks;
    try {
      if (!options.is_local_only)
        Enlist(request, options, settings, options.is_update ? before : Tasks(), tasks);
      dispatcher_.SetView(
          std::make_shared<View>(context_.devices(), def.job, def.task, request.devices, tasks));
    } catch (...) {
      Leave(tasks, before, dropped);
      throw;
    }
    context_id_ = request.context_id;
    Leave(before, tasks, dropped);
    const std::lock_guard lock(mutex_);
    jobs_ = def.jobs;
  }

  std::vector<eager::DeviceAttributes> Devices() const override { return dispatcher_.view()->devices(); }

  void RequireAlive(std::string_view task, milliseconds timeout) override {
    const DeviceSpec spec = ParseDeviceName(task);
    const int index = std::max(spec.task, 0);
    const std::string name = TaskName(spec.job, index);
    if (name == dispatcher_.view()->own_task()) return;
    const Settings settings = Settings::FromEnvironment();
    const milliseconds wait = timeout.count() > 0 ? timeout : settings.timeout;
    // A new connection, since an old one may not have learnt of a restart yet.
    AskForDevices(*Channel::Create(name, AddressOf(spec.job, index), settings), DeadlineIn(wait.count()));
  }

  int Execute(const Operation& operation, std::span<Handle*> outputs) override {
    OwnedHandles made = dispatcher_.Execute(operation, outputs.size());
    for (size_t i = 0; i < made.size(); ++i) outputs[i] = made[i].release();
    return static_cast<int>(made.size());
  }

  Handle* CopyToDevice(Handle* handle, std::string_view device) override {
    return dispatcher_.Copy(*handle, device).release();
  }

  void ForgetFunction(std::string_view name) override { dispatcher_.ForgetFunction(name); }

 private:
  struct Worker {
    std::string job;
    int index;
    std::shared_ptr<Channel> channel;
    // If it was in the cluster already, at the same address.
    std::shared_ptr<Task> known;
  };

  Address AddressOf(const std::string& job, int task) {
    const std::lock_guard lock(mutex_);
    Require(jobs_.contains(job) && jobs_[job].contains(task), "the cluster has no {}", TaskName(job, task));
    return Address::Parse(jobs_[job][task]);
  }

  // Other clients of the cluster expect every task to answer.
  void Serve(const ServerDef& def, const Settings& settings) {
    const std::string role = TaskName(def.job, def.task) + ToString(OwnAddress(def));
    if (server_ && role == server_role_) return;
    server_ = nullptr;
    server_ = std::make_unique<Server>(def, settings);
    server_->Start();
    server_role_ = role;
  }

  static std::vector<Worker> WorkersOf(const ServerDef& def, const Settings& settings, const Tasks& known) {
    std::vector<Worker> workers;
    for (const auto& [job, addresses] : def.jobs) {
      for (const auto& [index, text] : addresses) {
        if (job == def.job && index == def.task) continue;
        const std::string name = TaskName(job, index);
        const Address address = Address::Parse(text);
        const auto found = known.find(name);
        const bool has_stayed = found != known.end() && found->second->channel().address() == address;
        workers.push_back(
            {job, index, Channel::Create(name, address, settings), has_stayed ? found->second : nullptr});
      }
    }
    return workers;
  }

  // Adds every other task's devices to the request, and then gives each of them the context.
  static void Enlist(ContextRequest& request, const eager::JoinOptions& options, const Settings& settings,
                     const Tasks& known, Tasks& tasks) {
    const std::vector<Worker> workers = WorkersOf(request.def, settings, known);
    const milliseconds patience =
        options.timeout.count() > 0 ? options.timeout : kTimeoutsToJoin * settings.timeout;
    const Clock::time_point deadline = DeadlineIn(patience.count() * (1.0 + std::max(options.retries, 0)));
    for (const Worker& worker : workers) {
      for (eager::DeviceAttributes& device : WaitForDevices(*worker.channel, deadline))
        request.devices.push_back(std::move(device));
    }
    const milliseconds lease = std::chrono::seconds(std::max(options.keep_alive_seconds, 0));
    for (const Worker& worker : workers) {
      request.def.job = worker.job;
      request.def.task = worker.index;
      const std::optional<uint64_t> view_id = worker.known ? ViewIdOf(*worker.known) : std::nullopt;
      const bool is_update = view_id.has_value();
      request.view_id = is_update ? *view_id + 1 : 0;
      worker.channel->Ask(is_update ? method::kUpdateContext : method::kCreateContext,
                          Encode(request, is_update));
      tasks[worker.channel->peer()] = is_update
                                          ? worker.known
                                          : Task::Create(worker.channel, request.context_id,
                                                         {.keep_alive_period = lease / kKeepAlivesPerLease});
    }
  }

  eager::Context& context_;
  Dispatcher dispatcher_;
  uint64_t context_id_ = 0;
  std::unique_ptr<Server> server_;
  std::string server_role_;
  std::mutex mutex_;
  decltype(ServerDef::jobs) jobs_;
};

}  // namespace

std::unique_ptr<eager::Cluster> NewMembership(eager::Context& context) {
  return std::make_unique<Membership>(context);
}

}  // namespace millrace::remote
