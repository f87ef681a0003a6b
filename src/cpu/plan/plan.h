#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cpu/plan/arena_pool.h"
#include "cpu/plan/memory.h"
#include "ir/executable.h"

namespace millrace::cpu {

// What a profiler says of a call.
struct CallInfo {
  ir::Opcode opcode = ir::Opcode::kParameter;
  // A range of Plan::origins().
  int32_t first_origin = 0;
  int32_t origin_count = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
};

// A flat list of prepared kernel calls over one arena. Loops and branches are jumps in the list.
class Plan final : public ir::Executable {
 public:
  struct Result {
    enum class Kind {
      kComputed,  // The calls write it at `address`, over `argument` if that is not -1 and is unique.
      kArgument,  // It shares the buffer of `argument`.
      kConstant,
      kStrings,  // It is copied from the borrowed strings at `address`, after the last call.
    };
    Kind kind;
    ir::Type type;
    Address address;
    int argument = -1;
    Tensor constant;
  };

  void RunTimed(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                const Cancellation& cancellation, ir::CallListener* listener) const override;
  size_t footprint() const override;

  // For a plan without results that a call of another runs, on arrays of that one, in run_bytes() of memory.
  void RunWithin(const Frame& outer, std::span<const Address> arguments, std::byte* memory,
                 ir::CallListener* listener, Replica* replica) const;
  int64_t run_bytes() const { return arena_offset_ + memory_.arena_bytes; }

  std::span<const CallInfo> calls() const { return infos_; }
  std::span<const ir::OriginPtr> origins() const { return origins_; }
  int64_t arena_bytes() const { return memory_.arena_bytes; }

 private:
  friend class PlanBuilder;

  // Argument i is this buffer plus i.
  static constexpr BufferId kFirstArgument = kCurrentBlock + 1;
  // A run that needs no more than this works on the stack.
  static constexpr int64_t kStackBytes = 16 << 10;

  explicit Plan(Workers workers) : workers_(workers) {}

  void RunIn(std::byte* memory, std::span<const Tensor* const> arguments, std::span<Tensor> results,
             const Cancellation& cancellation, ir::CallListener* listener) const;
  // The bases of the arguments and results must be set.
  void RunCalls(std::byte* memory, const Cancellation& cancellation, ir::CallListener* listener,
                Replica* replica, std::span<Tensor> results) const;
  void TimeCalls(Frame& frame, ir::CallListener& listener) const;
  void PrepareResults(intptr_t* bases, std::span<const Tensor* const> arguments,
                      std::span<Tensor> results) const;
  void CopyStrings(const Frame& frame, std::span<Tensor> results) const;

  Workers workers_;
  std::vector<Kernel> kernels_;
  std::vector<Result> results_;
  bool has_strings_ = false;
  MemoryLayout memory_;
  // A run's memory is the table of bases, the workers' tiles, the scratch, and the arena.
  int64_t tiles_offset_ = 0;
  int64_t tile_bytes_ = 0;
  int64_t scratch_offset_ = 0;
  ScratchSizes scratch_;
  int64_t arena_offset_ = 0;
  std::shared_ptr<ArenaPool> pool_;  // None if the stack will do.
  std::vector<Tensor> constants_;
  size_t inner_footprint_ = 0;
  std::vector<CallInfo> infos_;
  std::vector<ir::OriginPtr> origins_;
};

}  // namespace millrace::cpu
