#include "remote/rpc/listener.h"

#include <condition_variable>
#include <mutex>

#include "base/threads.h"
#include "remote/rpc/grpc.h"
#include "remote/rpc/threads.h"

namespace millrace::remote {
namespace {

// A status travels in headers, of which clients accept 8 KiB, and escaping may triple it.
constexpr size_t kMostStatusBytes = 2000;
// gRPC closes no connection in the middle of a write, which a frozen client can stall for ever.
constexpr std::chrono::seconds kMostShutdown(1);

}  // namespace

// Calls may outlive the listener, and keep this alive.
class Listener::State : public std::enable_shared_from_this<State> {
 public:
  State(const Settings& settings, Handler handler) : settings(settings), handler_(std::move(handler)) {
    grpc_completion_queue* queue = TheQueue();
    ChannelArguments arguments(settings);
    // Two workers on one port would each get some of the connections.
    arguments.Add(GRPC_ARG_ALLOW_REUSEPORT, 0);
    const grpc_channel_args all = arguments.get();
    WithSignalsBlocked([&] { server_ = grpc_server_create(&all, nullptr); });
    grpc_server_register_completion_queue(server_, queue, nullptr);
  }

  // The port, or 0.
  int Bind(const Address& address) {
    grpc_ssl_pem_key_cert_pair identity = {settings.key.c_str(), settings.certificate.c_str()};
    grpc_server_credentials* credentials =
        settings.has_tls() ? grpc_ssl_server_credentials_create_ex(
                                 settings.authority.c_str(), &identity, 1,
                                 GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, nullptr)
                           : grpc_insecure_server_credentials_create();
    const int port = grpc_server_add_http2_port(server_, ToString(address).c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  void Start() {
    grpc_server_start(server_);
    AwaitCall();
  }

  void AwaitCall();

  void Handle(const std::shared_ptr<ServedCall>& call, grpc_byte_buffer*& request) {
    std::unique_lock lock(mutex_);
    const bool is_stopped = server_ == nullptr;
    ++running_handlers_;
    lock.unlock();
    // Even if the refusal throws, or Stop would wait for ever.
    const auto count_off = [](State* self) {
      const std::lock_guard finishing(self->mutex_);
      if (--self->running_handlers_ == 0) self->has_finished_.notify_all();
    };
    const std::unique_ptr<State, decltype(count_off)> running(this);
    try {
      const Incoming message = TakeMessage(request);
      if (is_stopped) Fail(Code::kUnavailable, "the server has stopped");
      handler_(call, message);
    } catch (...) {
      call->Refuse(CurrentError());
    }
  }

  void Stop(FunctionRef<void()> interrupt) {
    std::unique_lock lock(mutex_);
    grpc_server* server = std::exchange(server_, nullptr);
    if (server == nullptr) return;
    grpc_server_shutdown_and_notify(server, TheQueue(), TagOf([self = shared_from_this(), server](bool) {
                                      const std::lock_guard destroying(self->mutex_);
                                      grpc_server_destroy(server);
                                      self->is_shut_down_ = true;
                                      self->has_finished_.notify_all();
                                    }));
    grpc_server_cancel_all_calls(server);
    lock.unlock();
    interrupt();
    lock.lock();
    has_finished_.wait(lock, [&] { return running_handlers_ == 0; });
    has_finished_.wait_for(lock, kMostShutdown, [&] { return is_shut_down_; });
  }

  const Settings settings;

 private:
  const Handler handler_;
  std::mutex mutex_;
  std::condition_variable has_finished_;
  grpc_server* server_;
  int running_handlers_ = 0;
  bool is_shut_down_ = false;
};

class Listener::GrpcCall final : public ServedCall, public std::enable_shared_from_this<GrpcCall> {
 public:
  explicit GrpcCall(std::shared_ptr<State> state) : state_(std::move(state)) {
    grpc_call_details_init(&details_);
  }

  ~GrpcCall() override {
    grpc_call_details_destroy(&details_);
    grpc_metadata_array_destroy(&headers_);
    if (call_ != nullptr) grpc_call_unref(call_);
  }

  void AwaitOn(grpc_server* server) {
    grpc_server_request_call(server, &call_, &details_, &headers_, TheQueue(), TheQueue(),
                             TagOf([self = shared_from_this()](bool has_arrived) {
                               if (has_arrived) self->Begin();
                             }));
  }

  const std::string& method() const override { return method_; }
  bool is_over() const override { return is_over_; }

  void Answer(Outgoing reply, bool is_last) override {
    if (reply.size() > state_->settings.most_message_bytes)
      return Refuse(state_->settings.TooLarge(reply.size()));
    Batch batch;
    batch.Send(std::move(reply));
    if (is_last) return End(batch, Code::kOk, "");
    AddHeaders(batch);
    batch.Start(call_, [self = shared_from_this()](bool is_sent) {
      if (is_sent) self->AwaitRequest();
    });
  }

  void Refuse(const Error& error) override {
    Batch batch;
    End(batch, error.code(), std::string_view(error.message()).substr(0, kMostStatusBytes));
  }

 private:
  void Begin() {
    state_->AwaitCall();
    method_ = TextOf(details_.method);
    Batch batch;
    batch.Add(GRPC_OP_RECV_CLOSE_ON_SERVER).recv_close_on_server.cancelled = &was_cancelled_;
    batch.Start(call_, [self = shared_from_this()](bool) { self->is_over_ = true; });
    AwaitRequest();
  }

  void AwaitRequest() {
    Batch batch;
    batch.Add(GRPC_OP_RECV_MESSAGE).recv_message.recv_message = &received_;
    batch.Start(call_, [self = shared_from_this()](bool) {
      if (self->received_ != nullptr) return self->state_->Handle(self, self->received_);
      Batch last;
      self->End(last, Code::kOk, "");
    });
  }

  void AddHeaders(Batch& batch) {
    if (!std::exchange(has_sent_headers_, true)) batch.Add(GRPC_OP_SEND_INITIAL_METADATA);
  }

  void End(Batch& batch, Code code, std::string_view message) {
    AddHeaders(batch);
    grpc_slice text = grpc_slice_from_copied_buffer(message.data(), message.size());
    batch.Add(GRPC_OP_SEND_STATUS_FROM_SERVER).send_status_from_server = {
        0, nullptr, static_cast<grpc_status_code>(code), &text};
    batch.Start(call_, [self = shared_from_this(), text](bool) { grpc_slice_unref(text); });
  }

  const std::shared_ptr<State> state_;
  std::string method_;
  bool has_sent_headers_ = false;
  std::atomic<bool> is_over_ = false;

  // gRPC writes these.
  grpc_call* call_ = nullptr;
  grpc_call_details details_;
  grpc_metadata_array headers_ = {};
  grpc_byte_buffer* received_ = nullptr;
  int was_cancelled_ = 0;
};

void Listener::State::AwaitCall() {
  const std::lock_guard lock(mutex_);
  if (server_ != nullptr) std::make_shared<GrpcCall>(shared_from_this())->AwaitOn(server_);
}

Listener::Listener(Address address, const Settings& settings, Handler handler)
    : address_(std::move(address)) {
  const std::vector<std::string> hosts = PermittedAddresses(address_, settings);
  state_ = std::make_shared<State>(settings, std::move(handler));
  // Of a name's addresses, such as localhost's, this machine may have only some.
  int bound = 0;
  for (const std::string& host : hosts) {
    const int port = state_->Bind({host, address_.port});
    if (port != 0) address_.port = bound = port;
  }
  if (bound != 0) return;
  Stop([] {});
  Fail(Code::kUnavailable, "cannot listen on {}: the port is taken, or the address is not this machine's{}",
       ToString(address_), settings.has_tls() ? ", or the TLS key does not fit the certificate" : "");
}

void Listener::Start() { state_->Start(); }

void Listener::Stop(FunctionRef<void()> interrupt) {
  if (!IsForked()) state_->Stop(interrupt);
}

}  // namespace millrace::remote
