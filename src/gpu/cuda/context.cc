#include "gpu/cuda/context.h"

#include <pthread.h>

#include <atomic>
#include <exception>

namespace millrace::gpu::cuda {
namespace {

std::atomic<bool> is_forked = false;
thread_local const Context* recording_for = nullptr;

class Graph final : public Recording {
 public:
  Graph(const Context& context, CUgraphExec graph) : context_(context), graph_(graph) {}
  // CUDA lets a launch that is in flight finish first.
  ~Graph() override {
    IgnoringErrors([&] {
      const Context::Scope scope(context_);
      MILLRACE_CUDA(cuGraphExecDestroy, graph_);
    });
  }

  void Replay() const override {
    const Context::Scope scope(context_);
    const std::lock_guard lock(mutex_);
    MILLRACE_CUDA(cuGraphLaunch, graph_, context_.stream());
  }

 private:
  const Context& context_;
  CUgraphExec graph_;
  // CUDA does not guard a graph against threads.
  mutable std::mutex mutex_;
};

}  // namespace

void Context::WatchForForks() {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

void Context::RefuseInChild() {
  if (!is_forked.load(std::memory_order_relaxed)) return;
  Fail(Code::kFailedPrecondition,
       "CUDA cannot be used in the child of a process that had started it: fork before the first model is "
       "loaded, or set MILLRACE_DEVICE=CPU");
}

// The relaxed mode keeps a capture of the host's, on any thread, from forbidding Millrace's allocations and
// waits, and those from spoiling that capture.
Context::Scope::Scope(const Context& context) {
  RefuseInChild();
  MILLRACE_CUDA(cuCtxPushCurrent, context.context_);
  if (const CUresult status = MILLRACE_TRY_CUDA(cuThreadExchangeStreamCaptureMode, &mode_);
      status != CUDA_SUCCESS) {
    CUcontext popped = nullptr;
    MILLRACE_TRY_CUDA(cuCtxPopCurrent, &popped);
    FailOn(status, "cuThreadExchangeStreamCaptureMode");
  }
}

Context::Scope::~Scope() {
  IgnoringErrors([&] { MILLRACE_CUDA(cuThreadExchangeStreamCaptureMode, &mode_); });
  CUcontext popped = nullptr;
  IgnoringErrors([&] { MILLRACE_CUDA(cuCtxPopCurrent, &popped); });
}

Context::Context(CUdevice device) {
  RefuseInChild();
  MILLRACE_CUDA(cuDevicePrimaryCtxRetain, &context_, device);
  const Scope scope(*this);
  // Non-blocking: neither waits for the host's work on the default stream, nor holds it up.
  MILLRACE_CUDA(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  MILLRACE_CUDA(cuStreamCreate, &capture_stream_, CU_STREAM_NON_BLOCKING);
}

CUstream Context::target() const { return recording_for == this ? capture_stream_ : stream_; }

void Context::Synchronize() const {
  const Scope scope(*this);
  MILLRACE_CUDA(cuStreamSynchronize, stream_);
}

std::unique_ptr<Recording> Context::Record(FunctionRef<void()> enqueue) {
  Invariant(recording_for == nullptr, "recordings do not nest");
  const Scope scope(*this);
  std::unique_lock lock(capturing_);
  MILLRACE_CUDA(cuStreamBeginCapture, capture_stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr failure;
  recording_for = this;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  recording_for = nullptr;
  CUgraph graph = nullptr;
  // A host thread that waits for the whole device meanwhile spoils the capture, and fails the launches.
  if (MILLRACE_TRY_CUDA(cuStreamEndCapture, capture_stream_, &graph) != CUDA_SUCCESS || graph == nullptr)
    return nullptr;
  lock.unlock();

  CUgraphExec ready = nullptr;
  const bool is_ready =
      !failure && MILLRACE_TRY_CUDA(cuGraphInstantiateWithFlags, &ready, graph, 0) == CUDA_SUCCESS;
  std::unique_ptr<Recording> recording = is_ready ? std::make_unique<Graph>(*this, ready) : nullptr;
  MILLRACE_CUDA(cuGraphDestroy, graph);
  if (failure) std::rethrow_exception(failure);
  return recording;
}

}  // namespace millrace::gpu::cuda
