#include "remote/worker/server.h"

#include <malloc.h>

#include "remote/worker/session.h"

namespace millrace::remote {

// Answers requests, and keeps a session for each client that it still hears from.
class Server::Service final : public Periodic {
 public:
  Service(const ServerDef& def, const Settings& settings) {
    commons.settings = settings;
    commons.job = def.job;
    commons.task = def.task;
    commons.config = ParseSessionConfig(def.config);
    // The client has done the placing.
    commons.config.allow_soft_placement = true;
    commons.incarnation = RandomId();
    commons.devices = eager::AttributesOf(runtime::LocalDevices(commons.config), def.job, def.task);
    for (eager::DeviceAttributes& device : commons.devices) device.incarnation = commons.incarnation;
  }

  void Serve(const std::shared_ptr<ServedCall>& call, const Incoming& request) {
    if (call->method() == method::kRecvTensor) return ServeTensor(commons, call, request.bytes());
    call->Answer(ReplyTo(*call, request), /*is_last=*/call->method() != method::kStreamingEnqueue);
  }

  void Tick(Clock::time_point now) override {
    commons.rendezvous.DropTakersThatGaveUp();
    CloseIf([&](uint64_t, const Session& session) { return session.HasExpired(now); });
  }

  void CloseIf(FunctionRef<bool(uint64_t, const Session&)> should_close) {
    std::vector<std::shared_ptr<Session>> closed;
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(sessions_, [&](const auto& entry) {
        return should_close(entry.first, *entry.second) && closed.emplace_back(entry.second);
      });
    }
    if (closed.empty()) return;
    for (const std::shared_ptr<Session>& session : closed) session->Close();
    closed.clear();
    const std::unique_lock lock(commons.variables_mutex, std::try_to_lock);
    if (lock) std::erase_if(commons.variables, [](const auto& entry) { return entry.second.expired(); });
    // Or the memory would stay with this process.
    malloc_trim(0);
  }

  void RefuseNewClients() {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }

  Commons commons;

 private:
  Outgoing ReplyTo(const ServedCall& call, const Incoming& request) {
    const std::string& name = call.method();
    const auto context_id = [&] { return Fixed64Of(request.bytes(), kContextIdField); };
    if (name == method::kStreamingEnqueue || name == method::kEnqueue)
      return Find(context_id())->Enqueue(request, call);
    if (name == method::kRunComponentFunction) return Find(context_id())->RunComponent(request, call);

    WireWriter reply;
    if (name == method::kKeepAlive) {
      reply.Fixed64(kOnlyField, Find(context_id())->view_id());
    } else if (name == method::kWaitQueueDone) {
      // Nothing is left running once its request is answered.
      Find(context_id());
    } else if (name == method::kGetStatus) {
      WriteDevices(reply, kOnlyField, commons.devices);
    } else if (name == method::kCreateContext) {
      Create(ParseContextRequest(request.bytes(), /*is_update=*/false));
      WriteDevices(reply, created_field::kDevices, commons.devices);
    } else if (name == method::kUpdateContext) {
      const ContextRequest update = ParseContextRequest(request.bytes(), /*is_update=*/true);
      Find(update.context_id)->Update(update);
      WriteDevices(reply, kOnlyField, commons.devices);
    } else if (name == method::kCloseContext) {
      Close(context_id(), Fixed64Of(request.bytes(), close_field::kViewId));
    } else {
      Fail(Code::kUnimplemented, "Millrace serves eager contexts, and has no method {}", name);
    }
    return Outgoing(reply);
  }

  std::shared_ptr<Session> Find(uint64_t context_id) {
    const std::lock_guard lock(mutex_);
    const auto found = sessions_.find(context_id);
    if (found == sessions_.end()) {
      Fail(Code::kAborted,
           "Unable to find a context_id {}: this worker has restarted, or has not heard from the client for "
           "too long. Update the ServerDef to rejoin",
           context_id);
    }
    found->second->NoteContact();
    return found->second;
  }

  void Create(const ContextRequest& request) {
    MayBlock();
    auto session = std::make_shared<Session>(commons, request);
    CloseIf([&](uint64_t id, const Session&) {
      return id == request.context_id || request.clears_other_contexts;
    });
    const std::lock_guard lock(mutex_);
    if (is_stopping_) Fail(Code::kUnavailable, "the server is stopping");
    sessions_[request.context_id].swap(session);
  }

  // A request from before the last update is about a context that has since been replaced.
  void Close(uint64_t context_id, uint64_t view_id) {
    MayBlock();
    CloseIf([&](uint64_t id, const Session& session) {
      return id == context_id && view_id >= session.view_id();
    });
  }

  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Session>> sessions_;
  bool is_stopping_ = false;
};

Address OwnAddress(const ServerDef& def) {
  if (!def.protocol.empty() && def.protocol != "grpc")
    Fail(Code::kNotFound, "there is no server for the protocol '{}', only for 'grpc'", def.protocol);
  const auto job = def.jobs.find(def.job);
  Require(job != def.jobs.end(), "the cluster has no job '{}'", def.job);
  const auto task = job->second.find(def.task);
  Require(task != job->second.end(), "the job '{}' has no task {}", def.job, def.task);
  const Address listed = Address::Parse(task->second);
  return def.port == 0 ? listed : Address::Parse(ToString(Address{listed.host, def.port}));
}

Server::Server(const ServerDef& def, const Settings& settings)
    : service_(std::make_shared<Service>(def, settings)),
      listener_(
          OwnAddress(def), settings,
          [weak = std::weak_ptr(service_)](const std::shared_ptr<ServedCall>& call, const Incoming& request) {
            const std::shared_ptr<Service> service = weak.lock();
            if (!service) Fail(Code::kUnavailable, "the server has stopped");
            service->Serve(call, request);
          }),
      target_("grpc://" + ToString(listener_.address())) {}

Server::~Server() {
  try {
    Stop();
  } catch (...) {
    // In a forked child, or without memory, the sockets stay until the process ends.
  }
}

uint64_t Server::incarnation() const { return service_->commons.incarnation; }

void Server::Start() {
  RequireNotForked();
  const std::lock_guard lock(mutex_);
  if (state_ == State::kStopped) Fail(Code::kFailedPrecondition, "the server has stopped; make a new one");
  if (std::exchange(state_, State::kStarted) == State::kStarted) return;
  StartTicking(service_);
  listener_.Start();
}

void Server::Stop() {
  RequireNotForked();
  const std::lock_guard lock(mutex_);
  service_->RefuseNewClients();
  // Clients are cut off first, so that they learn that the task is gone, and not that it has forgotten them.
  listener_.Stop([&] { service_->CloseIf([](uint64_t, const Session&) { return true; }); });
  state_ = State::kStopped;
  has_changed_.notify_all();
}

void Server::Join() {
  RequireNotForked();
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return state_ != State::kStarted; });
}

}  // namespace millrace::remote
