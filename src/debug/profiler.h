#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/executable.h"
#include "proto/run_metadata.h"

namespace millrace::debug {

// Adds up the time of each kernel over some runs, and keeps the calls of the last. Times are in seconds.
class Profiler final : public ir::CallListener {
 public:
  struct Kernel {
    std::string kind;
    // What was fused into it. Holding these also keeps their addresses, which tell kernels apart, unique.
    std::vector<ir::OriginPtr> nodes;
    // Over all calls.
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;
  };
  struct Event {
    size_t kernel;
    // From the start of the run.
    double start;
    double seconds;
  };

  void BeginRun();
  void OnCall(const ir::KernelCall& call) override;

  int64_t runs() const { return runs_; }
  // In the order of their first calls.
  const std::vector<Kernel>& kernels() const { return kernels_; }
  const std::vector<Event>& events() const { return events_; }

  // The last run in the Trace Event format, which Perfetto and chrome://tracing open.
  std::string ToTrace() const;
  // The last run by node. The first node of a fused kernel has all its time.
  RunMetadata ToMetadata() const;

 private:
  int64_t runs_ = 0;
  ir::KernelCall::Clock::time_point start_;
  int64_t start_micros_ = 0;
  std::vector<Kernel> kernels_;
  std::map<std::pair<const void*, const ir::Origin*>, size_t> positions_;
  std::vector<Event> events_;
};

}  // namespace millrace::debug
