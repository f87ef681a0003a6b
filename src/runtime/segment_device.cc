#include "runtime/segment_device.h"

#include <algorithm>

#include "devices/discovery.h"
#include "devices/small_work.h"
#include "ops/expression.h"

namespace millrace::runtime {

void SegmentDevice::Add(const Step& step, std::span<const ir::InstructionPtr> instructions) {
  if (step.device == nullptr) return;
  const bool is_first = device_ == nullptr;
  device_ = step.device;
  may_stay_on_host_ &= step.is_device_optional;
  const auto can_run = [&](const ir::InstructionPtr& x) { return CanRun(*device_, *x); };
  if (device_ == &TheCpu() || std::ranges::all_of(instructions, can_run)) return;
  if (!is_first || !step.callees.empty()) throw ops::NotLowerable();
  device_ = &TheCpu();
  is_closed_ = true;
}

Device& SegmentDevice::Choose(const ir::Computation& computation, bool writes_variables) const {
  if (device_ == nullptr || device_ == &TheCpu() || !CanRun(*device_, computation)) return TheCpu();
  return may_stay_on_host_ && !writes_variables && IsSmallWork(computation) ? TheCpu() : *device_;
}

}  // namespace millrace::runtime
