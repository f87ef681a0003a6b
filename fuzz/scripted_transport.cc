#include "scripted_transport.h"

#include "remote/rpc/channel.h"
#include "remote/rpc/listener.h"

namespace millrace::remote {
namespace {

// A request may wait for a tensor that nobody sends, until its client gives up.
constexpr std::chrono::milliseconds kPatience(40);

Listener::Handler the_handler;

Incoming Arrived(std::string_view bytes) {
  Incoming message(bytes.size(), bytes, {});
  std::copy(bytes.begin(), bytes.end(), message.data());
  return message;
}

Reply NextReply() {
  std::deque<std::string_view>& replies = fuzz::PeerReplies();
  if (replies.empty()) return {.error = std::make_shared<Error>(Code::kUnavailable, "the peer is gone")};
  const std::string_view bytes = replies.front();
  replies.pop_front();
  if (bytes.empty()) return {.error = std::make_shared<Error>(Code::kInvalidArgument, "the peer refuses")};
  return {Arrived(bytes)};
}

class CallFromClient final : public ServedCall {
 public:
  explicit CallFromClient(const char* method) : method_(method) {}

  const std::string& method() const override { return method_; }
  bool is_over() const override { return Clock::now() > end_; }
  void Answer(Outgoing /*reply*/, bool /*is_last*/) override {}
  void Refuse(const Error& /*error*/) override {}

 private:
  const std::string method_;
  const Clock::time_point end_ = Clock::now() + kPatience;
};

class CallToPeer final : public Call {
 public:
  void Exchange(Outgoing /*request*/, bool /*is_last*/, OnReply on_reply) noexcept override {
    on_reply(NextReply());
  }
  void ProvideRoom(Buffer /*room*/) override {}
  bool has_ended() const override { return false; }
  void Cancel(Code /*code*/, const char* /*reason*/) noexcept override {}
  Clock::time_point waiting_since() const override { return Clock::time_point::max(); }
};

}  // namespace

// NOLINTBEGIN(readability-convert-member-functions-to-static,performance-unnecessary-value-param)

void MayBlock() {}
bool IsForked() { return false; }
void RequireNotForked() {}
void StartTicking(std::weak_ptr<Periodic> /*periodic*/) {}

Listener::Listener(Address address, const Settings& /*settings*/, Handler handler)
    : address_(std::move(address)) {
  the_handler = std::move(handler);
}
void Listener::Start() {}
void Listener::Stop(FunctionRef<void()> interrupt) { interrupt(); }

Channel::Channel(std::string peer, Address address, Settings settings)
    : peer_(std::move(peer)), address_(std::move(address)), settings_(std::move(settings)) {}

std::shared_ptr<Channel> Channel::Create(std::string peer, Address address, Settings settings) {
  return std::shared_ptr<Channel>(new Channel(std::move(peer), std::move(address), std::move(settings)));
}

std::shared_ptr<Call> Channel::Open(const char* /*method*/, Clock::time_point /*deadline*/) {
  return std::make_shared<CallToPeer>();
}

Incoming Channel::Ask(const char* /*method*/, Outgoing /*request*/, Clock::time_point /*deadline*/) {
  Reply reply = NextReply();
  if (reply.error) throw *reply.error;
  return std::move(reply.message);
}

void Channel::Tell(const char* /*method*/, Outgoing /*request*/) {}
void Channel::CancelAll(const Error& /*reason*/) {}
void Channel::Tick(Clock::time_point /*now*/) {}

// NOLINTEND(readability-convert-member-functions-to-static,performance-unnecessary-value-param)

}  // namespace millrace::remote

namespace millrace::fuzz {

void Request(const char* method, std::string_view request) {
  remote::the_handler(std::make_shared<remote::CallFromClient>(method), remote::Arrived(request));
}

std::deque<std::string_view>& PeerReplies() {
  static std::deque<std::string_view> replies;
  return replies;
}

}  // namespace millrace::fuzz
