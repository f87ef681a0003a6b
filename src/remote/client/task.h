#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <set>

#include "eager/backlog.h"
#include "remote/protocol.h"
#include "remote/rpc/channel.h"

namespace millrace::remote {

using eager::Backlog;
using eager::IsLossOfContact;
using eager::NamedDevice;

class Task;
struct Lane;

// A task's name for one tensor, and what is known of it. That task's mutex guards the fields after `device`,
// which no longer change once it has settled.
struct Slot {
  enum State { kPending, kReady, kFailed };

  HandleName name() const { return {op_id, output, device->name, dtype}; }

  int64_t op_id;
  int output;
  DType dtype;
  const NamedDevice* device;

  State state = kPending;
  Dims dims;
  ErrorPtr error;
  // Those of the op that makes it. A tensor that another client made has neither, and is not ours to release.
  const Backlog* backlog = nullptr;
  Lane* lane = nullptr;
};

// A tensor that a task keeps for as long as this lives.
struct RemoteTensor {
  RemoteTensor(std::shared_ptr<Task> task, Slot slot)
      : task(std::move(task)), slot(std::make_shared<Slot>(std::move(slot))) {}
  RemoteTensor(const RemoteTensor&) = delete;
  RemoteTensor& operator=(const RemoteTensor&) = delete;
  ~RemoteTensor();

  const std::shared_ptr<Task> task;
  const std::shared_ptr<Slot> slot;
};
using RemoteTensorPtr = std::shared_ptr<const RemoteTensor>;

// One item of an EnqueueRequest.
struct Work {
  Outgoing item;
  std::vector<RemoteTensorPtr> inputs;
  std::vector<std::shared_ptr<Slot>> outputs;
  // Gets the tensor that comes back in the reply.
  Tensor* returned = nullptr;
  // Memory for that reply, if it will be large.
  Buffer room;
  // Set if all that it does is release this.
  std::shared_ptr<Slot> released;
  // For the backlog.
  size_t bytes = 0;
};

// A stream with at most one request under way. What is submitted meanwhile makes the next, so batches grow
// with the load and a lone op never waits. A failure ends a stream with all that is on it, which is why a
// lane serves one backlog at a time.
struct Lane {
  std::deque<Work> waiting;
  // Its work, not counting releases.
  Backlog* backlog = nullptr;
  size_t unfinished = 0;
  // The rest belongs to whoever set this.
  bool is_busy = false;
  std::vector<Work> batch;
  std::shared_ptr<Call> stream;
};

// Who uses a context. Its owner's op ids count up from 1. Workers that run its functions use it too, and take
// negative ids in turn.
struct User {
  static constexpr int kOwner = -1;

  // A worker's position among the cluster's tasks, and their number.
  int rank = kOwner;
  int task_count = 1;
  // Zero where keeping the context alive is up to someone else.
  Clock::duration keep_alive_period{};
};

// A context on another task. Safe from many threads.
class Task final : public Periodic, public std::enable_shared_from_this<Task> {
 public:
  static std::shared_ptr<Task> Create(std::shared_ptr<Channel> channel, uint64_t context_id, User user);
  ~Task() override;

  const std::string& name() const { return channel_->peer(); }
  Channel& channel() const { return *channel_; }
  uint64_t context_id() const { return context_id_; }

  int64_t NewOpId() const;

  // The outcome goes to the backlog and the outputs. It waits for inputs that another backlog is making.
  void Submit(Work work, Backlog& backlog);
  // Submits, waits, and throws.
  void Run(Work work);
  // Throws the error of the op that should have made it.
  const Dims& WaitFor(const Slot& slot);
  // Whether work of that backlog could take it as an input without waiting or failing.
  bool IsUsable(const Slot& slot, const Backlog& backlog);
  Tensor Fetch(const RemoteTensorPtr& tensor);
  void Release(const std::shared_ptr<Slot>& slot);

  // Sends those that the task lacks.
  void Define(std::span<const std::shared_ptr<const FunctionDef>> functions);
  void Forget(std::string_view function);

  // All work fails from now on, that under way included.
  void Close(const Error& reason);
  void Tick(Clock::time_point now) override;

 private:
  Task(std::shared_ptr<Channel> channel, uint64_t context_id, User user);

  Lane& LaneFor(Backlog& backlog);
  // Sends what waits unless the lane is busy. Either way it unlocks.
  void Flush(Lane& lane, std::unique_lock<std::mutex>& lock);
  void OnReply(Lane& lane, Reply reply);
  void ReadResults(const Incoming& reply, std::span<Work> batch) const;
  size_t CountSucceeded(std::span<const Work> batch) const;
  Outgoing RequestOf(Outgoing item) const;
  Outgoing Returning(std::string_view op, const Slot& input, AttrMap attrs) const;

  const std::shared_ptr<Channel> channel_;
  const uint64_t context_id_;
  const User user_;
  Clock::time_point last_keep_alive_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable has_settled_;
  std::deque<Lane> lanes_;
  ErrorPtr closed_;

  std::mutex functions_mutex_;
  std::set<std::string, std::less<>> functions_;
};

}  // namespace millrace::remote
