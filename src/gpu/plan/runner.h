#pragma once

#include <unordered_map>

#include "gpu/plan/steps.h"

namespace millrace::gpu {

// What has been recorded for one set of addresses. Null where the driver declined.
using Recordings = std::unordered_map<const Batch*, std::unique_ptr<Recording>>;

// Queues the steps of one run.
//
// Every kernel is safe on any data, so a run does not wait for each check: it reads one status for them all,
// when it must. If that tells of a failure, it has not yet written an argument. So it starts again, and this
// time stops at each check, to have the first error and its details.
class Runner {
 public:
  struct Setting {
    Driver& driver;
    const Library* library;
    std::vector<intptr_t> bases;
    Address status;
    const Cancellation& cancellation;
    // Either may be null.
    ir::CallListener* listener;
    Recordings* recordings;
  };

  explicit Runner(Setting setting) : run_(std::move(setting)) {}

  void Run(const Steps& steps);

 private:
  std::byte* At(Address address) const;
  template <typename T>
  T Read(Address address) const;

  void Queue(const Steps& steps);
  void Do(const LaunchKernel& launch);
  void Do(const CopyBytes& copy);
  void Do(const CallVendor& vendor);
  void Do(Verify verify);
  void Do(const CountedLoop& loop);
  void Do(const WhileLoop& loop);
  void Do(const Branch& branch);
  void Do(const Batch& batch);
  void ThrowIfFailed(const LaunchKernel& launch) const;

  Setting run_;
  std::vector<uint64_t> arguments_;
  bool has_unread_checks_ = false;
  bool stops_at_checks_ = false;
  bool is_in_batch_ = false;
};

}  // namespace millrace::gpu
