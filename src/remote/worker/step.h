#pragma once

#include "remote/client/dataflow.h"
#include "remote/rpc/listener.h"
#include "remote/worker/rendezvous.h"

namespace millrace::remote {

// What the clients of one server share.
struct Commons {
  Settings settings;
  std::string job;
  int task = 0;
  SessionConfig config;
  // One for all its devices.
  uint64_t incarnation = 0;
  std::vector<eager::DeviceAttributes> devices;
  Rendezvous rendezvous;

  // By container and name. A variable lives while a client that has named it does.
  std::mutex variables_mutex;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<Object>> variables;
};

// Answers a RecvTensorRequest, now or when its tensor is sent.
void ServeTensor(Commons& commons, const std::shared_ptr<ServedCall>& call, WireReader request);

// The transfers of one request. Those that are still under way end with it.
class Step final : public Transfers {
 public:
  // A wait ends early if the client's call does, or on `cancellation`.
  Step(Commons& commons, std::shared_ptr<const View> view, uint64_t context_id, int64_t id,
       const ServedCall& call, Cancellation cancellation);
  ~Step();

  void Send(const AttrMap& attrs, LoopPosition position, const Handle* value) override;
  void StartReceiving(const AttrMap& attrs, LoopPosition position, size_t ticket) override;
  Arrival WaitForArrival() override;

 private:
  struct Mailbox;
  struct Expected {
    DType dtype;
    // Null where the sender is in this process.
    std::shared_ptr<Call> call;
  };

  void ThrowIfStopped() const;

  Commons& commons_;
  const std::shared_ptr<const View> view_;
  const uint64_t context_id_;
  const int64_t id_;
  const ServedCall& call_;
  const Cancellation cancellation_;
  const std::shared_ptr<Mailbox> mailbox_;
  std::map<size_t, Expected> expected_;
};

}  // namespace millrace::remote
