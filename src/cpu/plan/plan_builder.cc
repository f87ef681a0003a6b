#include "cpu/plan/plan_builder.h"

#include <algorithm>

#include "cpu/kernels/strided_copy.h"

namespace millrace::cpu {

namespace {

// A program may read whole blocks from the last row of a product in scratch memory.
constexpr int64_t kScratchSlack = 128;
// For lists that would otherwise grow several times even in a small plan.
constexpr size_t kFirstRoom = 8;

}  // namespace

View PlanBuilder::Argument(const ir::Type& type) {
  ++argument_count_;
  return {type.dtype, {memory_.External(type.size() * ElementSize(type.dtype))}, Layout::Dense(type.dims)};
}

View PlanBuilder::Constant(const Tensor& literal) {
  return {literal.dtype(), Retain(literal), Layout::Dense(literal.dims()), &literal};
}

Address PlanBuilder::Retain(Tensor tensor) {
  if (plan_->constants_.empty()) plan_->constants_.reserve(kFirstRoom);
  return Address::Of(plan_->constants_.emplace_back(std::move(tensor)).bytes());
}

View PlanBuilder::Allocate(DType dtype, const Dims& dims) {
  View view = {dtype, {}, Layout::Dense(dims)};
  if (view.size() > 0) view.base.buffer = memory_.Allocate(view.byte_size());
  return view;
}

void PlanBuilder::BeginGroup(ir::Opcode opcode) {
  if (plan_->kernels_.empty()) {
    plan_->kernels_.reserve(kFirstRoom);
    plan_->infos_.reserve(kFirstRoom);
    plan_->origins_.reserve(kFirstRoom);
  }
  group_ = {.opcode = opcode, .first_origin = static_cast<int32_t>(plan_->origins_.size())};
}

void PlanBuilder::AddOrigin(const ir::OriginPtr& origin) {
  if (!origin || (group_.origin_count > 0 && plan_->origins_.back() == origin)) return;
  plan_->origins_.push_back(origin);
  ++group_.origin_count;
}

void PlanBuilder::Uses(const View& view) {
  memory_.Touch(view.base.buffer);
  int64_t bytes = view.base.buffer != kCurrentBlock ? view.element_size() : 0;
  for (size_t i = 0; i < view.dims().size(); ++i) bytes *= view.layout.strides[i] != 0 ? view.dims()[i] : 1;
  bytes_used_ += std::min(bytes, INT64_MAX - bytes_used_);
}

size_t PlanBuilder::Emit(Kernel kernel, std::initializer_list<const View*> uses, int64_t flops) {
  for (const View* view : uses) Uses(*view);
  memory_.EndCall();
  CallInfo& info = plan_->infos_.emplace_back(group_);
  info.flops = flops;
  info.bytes = std::exchange(bytes_used_, 0);
  plan_->kernels_.push_back(std::move(kernel));
  return position() - 1;
}

void PlanBuilder::Copy(const View& to, const View& from) {
  if (to.size() == 0) return;
  Emit(
      [copy = StridedCopy(to.layout, from.layout, to.element_size()), target = to.address(),
       source = from.address(), is_alike = to.layout.is_dense() && from.layout.is_dense()](Frame& frame) {
        if (!is_alike || frame[target] != frame[source])
          copy.Run(frame[target], frame[source], frame.workers);
      },
      {&to, &from});
}

View PlanBuilder::Clone(const View& view) {
  View copy = Allocate(view.dtype, view.dims());
  if (memory_.IsWhole(view)) memory_.AllowSkippingCopy(copy.base.buffer, view.base.buffer);
  Copy(copy, view);
  return copy;
}

View PlanBuilder::Apart(const View& update, const View& array) {
  const bool overlap =
      array.base.buffer != kAbsolute && memory_.Overlap(array.base.buffer, update.base.buffer);
  return overlap ? Clone(update) : update;
}

View PlanBuilder::Reserve(const View& view) {
  View own = memory_.IsMovable(view) ? view : Clone(view);
  memory_.Reserve(own.base.buffer);
  return own;
}

void PlanBuilder::Fill(const View& to, const View& scalar) {
  Copy(to, scalar.With({to.dims(), Dims(to.dims().size()), scalar.layout.offset}));
}

void PlanBuilder::Fill(const View& to, Tensor scalar) { Fill(to, View{to.dtype, Retain(std::move(scalar))}); }

Plan::Result PlanBuilder::DescribeResult(const View& view) {
  using Kind = Plan::Result::Kind;
  ir::Type type = {view.dtype, view.dims()};
  const int argument = view.base.buffer - Plan::kFirstArgument;
  if (view.size() == 0) return {Kind::kConstant, type, {}, -1, Tensor(type.dtype, type.dims)};
  if (view.literal != nullptr && view.size() == view.literal->size() && view.layout.is_dense()) {
    return {Kind::kConstant, type, {}, -1, view.literal->Bitcast(type.dtype, type.dims)};
  }
  if (argument >= 0 && argument < argument_count_ && memory_.IsWhole(view)) {
    return {Kind::kArgument, std::move(type), view.base, argument};
  }
  if (view.dtype == DType::kString) return {Kind::kStrings, std::move(type), Dense(view).address()};
  return {Kind::kComputed, std::move(type), Reserve(view).base};
}

std::unique_ptr<Plan> PlanBuilder::Finish(std::span<const View> results,
                                          std::span<const ir::Donation> donations) {
  using Kind = Plan::Result::Kind;
  Plan& plan = *plan_;
  BeginGroup(ir::Opcode::kReshape);
  plan.results_.reserve(results.size());
  for (const View& view : results) plan.results_.push_back(DescribeResult(view));
  for (const Plan::Result& result : plan.results_) memory_.Touch(result.address.buffer);
  // The run's own is_unique() keeps an argument from being given to two results.
  for (const ir::Donation& donation : donations) {
    Plan::Result& result = plan.results_[donation.result];
    if (result.kind == Kind::kComputed) result.argument = donation.parameter;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Plan::Result& result = plan.results_[i];
    plan.has_strings_ |= result.kind == Kind::kStrings;
    if (result.kind != Kind::kComputed) continue;
    const BufferId target = memory_.External(results[i].byte_size());
    const BufferId value = std::exchange(result.address.buffer, target);
    if (result.argument >= 0 && memory_.Claim(target, value, Plan::kFirstArgument + result.argument))
      continue;
    result.argument = -1;
    memory_.Claim(target, value, target);
  }

  plan.memory_ = memory_.Finish();
  plan.tiles_offset_ = RoundUp(plan.memory_.buffer_count * sizeof(intptr_t), kBufferAlignment);
  plan.scratch_offset_ = plan.tiles_offset_ + plan.tile_bytes_ * workers().count();
  const int64_t scratch_bytes = plan.scratch_.Bytes(workers().count());
  plan.arena_offset_ = plan.scratch_offset_ + (scratch_bytes > 0 ? scratch_bytes + kScratchSlack : 0);
  if (plan.run_bytes() > Plan::kStackBytes) plan.pool_ = ArenaPool::For(plan.run_bytes());
  return std::move(plan_);
}

}  // namespace millrace::cpu
