#include "eager/executor.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <unordered_set>

#include "base/threads.h"
#include "eager/lent_buffers.h"
#include "eager/shared_error.h"

namespace millrace::eager {
namespace {

constexpr size_t kMostQueuedBytes = Backlog::kMostBytes;
// Handing an op to another thread costs more than a microsecond, which is what this much data takes.
constexpr size_t kMostInlineBytes = size_t{4} << 10;
// A compiled client queues an op every few hundred nanoseconds. Once it pauses this long, its burst is over.
constexpr std::chrono::microseconds kBurstGap(3);
constexpr int kMostBurstGaps = 16;

bool IsSmallAndReady(const Handle* input) {
  return input->is_ready() && input->Wait().byte_size() <= kMostInlineBytes;
}

void RunNow(const PreparedOp& op, std::span<Handle* const> inputs, const NamedDevice& device,
            std::span<Handle*> outputs) {
  op.Run(inputs, [&](size_t i, Tensor& tensor, bool is_borrowed) {
    outputs[i] = new Handle(std::move(tensor), device, is_borrowed);
  });
}

void MakePending(const PreparedOp& op, const NamedDevice& device, std::span<Handle*> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = new Handle(op.node().output_types()[i].dtype, device);
}

// A list or a dataset keeps its inputs, and may die on the executor's thread, so it gets copies of lent
// memory.
Handles InputsToQueue(const PreparedOp& op, std::span<Handle* const> inputs) {
  Handles kept;
  for (Handle* input : inputs) {
    if (op.makes_objects() && input->is_ready() && input->Wait().buffer().is_adopted()) {
      auto* copy = new Handle(input->Wait().Clone(), input->device());
      kept.Add(copy);
      copy->Release();
    } else {
      kept.Add(input);
    }
  }
  return kept;
}

}  // namespace

// Knows the async executors. Never destroyed, since some may be deleted while the process exits.
class Executor::ForkHandlers {
 public:
  static ForkHandlers& Get() {
    static auto* const handlers = new ForkHandlers;
    return *handlers;
  }

  void Add(Executor* executor) {
    const std::lock_guard lock(mutex_);
    executors_.insert(executor);
  }

  void Remove(Executor* executor) {
    const std::lock_guard lock(mutex_);
    executors_.erase(executor);
  }

 private:
  ForkHandlers() {
    pthread_atfork([] { Get().Pause(); }, [] { Get().Resume(/*is_child=*/false); },
                   [] { Get().Resume(/*is_child=*/true); });
  }

  // Keeps every lock until Resume.
  void Pause() {
    mutex_.lock();
    for (Executor* executor : executors_) {
      executor->backlog_.WaitQuietly();
      std::unique_lock lock(executor->mutex_);
      executor->is_forking_ = true;
      executor->has_progress_.wait(lock, [&] { return executor->unfinished_ == 0; });
      lock.release();
    }
  }

