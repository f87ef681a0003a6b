#pragma once

#include <list>
#include <mutex>

#include "cpu/plan/memory.h"
#include "gpu/plan/runner.h"
#include "gpu/plan/target.h"

namespace millrace::gpu {

// Kernels read and write this many bytes at once, so every buffer is aligned to it.
inline constexpr int64_t kVectorBytes = 16;

// Steps over one arena. Each run takes its own from the pool, and can give it back as soon as the steps are
// queued.
class Plan final : public ir::Executable {
 public:
  void RunTimed(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                const Cancellation& cancellation, ir::CallListener* listener) const override;
  size_t footprint() const override;

 private:
  friend class PlanBuilder;

  struct Result {
    ir::Type type;
    // Where the steps write it, over `argument` if that is not -1 and is unique. Without a buffer it is that
    // argument, or else the constant.
    std::optional<BufferId> buffer;
    int argument = -1;
    Tensor constant;
  };
  struct Argument {
    BufferId buffer;
    bool is_read = false;
  };
  struct Replay {
    std::vector<intptr_t> bases;
    std::shared_ptr<Recordings> recordings;
  };

  explicit Plan(Target& target) : target_(target) {}

  Tensor Usable(const Tensor& argument) const;
  Tensor Prepare(const Result& result, const Tensor* argument) const;
  std::shared_ptr<Recordings> RecordingsAt(const std::vector<intptr_t>& bases) const;

  Target& target_;
  std::shared_ptr<Library> library_;
  Steps steps_;
  size_t step_count_ = 0;
  std::vector<Argument> arguments_;
  std::vector<Result> results_;
  std::vector<std::shared_ptr<const Tensor>> constants_;
  cpu::MemoryLayout memory_;
  Address status_;

  mutable std::mutex mutex_;
  // The most recently used comes first.
  mutable std::list<Replay> replays_;
};

}  // namespace millrace::gpu
