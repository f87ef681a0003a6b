#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "cpu/plan/frame.h"
#include "gpu/driver.h"

// What a plan consists of. An address is an offset from one of a run's bases. So is a number: its base is 0,
// or the value of a loop's counter.

namespace millrace::gpu {

using cpu::Address;
using cpu::BufferId;
// Always dense. Its literal, if it has one, is in device memory.
using cpu::View;

struct Step;
using Steps = std::vector<Step>;

// A check as its error needs it, apart from the computation.
struct Failure {
  ir::Instruction predicate;
  ir::Instruction check;
  std::vector<std::variant<Tensor, View>> details;
};

// A status has the position in this many low bits. No array has more elements.
inline constexpr int kPositionBits = 56;
// The status of a run while no check has failed.
inline constexpr uint64_t kAllHold = UINT64_MAX;

struct LaunchKernel {
  int kernel;
  int64_t blocks;
  int threads;
  std::vector<Address> arguments;
  int address_count;
  // Its checks in order. Each lowers the run's status to its number and its first failing position.
  std::vector<std::unique_ptr<const Failure>> failures;
};

// Does nothing if the two turn out to be one.
struct CopyBytes {
  Address to;
  Address from;
  int64_t bytes;
};

struct CallVendor {
  std::shared_ptr<const VendorCall> call;
  Address left;
  Address right;
  Address result;
  Address workspace;
};

// Waits for the checks so far.
struct Verify {};

// The host does the counting, and so never waits for the device.
struct CountedLoop {
  struct Counter {
    BufferId base;
    int64_t start;
    int64_t step;
  };

  int64_t trips;
  std::vector<Counter> counters;
  Steps body;
};

struct WhileLoop {
  Steps condition;
  Address verdict;
  Steps body;
};

struct Branch {
  Address index;
  std::vector<Steps> branches;
};

// Steps that need nothing from the host but the addresses of the run, and so can be recorded.
struct Batch {
  Steps steps;
  bool has_checks;
};

// What a profiler says of a step.
struct CallInfo {
  std::string_view kind;
  std::shared_ptr<const std::vector<ir::OriginPtr>> origins;
  int64_t flops = 0;
  int64_t bytes = 0;
};

struct Step {
  std::variant<LaunchKernel, CopyBytes, CallVendor, Verify, CountedLoop, WhileLoop, Branch, Batch> action;
  CallInfo info;
};

// The same steps, with as many as possible in batches.
Steps InBatches(Steps steps);

}  // namespace millrace::gpu
