#include "remote/rpc/channel.h"

#include <condition_variable>

#include "base/threads.h"
#include "eager/shared_error.h"
#include "remote/rpc/grpc.h"

namespace millrace::remote {
namespace {

// Any answer, UNIMPLEMENTED included, shows that the peer lives. HTTP/2 pings would be simpler, but
// TensorFlow's servers hang up on clients that send them, and queue GetStatus behind running ops.
constexpr char kProbeMethod[] = "/grpc.health.v1.Health/Check";
// A request that has waited for this share of the timeout starts a probe.
constexpr int kProbesPerTimeout = 10;

gpr_timespec TimespecOf(Clock::time_point deadline) {
  if (deadline == Clock::time_point::max()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_from_micros((deadline - Clock::now()) / std::chrono::microseconds(1), GPR_TIMESPAN);
}

class GrpcCall final : public Call, public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(std::shared_ptr<grpc_channel> connection, const char* method, Clock::time_point deadline,
           std::string peer)
      : connection_(std::move(connection)),
        call_(grpc_channel_create_call(connection_.get(), nullptr, GRPC_PROPAGATE_DEFAULTS, TheQueue(),
                                       grpc_slice_from_static_string(method), nullptr, TimespecOf(deadline),
                                       nullptr)),
        peer_(std::move(peer)) {}

  ~GrpcCall() override {
    if (IsForked()) return;
    grpc_metadata_array_destroy(&headers_);
    grpc_metadata_array_destroy(&trailers_);
    grpc_slice_unref(details_);
    grpc_call_unref(call_);
  }

  void Exchange(Outgoing request, bool is_last, OnReply on_reply) noexcept override {
    {
      const std::lock_guard lock(mutex_);
      on_reply_ = std::move(on_reply);
    }
    waiting_since_ = Clock::now();
    try {
      Start(std::move(request), is_last);
    } catch (...) {
      // gRPC frees a call only once it has been sent in full or cancelled.
      Cancel(Code::kCancelled, "the request could not be sent");
      Deliver({.error = eager::SharedCurrentError()});
    }
  }

  void ProvideRoom(Buffer room) override { room_ = std::move(room); }
  bool has_ended() const override { return has_status_; }
  Clock::time_point waiting_since() const override { return waiting_since_; }

  void Cancel(Code code, const char* reason) noexcept override {
    if (!IsForked())
      grpc_call_cancel_with_status(call_, static_cast<grpc_status_code>(code), reason, nullptr);
  }

 private:
  void Start(Outgoing request, bool is_last) {
    Batch batch;
    if (!std::exchange(has_started_, true)) {
      batch.Add(GRPC_OP_SEND_INITIAL_METADATA);
      batch.Add(GRPC_OP_RECV_INITIAL_METADATA).recv_initial_metadata.recv_initial_metadata = &headers_;
      AwaitStatus();
    }
    batch.Send(std::move(request));
    if (is_last) batch.Add(GRPC_OP_SEND_CLOSE_FROM_CLIENT);
    batch.Add(GRPC_OP_RECV_MESSAGE).recv_message.recv_message = &received_;
    batch.Start(call_, [self = shared_from_this()](bool) { self->OnExchanged(); });
  }

  void AwaitStatus() {
    Batch batch;
    batch.Add(GRPC_OP_RECV_STATUS_ON_CLIENT).recv_status_on_client = {&trailers_, &code_, &details_, nullptr};
    batch.Start(call_, [self = shared_from_this()](bool) {
      self->has_status_ = true;
      // Not even a cancellation ends an exchange whose request is stuck in the socket.
      if (self->code_ != GRPC_STATUS_OK || self->lacks_reply_) self->DeliverStatus();
    });
  }

  void OnExchanged() {
    if (received_ == nullptr) {
      lacks_reply_ = true;
      if (has_status_) DeliverStatus();
      return;
    }
    Reply reply;
    try {
      reply.message = TakeMessage(received_, std::move(room_));
    } catch (...) {
      reply.error = eager::SharedCurrentError();
    }
    Deliver(std::move(reply));
  }

  void DeliverStatus() {
    const bool is_known = code_ > GRPC_STATUS_OK && code_ <= GRPC_STATUS_UNAUTHENTICATED;
    const std::string_view text =
        code_ == GRPC_STATUS_OK ? "the call ended without a reply" : TextOf(details_);
    Deliver({.error = std::make_shared<Error>(is_known ? static_cast<Code>(code_) : Code::kUnknown,
                                              fmt::format("{} (from {})", text, peer_))});
  }

  // Only the first outcome of an exchange counts.
  void Deliver(Reply reply) {
    std::unique_lock lock(mutex_);
    const OnReply on_reply = std::exchange(on_reply_, nullptr);
    lock.unlock();
    waiting_since_ = Clock::time_point::max();
    if (on_reply) on_reply(std::move(reply));
  }

  // Destroying it would end the call.
  const std::shared_ptr<grpc_channel> connection_;
  grpc_call* const call_;
  const std::string peer_;
  bool has_started_ = false;
  Buffer room_;
  std::mutex mutex_;
  OnReply on_reply_;
  std::atomic<Clock::time_point> waiting_since_ = Clock::time_point::max();
  std::atomic<bool> has_status_ = false;
  std::atomic<bool> lacks_reply_ = false;

  // gRPC writes these.
  grpc_metadata_array headers_ = {};
  grpc_metadata_array trailers_ = {};
  grpc_byte_buffer* received_ = nullptr;
  grpc_status_code code_ = GRPC_STATUS_UNKNOWN;
  grpc_slice details_ = grpc_empty_slice();
};

}  // namespace

Channel::Channel(std::string peer, Address address, Settings settings)
    : peer_(std::move(peer)), address_(std::move(address)), settings_(std::move(settings)) {}

std::shared_ptr<Channel> Channel::Create(std::string peer, Address address, Settings settings) {
  std::shared_ptr<Channel> channel(new Channel(std::move(peer), std::move(address), std::move(settings)));
  StartTicking(channel);
  return channel;
}

grpc_channel* Channel::Connect() const {
  std::string target;
  for (const std::string& host : PermittedAddresses(address_, settings_))
    target += (target.empty() ? "ipv6:" : ",") + ToString(Address{host, address_.port});
  const std::string authority = ToString(address_);
  ChannelArguments arguments(settings_);
  arguments.Add(GRPC_ARG_DEFAULT_AUTHORITY, authority);
  arguments.Add(GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, authority);
  arguments.Add(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // An op must not run twice.
  arguments.Add(GRPC_ARG_ENABLE_RETRIES, 0);
  // Or else a new channel would inherit the old one's dead connection, and its wait before trying again.
  arguments.Add(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);

  grpc_ssl_pem_key_cert_pair identity = {settings_.key.c_str(), settings_.certificate.c_str()};
  grpc_channel_credentials* credentials =
      settings_.has_tls()
          ? grpc_ssl_credentials_create(settings_.authority.c_str(), &identity, nullptr, nullptr)
          : grpc_insecure_credentials_create();
  const grpc_channel_args all = arguments.get();
  grpc_channel* channel = nullptr;
  WithSignalsBlocked([&] { channel = grpc_channel_create(target.c_str(), credentials, &all); });
  grpc_channel_credentials_release(credentials);
  return channel;
}

std::shared_ptr<grpc_channel> Channel::Connection() {
  TheQueue();
  std::unique_lock lock(mutex_);
  if (connection_ &&
      grpc_channel_check_connectivity_state(connection_.get(), 0) < GRPC_CHANNEL_TRANSIENT_FAILURE)
    return connection_;
  lock.unlock();
  MayBlock();
  std::shared_ptr<grpc_channel> fresh(Connect(), [](grpc_channel* channel) {
    if (!IsForked()) grpc_channel_destroy(channel);
  });
  lock.lock();
  return connection_ = fresh;
}

std::shared_ptr<Call> Channel::Open(const char* method, Clock::time_point deadline) {
  auto call = std::make_shared<GrpcCall>(Connection(), method, deadline,
                                         fmt::format("{} at {}", peer_, ToString(address_)));
  const std::lock_guard lock(mutex_);
  calls_.push_back(call);
  return call;
}

Incoming Channel::Ask(const char* method, Outgoing request, Clock::time_point deadline) {
  MayBlock();
  std::mutex mutex;
  std::condition_variable has_reply;
  std::optional<Reply> reply;
  Open(method, deadline)->Exchange(std::move(request), /*is_last=*/true, [&](Reply arrived) {
    const std::lock_guard lock(mutex);
    reply = std::move(arrived);
    has_reply.notify_one();
  });
  std::unique_lock lock(mutex);
  has_reply.wait(lock, [&] { return reply.has_value(); });
  if (reply->error) throw *reply->error;
  return std::move(reply->message);
}

void Channel::Tell(const char* method, Outgoing request) {
  Open(method, Clock::now() + settings_.timeout)->Exchange(std::move(request), /*is_last=*/true, [](Reply) {
  });
}

std::vector<std::shared_ptr<Call>> Channel::OpenCalls() {
  std::vector<std::shared_ptr<Call>> open;
  const std::lock_guard lock(mutex_);
  std::erase_if(calls_, [&](const std::weak_ptr<Call>& weak) {
    std::shared_ptr<Call> call = weak.lock();
    if (!call) return true;
    open.push_back(std::move(call));
    return false;
  });
  return open;
}

void Channel::CancelAll(const Error& reason) {
  for (const std::shared_ptr<Call>& call : OpenCalls()) call->Cancel(reason.code(), reason.what());
}

void Channel::Tick(Clock::time_point now) {
  Clock::time_point oldest = Clock::time_point::max();
  for (const std::shared_ptr<Call>& call : OpenCalls()) oldest = std::min(oldest, call->waiting_since());
  if (std::max(oldest, last_probe_answered_.load()) > now - settings_.timeout / kProbesPerTimeout) return;
  const std::shared_ptr<Call> probe = Open(kProbeMethod, now + settings_.timeout);
  last_probe_answered_ = Clock::time_point::max();
  probe->Exchange({}, /*is_last=*/true,
                  [self = shared_from_this()](Reply reply) { self->OnProbeEnded(reply); });
}

void Channel::OnProbeEnded(const Reply& reply) {
  last_probe_answered_ = Clock::now();
  if (!reply.error || reply.error->code() != Code::kDeadlineExceeded) return;
  {
    const std::lock_guard lock(mutex_);
    connection_ = nullptr;
  }
  CancelAll({Code::kDeadlineExceeded, fmt::format("no sign of life for {} ms (MILLRACE_REMOTE_TIMEOUT_MS)",
                                                  settings_.timeout.count())});
}

}  // namespace millrace::remote