  void Resume(bool is_child) {
    for (Executor* executor : executors_) {
      if (is_child) {
        // These know of threads that the child lacks, so even destroying them could block.
        std::construct_at(&executor->thread_);
        std::construct_at(&executor->has_work_);
        std::construct_at(&executor->has_progress_);
      }
      executor->is_forking_ = false;
      executor->mutex_.unlock();
      executor->has_progress_.notify_all();
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::unordered_set<Executor*> executors_;
};

Executor::Executor(bool is_async, int most_queued)
    : is_async_(is_async),
      most_queued_(most_queued > 0 ? most_queued : Backlog::kDefaultMostOps),
      backlog_(most_queued_) {
  if (is_async_) ForkHandlers::Get().Add(this);
}

Executor::~Executor() {
  if (is_async_) ForkHandlers::Get().Remove(this);
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  has_work_.notify_one();
  thread_.join();
  lent_buffers::Release();
}

void Executor::Execute(std::shared_ptr<const PreparedOp> op, std::span<Handle* const> inputs,
                       const NamedDevice& device, std::span<Handle*> outputs) {
  if (!is_async_) return RunNow(*op, inputs, device, outputs);
  lent_buffers::Release();
  const bool is_idle = unfinished_.load(std::memory_order_acquire) == 0;
  ThrowIfFailed();
  if (is_idle && op->scales_with_inputs() && std::all_of(inputs.begin(), inputs.end(), IsSmallAndReady)) {
    try {
      RunNow(*op, inputs, device, outputs);
    } catch (...) {
      RecordFailure();
      const auto error = SharedCurrentError();
      MakePending(*op, device, outputs);
      for (Handle* output : outputs) output->Poison(error);
    }
    return;
  }
  Handles kept = InputsToQueue(*op, inputs);
  MakePending(*op, device, outputs);
  try {
    Enqueue({std::move(op), std::move(kept), Handles(outputs)});
  } catch (...) {
    // Nothing would ever settle them.
    for (Handle*& output : outputs) std::exchange(output, nullptr)->Release();
    throw;
  }
}

void Executor::Enqueue(QueuedOp queued) {
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = StartThread([this] { Serve(); });
  has_progress_.wait(
      lock, [&] { return !is_forking_ && unfinished_ < most_queued_ && queued_bytes_ <= kMostQueuedBytes; });
  lent_buffers::BeginOp();
  try {
    for (const Handle* input : queued.inputs) {
      if (!input->is_ready()) continue;
      const Tensor& tensor = input->Wait();
      queued.input_bytes += tensor.byte_size();
      if (tensor.buffer().is_adopted()) lent_buffers::Hold(tensor.buffer());
    }
    queue_.push_back(std::move(queued));
  } catch (...) {
    lent_buffers::EndOps(1);
    throw;
  }
  queued_bytes_ += queue_.back().input_bytes;
  ++unfinished_;
  lock.unlock();
  has_work_.notify_one();
}

std::unique_lock<std::mutex> Executor::LockWhenIdle() {
  std::unique_lock lock(mutex_);
  has_progress_.wait(lock, [&] { return unfinished_ == 0; });
  return lock;
}

void Executor::WaitQuietly() {
  backlog_.WaitQuietly();
  LockWhenIdle();
}

void Executor::Wait() {
  backlog_.WaitQuietly();
  std::unique_lock lock = LockWhenIdle();
  const std::shared_ptr<const Error> error = error_;
  lock.unlock();
  lent_buffers::Release();
  if (error) throw *error;
  backlog_.Wait();
}

void Executor::ClearError() {
  backlog_.ClearError();
  if (!failed_) return;
  const std::unique_lock lock = LockWhenIdle();
  error_ = nullptr;
  failed_ = false;
}

void Executor::RecordFailure() {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = SharedCurrentError();
  failed_ = true;
}

void Executor::Serve() {
  std::vector<QueuedOp> batch;
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    // The more of a burst is in hand, the more can be fused.
    for (size_t seen = 0, gaps = 0; queue_.size() > seen && gaps < kMostBurstGaps; ++gaps) {
      seen = queue_.size();
      lock.unlock();
      for (const auto end = std::chrono::steady_clock::now() + kBurstGap;
           std::chrono::steady_clock::now() < end;) {
        // Waking may have put this thread on the client's core.
        std::this_thread::yield();
      }
      lock.lock();
    }
    batch.swap(queue_);
    lock.unlock();
    RunBatch(batch);
    batch.clear();
    lock.lock();
  }
}

void Executor::RunBatch(std::span<QueuedOp> batch) {
  while (!batch.empty() && !failed_) {
    try {
      size_t count = fuser_.TryRun(batch);
      if (count == 0) batch[count++].Run();
      Finish(batch.first(count));
      batch = batch.subspan(count);
    } catch (...) {
      RecordFailure();
    }
  }
  if (batch.empty()) return;
  // The error stays until these are finished, since ClearError waits for that.
  for (const QueuedOp& queued : batch) {
    for (Handle* output : queued.outputs) output->Poison(error_);
  }
  Finish(batch);
}

void Executor::Finish(std::span<QueuedOp> ops) {
  size_t bytes = 0;
  for (QueuedOp& queued : ops) bytes += std::exchange(queued, {}).input_bytes;
  lent_buffers::EndOps(ops.size());
  const std::lock_guard lock(mutex_);
  const bool was_full = unfinished_ >= most_queued_ || queued_bytes_ > kMostQueuedBytes;
  queued_bytes_ -= bytes;
  if ((unfinished_ -= ops.size()) == 0 || was_full) has_progress_.notify_all();
}

}  // namespace millrace::eager
