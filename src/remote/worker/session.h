#pragma once

#include <unordered_map>

#include "remote/client/dispatcher.h"
#include "remote/worker/step.h"

namespace millrace::remote {

// What a worker holds for one client: its functions, its variables, and its tensors by the names that it gave
// them. Safe from many threads.
class Session {
 public:
  Session(Commons& commons, const ContextRequest& request);
  ~Session();

  uint64_t view_id() const { return view_id_; }
  void Update(const ContextRequest& request);

  // These stop at the first item that fails.
  Outgoing Enqueue(const Incoming& request, const ServedCall& call);
  Outgoing RunComponent(const Incoming& request, const ServedCall& call);

  void NoteContact() { last_contact_ = Clock::now(); }
  bool HasExpired(Clock::time_point now) const;
  // Ends what is running, as far as that can be stopped.
  void Close();

 private:
  using Key = std::pair<int64_t, int>;
  struct KeyHash {
    size_t operator()(const Key& key) const { return HashMix(HashMix(0, key.first), key.second); }
  };
  struct Request {
    int64_t id = 0;
    int64_t step = 0;
    Operation operation;
  };

  Outgoing RunItem(WireReader item, const Incoming& message, const ServedCall& call);
  Request ParseOperation(WireReader reader, const Incoming& message);
  OwnedHandle ParseInput(WireReader reader, const Incoming& message);
  OwnedHandle Receive(std::string_view tensor, const Incoming& message);
  OwnedHandles Execute(const Operation& operation, const ServedCall& call);
  OwnedHandles Transfer(const Operation& operation, const ServedCall& call);
  OwnedHandles NameVariable(const Operation& operation);
  Outgoing Deliver(int64_t op_id, OwnedHandles outputs, std::span<const int> numbers = {});
  void KeepTensors(WireReader reader, const Incoming& message);
  void RegisterFunction(WireReader reader);
  void RemoveFunction(std::string_view name);

  OwnedHandle Find(const HandleName& name);
  // Null releases it.
  void Keep(Key key, OwnedHandle handle);

  Commons& commons_;
  const uint64_t id_;
  const int64_t keep_alive_seconds_;
  const bool shares_variables_;
  std::atomic<uint64_t> view_id_ = 0;
  std::atomic<Clock::time_point> last_contact_ = Clock::now();
  eager::Context context_;
  Dispatcher dispatcher_;
  std::mutex mutex_;
  std::unordered_map<Key, OwnedHandle, KeyHash> handles_;
};

}  // namespace millrace::remote
