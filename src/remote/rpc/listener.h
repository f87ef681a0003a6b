#pragma once

#include <functional>
#include <memory>
#include <string>

#include "remote/rpc/message.h"
#include "remote/rpc/settings.h"

namespace millrace::remote {

// A call from a client. Each of its requests gets one Answer or Refuse, from any thread.
class ServedCall {
 public:
  virtual ~ServedCall() = default;

  virtual const std::string& method() const = 0;
  // Whether the client has gone, or given up.
  virtual bool is_over() const = 0;
  // Unless it is the last, the call goes on with its next request.
  virtual void Answer(Outgoing reply, bool is_last) = 0;
  virtual void Refuse(const Error& error) = 0;
};

class Listener {
 public:
  // Runs on the polling thread; see MayBlock. What it throws refuses the request.
  using Handler = std::function<void(const std::shared_ptr<ServedCall>&, const Incoming&)>;

  // Binds that address and no other. Port 0 picks a free port.
  Listener(Address address, const Settings& settings, Handler handler);
  ~Listener() {
    Stop([] {});
  }

  const Address& address() const { return address_; }

  void Start();
  // Ends every call, calls `interrupt`, and waits for the handlers that are running.
  void Stop(FunctionRef<void()> interrupt);

 private:
  class State;
  class GrpcCall;

  Address address_;
  std::shared_ptr<State> state_;
};

}  // namespace millrace::remote
