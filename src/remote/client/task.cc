#include "remote/client/task.h"

#include <sys/mman.h>

#include <unordered_set>

#include "base/huge_pages.h"
#include "eager/shared_error.h"
#include "proto/tensor_proto.h"

namespace millrace::remote {
namespace {

// Far past the size at which a request's own cost matters, and below the least limit on messages.
constexpr size_t kMostBatchItems = 1024;
constexpr size_t kMostBatchBytes = size_t{512} << 10;
// What a request adds to its only item.
constexpr size_t kEnvelopeBytes = 16;
// What a reply adds to a tensor of any rank, with the answers to the releases in its batch.
constexpr size_t kReplyEnvelopeBytes = size_t{8} << 10;

Outgoing ReleaseItem(const Slot& slot) {
  WireWriter writer;
  WriteField(writer, item_field::kRelease, HandleName{slot.op_id, slot.output});
  return Outgoing(writer);
}

// Others wait for the next request or the next tick.
bool IsUrgentToRelease(const Slot& slot) {
  return slot.state == Slot::kReady &&
         (IsObject(slot.dtype) || ElementCount(slot.dims) * ElementSize(slot.dtype) >= kLeastLargeBytes);
}

void Settle(const Work& work, const ErrorPtr& error) {
  for (const std::shared_ptr<Slot>& slot : work.outputs) {
    slot->state = error ? Slot::kFailed : Slot::kReady;
    slot->error = error;
  }
}

// Tells the backlog of them all at once.
void Finish(Lane& lane, std::span<const Work> finished, const ErrorPtr& error) {
  size_t count = 0;
  size_t bytes = 0;
  for (const Work& work : finished) {
    if (work.released) continue;
    Settle(work, error);
    ++count;
    bytes += work.bytes;
  }
  if (count == 0) return;
  lane.unfinished -= count;
  lane.backlog->End(count, bytes, error);
}

}  // namespace

RemoteTensor::~RemoteTensor() {
  try {
    if (!IsForked()) task->Release(slot);
  } catch (...) {
    // It goes with its context, then.
  }
}

Task::Task(std::shared_ptr<Channel> channel, uint64_t context_id, User user)
    : channel_(std::move(channel)), context_id_(context_id), user_(user) {}

std::shared_ptr<Task> Task::Create(std::shared_ptr<Channel> channel, uint64_t context_id, User user) {
  std::shared_ptr<Task> task(new Task(std::move(channel), context_id, user));
  StartTicking(task);
  return task;
}

Task::~Task() {
  for (const Lane& lane : lanes_) {
    if (lane.stream) lane.stream->Cancel(Code::kCancelled, "the client has left");
  }
}

int64_t Task::NewOpId() const {
  static std::atomic<int64_t> last = 0;
  const int64_t count = ++last;
  if (user_.rank == User::kOwner) return count;
  // TensorFlow's workers keep only 32 bits. A worker's ids last no longer than a call, so they may come
  // round.
  const int64_t rounds = std::numeric_limits<int32_t>::max() / user_.task_count;
  return kReturnOutputs - 1 - (count % rounds * user_.task_count + user_.rank);
}

Outgoing Task::RequestOf(Outgoing item) const {
  Outgoing request = RequestTo(context_id_);
  request.AddMessage(enqueue_field::kItem, std::move(item));
  return request;
}

// On the CPU, since that is where a worker reads what it returns.
Outgoing Task::Returning(std::string_view op, const Slot& input, AttrMap attrs) const {
  attrs.Set("T", input.dtype);
  Outgoing operation = OperationFields(kReturnOutputs, op, attrs, name() + "/device:CPU:0");
  AddInput(operation, input.name());
  return std::move(operation).InField(item_field::kOperation);
}

Lane& Task::LaneFor(Backlog& backlog) {
  Lane* free = nullptr;
  for (Lane& lane : lanes_) {
    if (lane.unfinished > 0 && lane.backlog == &backlog) return lane;
    if (lane.unfinished == 0 && free == nullptr) free = &lane;
  }
  if (free == nullptr) free = &lanes_.emplace_back();
  free->backlog = &backlog;
  return *free;
}

void Task::Submit(Work work, Backlog& backlog) {
  RequireNotForked();
  work.bytes = work.item.size();
  const Settings& settings = channel_->settings();
  if (work.bytes + kEnvelopeBytes > settings.most_message_bytes) throw settings.TooLarge(work.bytes);
  backlog.Begin(work.bytes);

  // Declared before the lock, since dropping a tensor takes it.
  const std::vector<RemoteTensorPtr> inputs = std::exchange(work.inputs, {});
  std::unique_lock lock(mutex_);
  ErrorPtr error;
  for (const RemoteTensorPtr& input : inputs) {
    const Slot& slot = *input->slot;
    has_settled_.wait(lock, [&] { return slot.state != Slot::kPending || slot.backlog == &backlog; });
    if (slot.error) error = slot.error;
  }
  if (backlog.has_failed()) error = backlog.error();
  if (closed_) error = closed_;
  if (error) {
    Settle(work, error);
    return backlog.End(1, work.bytes, error);
  }

  Lane& lane = LaneFor(backlog);
  // A release goes on the lane that made the tensor, so only a use on another lane has to hold it back.
  for (const RemoteTensorPtr& input : inputs) {
    if (input->slot->lane != &lane) work.inputs.push_back(input);
  }
  for (const std::shared_ptr<Slot>& slot : work.outputs) {
    slot->backlog = &backlog;
    slot->lane = &lane;
  }
  lane.waiting.push_back(std::move(work));
  ++lane.unfinished;
  Flush(lane, lock);
}

void Task::Run(Work work) {
  MayBlock();
  Backlog backlog;
  Submit(std::move(work), backlog);
  backlog.Wait();
}

void Task::Release(const std::shared_ptr<Slot>& slot) {
  std::unique_lock lock(mutex_);
  if (slot->lane == nullptr || slot->state == Slot::kFailed || closed_) return;
  Lane& lane = *slot->lane;
  const bool is_urgent = IsUrgentToRelease(*slot) || lane.waiting.size() >= kMostBatchItems;
  lane.waiting.push_back({.item = ReleaseItem(*slot), .released = slot});
  if (is_urgent) Flush(lane, lock);
}

void Task::Flush(Lane& lane, std::unique_lock<std::mutex>& lock) {
  if (lane.is_busy || lane.waiting.empty()) return lock.unlock();
  lane.is_busy = true;
  for (size_t bytes = 0; !lane.waiting.empty() && lane.batch.size() < kMostBatchItems;) {
    bytes += lane.waiting.front().item.size();
    if (bytes > kMostBatchBytes && !lane.batch.empty()) break;
    lane.batch.push_back(std::move(lane.waiting.front()));
    lane.waiting.pop_front();
  }
  lock.unlock();
  try {
    Outgoing request = RequestTo(context_id_);
    if (!lane.stream || lane.stream->has_ended()) lane.stream = channel_->Open(method::kStreamingEnqueue);
    for (Work& work : lane.batch) {
      request.AddMessage(enqueue_field::kItem, std::move(work.item));
      if (work.room) lane.stream->ProvideRoom(std::move(work.room));
    }
    // The reply may drop the lane's own reference before this returns.
    const std::shared_ptr<Call> stream = lane.stream;
    stream->Exchange(std::move(request), /*is_last=*/false, [self = shared_from_this(), &lane](Reply reply) {
      self->OnReply(lane, std::move(reply));
    });
  } catch (...) {
    OnReply(lane, {.error = eager::SharedCurrentError()});
  }
}

void Task::ReadResults(const Incoming& reply, std::span<Work> batch) const {
  const auto require = [&](bool holds) {
    if (!holds) Fail(Code::kInternal, "the reply from {} does not fit the request", name());
  };
  WireReader results(reply.bytes());
  for (const Work& work : batch) {
    do {
      require(results.Next());
    } while (results.field() != kOnlyField);
    size_t shapes = 0;
    for (WireReader result = results.Message(); result.Next();) {
      if (result.field() == result_field::kShape && shapes < work.outputs.size()) {
        const PartialShape shape = ParseShape(result.Message());
        require(shape && IsFullyKnown(*shape) && ElementCount(*shape) >= 0);
        work.outputs[shapes++]->dims = *shape;
      } else if (result.field() == result_field::kTensor && work.returned != nullptr) {
        *work.returned = reply.TensorAt(result.Message(), channel_->settings());
      }
    }
    require(work.returned == nullptr || bool{*work.returned});
  }
}

// A failed request says nothing of the items before the one that failed, so this asks for their outputs'
// shapes until one is missing.
size_t Task::CountSucceeded(std::span<const Work> batch) const {
  while (!batch.empty() && batch.back().released) batch = batch.first(batch.size() - 1);
  std::unordered_set<const Slot*> released;
  for (const Work& work : batch) released.insert(work.released.get());
  size_t succeeded = 0;
  try {
    for (size_t i = 0; i + 1 < batch.size(); ++i) {
      for (const std::shared_ptr<Slot>& slot : batch[i].outputs) {
        if (released.contains(slot.get())) continue;
        Tensor shape;
        Work question = {.returned = &shape};
        ReadResults(channel_->Ask(method::kEnqueue,
                                  RequestOf(Returning("Shape", *slot, {{"out_type", DType::kI64}}))),
                    {&question, 1});
        slot->dims = shape.ToInts();
        succeeded = i + 1;
      }
    }
  } catch (const Error&) {
    // That was the one.
  }
  return succeeded;
}

void Task::OnReply(Lane& lane, Reply reply) {
  // Declared before the lock, since dropping their inputs takes it.
  std::vector<Work> batch = std::exchange(lane.batch, {});
  try {
    if (!reply.error) ReadResults(reply.message, batch);
  } catch (...) {
    reply.error = eager::SharedCurrentError();
  }
  const ErrorPtr& error = reply.error;
  const bool is_reachable = !error || !IsLossOfContact(*error);
  size_t succeeded = batch.size();
  if (error) {
    if (lane.stream) std::exchange(lane.stream, nullptr)->Cancel(error->code(), error->what());
    succeeded = is_reachable ? CountSucceeded(batch) : 0;
  }

  std::unique_lock lock(mutex_);
  const bool held_work =
      std::any_of(batch.begin(), batch.end(), [](const Work& work) { return !work.released; });
  if (error && (held_work || !is_reachable)) {
    for (Work& work : std::exchange(lane.waiting, {})) batch.push_back(std::move(work));
  }
  Finish(lane, std::span(batch).first(succeeded), nullptr);
  Finish(lane, std::span(batch).subspan(succeeded), error);
  has_settled_.notify_all();
  const bool resends_releases = is_reachable && !closed_;
  lane.is_busy = false;
  Flush(lane, lock);

  // Each goes alone, since a worker may refuse to release what it never made.
  for (const Work& work : std::span(batch).subspan(succeeded)) {
    if (work.released && resends_releases)
      channel_->Tell(method::kEnqueue, RequestOf(ReleaseItem(*work.released)));
  }
}

const Dims& Task::WaitFor(const Slot& slot) {
  RequireNotForked();
  std::unique_lock lock(mutex_);
  has_settled_.wait(lock, [&] { return slot.state != Slot::kPending; });
  if (slot.error) throw *slot.error;
  return slot.dims;
}

bool Task::IsUsable(const Slot& slot, const Backlog& backlog) {
  const std::lock_guard lock(mutex_);
  return slot.state == Slot::kReady || (slot.state == Slot::kPending && slot.backlog == &backlog);
}

Tensor Task::Fetch(const RemoteTensorPtr& tensor) {
  const Slot& slot = *tensor->slot;
  RequireMovable(slot.dtype);
  MayBlock();
  const size_t bytes = CheckedProduct(ElementCount(WaitFor(slot)), ElementSize(slot.dtype));
  const bool is_huge =
      bytes >= kHugePage && bytes <= channel_->settings().most_message_bytes && slot.dtype != DType::kString;
  const Buffer room = is_huge ? Buffer::Allocate(bytes + kReplyEnvelopeBytes) : Buffer();
  Tensor fetched;
  Backlog backlog;
  Submit({.item = Returning("Identity", slot, {}), .inputs = {tensor}, .returned = &fetched, .room = room},
         backlog);
  // Fresh pages cost about as much as the transfer, and this thread has nothing else to do meanwhile.
#ifdef MADV_POPULATE_WRITE
  if (room) madvise(room.data(), room.size(), MADV_POPULATE_WRITE);
#endif
  backlog.Wait();
  if (fetched.dtype() != slot.dtype) {
    Fail(Code::kInternal, "the reply from {} does not fit the request: it has a {} tensor for one of {}",
         name(), fetched.dtype(), slot.dtype);
  }
  return fetched;
}

void Task::Define(std::span<const std::shared_ptr<const FunctionDef>> functions) {
  const std::lock_guard lock(functions_mutex_);
  for (const std::shared_ptr<const FunctionDef>& function : functions) {
    if (functions_.contains(function->signature.name)) continue;
    WireWriter writer;
    writer.Nested(item_field::kRegisterFunction,
                  [&] { WriteField(writer, register_field::kFunction, *function); });
    Run({.item = Outgoing(writer)});
    functions_.insert(function->signature.name);
  }
}

void Task::Forget(std::string_view function) {
  const std::lock_guard lock(functions_mutex_);
  if (functions_.erase(std::string(function)) == 0) return;
  WireWriter writer;
  writer.Nested(item_field::kRemoveFunction, [&] { writer.Bytes(kOnlyField, function); });
  try {
    Run({.item = Outgoing(writer)});
  } catch (const Error&) {
    // The function is gone from the context either way.
  }
}

void Task::Close(const Error& reason) {
  {
    const std::lock_guard lock(mutex_);
    closed_ = std::make_shared<Error>(reason);
  }
  channel_->CancelAll(reason);
}

void Task::Tick(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (closed_) return;
  for (size_t i = 0; i < lanes_.size(); ++i) {
    Flush(lanes_[i], lock);
    lock.lock();
  }
  lock.unlock();
  if (user_.keep_alive_period == Clock::duration::zero() || now - last_keep_alive_ < user_.keep_alive_period)
    return;
  last_keep_alive_ = now;
  channel_->Tell(method::kKeepAlive, RequestTo(context_id_));
}

}  // namespace millrace::remote
