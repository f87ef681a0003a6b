#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "remote/rpc/message.h"
#include "remote/rpc/threads.h"

struct grpc_channel;

namespace millrace::remote {

using ErrorPtr = std::shared_ptr<const Error>;

// A reply, or why there is none.
struct Reply {
  Incoming message;
  ErrorPtr error;
};
// Runs once: on the polling thread or, if the request cannot even be started, on the caller's.
using OnReply = std::function<void(Reply)>;

// A call in which each request is answered before the next is sent. It lasts until it fails or is cancelled,
// or until its last request is answered.
class Call {
 public:
  virtual ~Call() = default;

  virtual void Exchange(Outgoing request, bool is_last, OnReply on_reply) noexcept = 0;
  // Memory for the reply to the next exchange.
  virtual void ProvideRoom(Buffer room) = 0;
  virtual bool has_ended() const = 0;
  virtual void Cancel(Code code, const char* reason) noexcept = 0;
  // When the unanswered request was sent, or the end of time.
  virtual Clock::time_point waiting_since() const = 0;
};

// The way to one peer. It connects on first use, and again after a failure. A call may take as long as it
// likes while the peer shows signs of life, and ends with DEADLINE_EXCEEDED once it does not.
class Channel final : public Periodic, public std::enable_shared_from_this<Channel> {
 public:
  // `peer` is its name in messages.
  static std::shared_ptr<Channel> Create(std::string peer, Address address, Settings settings);

  const std::string& peer() const { return peer_; }
  const Address& address() const { return address_; }
  const Settings& settings() const { return settings_; }

  // Throws as PermittedAddresses does. A peer that cannot be reached is reported to the first request.
  std::shared_ptr<Call> Open(const char* method, Clock::time_point deadline = Clock::time_point::max());
  // One request. Throws the call's error.
  Incoming Ask(const char* method, Outgoing request, Clock::time_point deadline = Clock::time_point::max());
  // One request whose fate does not matter.
  void Tell(const char* method, Outgoing request);
  void CancelAll(const Error& reason);

  void Tick(Clock::time_point now) override;

 private:
  Channel(std::string peer, Address address, Settings settings);

  std::shared_ptr<grpc_channel> Connection();
  grpc_channel* Connect() const;
  std::vector<std::shared_ptr<Call>> OpenCalls();
  void OnProbeEnded(const Reply& reply);

  const std::string peer_;
  const Address address_;
  const Settings settings_;

  std::mutex mutex_;
  std::shared_ptr<grpc_channel> connection_;
  std::vector<std::weak_ptr<Call>> calls_;
  // While a probe is out, this is the end of time.
  std::atomic<Clock::time_point> last_probe_answered_;
};

}  // namespace millrace::remote
