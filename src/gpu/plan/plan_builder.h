#pragma once

#include <string>

#include "base/hash.h"
#include "gpu/plan/plan.h"

namespace millrace::gpu {

// A kernel's source, around its name.
struct KernelSource {
  std::string before_name;
  std::string after_name;
};

// Lists a plan's steps in the order in which they run, and collects the source of their kernels.
class PlanBuilder {
 public:
  explicit PlanBuilder(Target& target) : plan_(new Plan(target)) {}

  Driver& driver() const { return plan_->target_.driver; }
  cpu::Memory& memory() { return memory_; }

  // For each parameter in order.
  View Argument(const ir::Type& type);
  View Constant(const Tensor& literal);
  View Allocate(DType dtype, const Dims& dims);
  // The uint64 that the kernels of checks lower.
  View Status();

  // What the calls from now on are part of, for the profiler.
  void BeginGroup(std::string_view kind, std::vector<ir::OriginPtr> origins = {});

  // The next step reads or writes it.
  void Uses(const View& view);
  // Returns the kernel's number, which is the same for the same source.
  int AddKernel(const KernelSource& source);
  void Call(decltype(Step::action) action, int64_t flops = 0);
  // For the steps that hold others, which `list` adds.
  Steps Nested(FunctionRef<void()> list);
  void Control(decltype(Step::action) action);

  void Copy(const View& to, const View& from);
  // A copy that the caller may write to. It costs nothing if `view` turns out not to be needed again.
  View Clone(const View& view);
  // The value in a buffer that is kept for Memory::Claim: its own if that is movable, or else a copy.
  View Reserve(const View& view);

  // Compiles the kernels.
  std::unique_ptr<Plan> Finish(std::span<const View> results, std::span<const ir::Donation> donations);

 private:
  Plan::Argument* ArgumentIn(const View& view);
  Plan::Result DescribeResult(const View& view);
  // Returns whether any result may lie on an argument.
  bool PlaceResults(std::span<const View> results, std::span<const ir::Donation> donations);
  void LoadLibrary();

  std::unique_ptr<Plan> plan_;
  cpu::Memory memory_;
  Steps steps_;
  CallInfo call_;

  std::optional<View> status_;
  int depth_ = 0;
  // How many of the outermost steps it takes to pass every check.
  size_t steps_with_checks_ = 0;
  size_t steps_before_nested_ = 0;

  StringMap<int> kernel_numbers_;
  std::vector<std::string> kernel_names_;
  std::string kernels_;
};

}  // namespace millrace::gpu
