#include "gpu/plan/plan_builder.h"

#include "gpu/dialect.h"
#include "gpu/emitter/prelude.h"
#include "gpu/runtime/kernel_cache.h"

namespace millrace::gpu {

View PlanBuilder::Argument(const ir::Type& type) {
  const BufferId buffer = memory_.External(type.size() * static_cast<int64_t>(ElementSize(type.dtype)));
  plan_->arguments_.push_back({buffer});
  return {type.dtype, {buffer}, cpu::Layout::Dense(type.dims)};
}

Plan::Argument* PlanBuilder::ArgumentIn(const View& view) {
  std::vector<Plan::Argument>& arguments = plan_->arguments_;
  const size_t position = arguments.empty() ? 0 : view.base.buffer - arguments[0].buffer;
  return position < arguments.size() ? &arguments[position] : nullptr;
}

View PlanBuilder::Constant(const Tensor& literal) {
  if (literal.size() == 0) return Allocate(literal.dtype(), literal.dims());
  const Tensor& copy = *plan_->constants_.emplace_back(plan_->target_.constants.Share(literal));
  return {literal.dtype(), Address::Of(copy.bytes()), cpu::Layout::Dense(literal.dims()), &copy};
}

View PlanBuilder::Allocate(DType dtype, const Dims& dims) {
  View view = {dtype, {}, cpu::Layout::Dense(dims)};
  if (view.size() > 0) view.base.buffer = memory_.Allocate(view.byte_size());
  return view;
}

View PlanBuilder::Status() {
  if (!status_) status_ = View{DType::kU64, {memory_.External(sizeof(kAllHold))}};
  return *status_;
}

void PlanBuilder::BeginGroup(std::string_view kind, std::vector<ir::OriginPtr> origins) {
  call_ = {kind, std::make_shared<const std::vector<ir::OriginPtr>>(std::move(origins))};
}

void PlanBuilder::Uses(const View& view) {
  if (view.size() == 0) return;
  memory_.Touch(view.base.buffer);
  if (Plan::Argument* argument = ArgumentIn(view)) argument->is_read = true;
  call_.bytes += std::min(view.byte_size(), INT64_MAX - call_.bytes);
}

int PlanBuilder::AddKernel(const KernelSource& source) {
  const auto [known, is_new] =
      kernel_numbers_.emplace(source.before_name + source.after_name, static_cast<int>(kernel_names_.size()));
  if (is_new) {
    kernel_names_.push_back(fmt::format("kernel{}", known->second));
    kernels_ += source.before_name + kernel_names_.back() + source.after_name;
  }
  return known->second;
}

void PlanBuilder::Call(decltype(Step::action) action, int64_t flops) {
  if (const auto* launch = std::get_if<LaunchKernel>(&action);
      launch != nullptr && !launch->failures.empty()) {
    memory_.NoteMayFail();
    steps_with_checks_ = (depth_ == 0 ? steps_.size() : steps_before_nested_) + 1;
  }
  steps_.push_back({std::move(action), {call_.kind, call_.origins, flops, std::exchange(call_.bytes, 0)}});
  ++plan_->step_count_;
  memory_.EndCall();
}

void PlanBuilder::Control(decltype(Step::action) action) {
  steps_.push_back({std::move(action)});
  ++plan_->step_count_;
  memory_.EndCall();
}

Steps PlanBuilder::Nested(FunctionRef<void()> list) {
  Steps outer = std::exchange(steps_, {});
  if (depth_++ == 0) steps_before_nested_ = outer.size();
  list();
  --depth_;
  return std::exchange(steps_, std::move(outer));
}

void PlanBuilder::Copy(const View& to, const View& from) {
  if (to.size() == 0) return;
  Uses(to);
  Uses(from);
  Call(CopyBytes{to.base, from.base, to.byte_size()});
}

// Unlike the CPU's, the copy is not skipped for an argument ahead of a check: a run that fails must find its
// arguments unchanged.
View PlanBuilder::Clone(const View& view) {
  View copy = Allocate(view.dtype, view.dims());
  if (memory_.IsWhole(view)) memory_.AllowOverwrite(copy.base.buffer, view.base.buffer);
  Copy(copy, view);
  return copy;
}

View PlanBuilder::Reserve(const View& view) {
  View own = memory_.IsMovable(view) ? view : Clone(view);
  memory_.Reserve(own.base.buffer);
  return own;
}

Plan::Result PlanBuilder::DescribeResult(const View& view) {
  Plan::Result result = {{view.dtype, view.dims()}};
  if (view.size() == 0) {
    result.constant = Tensor::AllocateIn(plan_->target_.memory, view.dtype, view.dims());
  } else if (view.literal != nullptr) {
    result.constant = *view.literal;
  } else if (Plan::Argument* argument = ArgumentIn(view)) {
    Uses(view);
    result.argument = static_cast<int>(argument - plan_->arguments_.data());
  } else {
    result.buffer = Reserve(view).base.buffer;
  }
  return result;
}

bool PlanBuilder::PlaceResults(std::span<const View> results, std::span<const ir::Donation> donations) {
  BeginGroup("copy");
  for (const View& view : results) plan_->results_.push_back(DescribeResult(view));
  for (const Plan::Result& result : plan_->results_) {
    // An argument that is a result stays in use to the end.
    if (result.argument >= 0) memory_.Touch(plan_->arguments_[result.argument].buffer);
    if (result.buffer) memory_.Touch(*result.buffer);
  }
  for (const ir::Donation& donation : donations) {
    Plan::Result& result = plan_->results_[donation.result];
    if (result.buffer && plan_->arguments_[donation.parameter].is_read) result.argument = donation.parameter;
  }
  bool donates = false;
  for (size_t i = 0; i < results.size(); ++i) {
    Plan::Result& result = plan_->results_[i];
    if (!result.buffer) continue;
    const BufferId target = memory_.External(results[i].byte_size());
    const BufferId value = std::exchange(*result.buffer, target);
    if (result.argument >= 0 && memory_.Claim(target, value, plan_->arguments_[result.argument].buffer)) {
      donates = true;
    } else {
      result.argument = -1;
      memory_.Claim(target, value, target);
    }
  }
  return donates;
}

void PlanBuilder::LoadLibrary() {
  if (kernels_.empty()) return;
  const bool has_complex = kernels_.find("c64") != std::string::npos ||
                           kernels_.find("c128") != std::string::npos ||
                           kernels_.find("Complex") != std::string::npos;
  const std::string source = fmt::format("{}{}{}{}", driver().dialect().prelude, RealPrelude(),
                                         has_complex ? ComplexPrelude() : "", kernels_);
  plan_->library_ = LoadKernels(driver(), source, kernel_names_);
}

std::unique_ptr<Plan> PlanBuilder::Finish(std::span<const View> results,
                                          std::span<const ir::Donation> donations) {
  const bool donates = PlaceResults(results, donations);
  cpu::MemoryLayout& layout = plan_->memory_ = memory_.Finish();
  if (status_) {
    static const auto* const kClear = new Tensor(Tensor::Scalar(kAllHold));
    plan_->status_ = status_->base;
    layout.placements.push_back({status_->base.buffer, {cpu::kArena, layout.arena_bytes}});
    layout.arena_bytes += status_->byte_size();
    // As late as it can be, which keeps the device busy for longest.
    steps_.insert(donates ? steps_.begin() + static_cast<ptrdiff_t>(steps_with_checks_) : steps_.end(),
                  {Verify()});
    steps_.insert(steps_.begin(), {CopyBytes{status_->base, Constant(*kClear).base, status_->byte_size()}});
  }
  plan_->steps_ = InBatches(std::move(steps_));
  LoadLibrary();
  return std::move(plan_);
}

}  // namespace millrace::gpu
