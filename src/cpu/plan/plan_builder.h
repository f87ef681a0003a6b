#pragma once

#include <initializer_list>
#include <memory>
#include <span>

#include "cpu/plan/plan.h"

namespace millrace::cpu {

// Lists a plan's calls in the order in which they run.
class PlanBuilder {
 public:
  // A replicated plan is given a Frame::replica in every run.
  explicit PlanBuilder(Workers workers, bool is_replicated = false)
      : plan_(new Plan(workers)), is_replicated_(is_replicated) {}

  const Workers& workers() const { return plan_->workers_; }
  bool is_replicated() const { return is_replicated_; }
  Memory& memory() { return memory_; }

  // Must come first, for each parameter in order.
  View Argument(const ir::Type& type);
  // `literal` must outlive the builder; the plan keeps its elements.
  View Constant(const Tensor& literal);
  Address Retain(Tensor tensor);
  // Counts a plan that one of the calls keeps.
  void Own(const Plan& inner) { plan_->inner_footprint_ += inner.footprint(); }
  View Allocate(DType dtype, const Dims& dims);

  // What the calls from now on are part of, for the profiler.
  void BeginGroup(ir::Opcode opcode);
  void AddOrigin(const ir::OriginPtr& origin);

  // For the next call: `view` is memory that it reads or writes, and the others are what it needs of Frame.
  void Uses(const View& view);
  void NeedsScratch(ScratchSizes sizes) { plan_->scratch_ = plan_->scratch_.Or(sizes); }
  void NeedsTiles(int64_t bytes) { plan_->tile_bytes_ = std::max(plan_->tile_bytes_, bytes); }
  // Returns the call's position.
  size_t Emit(Kernel kernel, std::initializer_list<const View*> uses = {}, int64_t flops = 0);
  // For a jump whose target was not known yet.
  void Replace(size_t position, Kernel kernel) { plan_->kernels_[position] = std::move(kernel); }
  size_t position() const { return plan_->kernels_.size(); }

  // The two have the same shape, and must not overlap unless they are the same.
  void Copy(const View& to, const View& from);
  // A copy that the caller may write to. It costs nothing if `view` turns out not to be needed again.
  View Clone(const View& view);
  View Dense(const View& view) { return view.layout.is_dense() ? view : Clone(view); }
  // `update`, copied if it is a part of `array`: reading it later would keep the array from being reused.
  View Apart(const View& update, const View& array);
  // The value in a buffer that is kept for Memory::Claim: its own if that is movable, or else a copy.
  View Reserve(const View& view);
  // `scalar` in every element.
  void Fill(const View& to, const View& scalar);
  void Fill(const View& to, Tensor scalar);

  std::unique_ptr<Plan> Finish(std::span<const View> results, std::span<const ir::Donation> donations);

 private:
  Plan::Result DescribeResult(const View& view);

  std::unique_ptr<Plan> plan_;
  bool is_replicated_;
  Memory memory_;
  CallInfo group_;
  int64_t bytes_used_ = 0;
  int argument_count_ = 0;
};

}  // namespace millrace::cpu
