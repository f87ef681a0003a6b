#pragma once

#include <memory>
#include <mutex>

#include "gpu/cuda/api.h"
#include "gpu/driver.h"

namespace millrace::gpu::cuda {

// A device's primary context, which the host's own CUDA code shares, and Millrace's stream in it. Safe from
// many threads, and never destroyed.
class Context {
 public:
  // Every call into CUDA is made within one. It leaves the thread as it found it. Throws FAILED_PRECONDITION
  // in a forked child.
  class Scope {
   public:
    explicit Scope(const Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  // Call it once CUDA has been initialised, which a child cannot inherit.
  static void WatchForForks();
  static void RefuseInChild();

  explicit Context(CUdevice device);

  // Where all work runs, in order.
  CUstream stream() const { return stream_; }
  // Where this thread's launches go: the stream, unless the thread is inside Record.
  CUstream target() const;
  void Synchronize() const;

  // As in Driver. Null too if CUDA gave the capture up, and then nothing has run.
  std::unique_ptr<Recording> Record(FunctionRef<void()> enqueue);

 private:
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  // Capturing the stream itself would take down other threads' work too.
  CUstream capture_stream_ = nullptr;
  std::mutex capturing_;
};

}  // namespace millrace::gpu::cuda
