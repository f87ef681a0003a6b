#include "runtime/segment_device.h"

#include "devices/discovery.h"
#include "devices/small_work.h"
#include "runtime/tracer.h"

namespace millrace::runtime {

void SegmentDevice::Add(const Step& step, const ir::Builder& builder, size_t start) {
  if (step.device == nullptr) return;
  const bool is_first = device_ == nullptr;
  device_ = step.device;
  may_stay_on_host_ &= step.is_device_optional;
  const auto is_beyond_it = [&](const ir::Instruction& x) { return !CanRun(*device_, x); };
  if (device_ == &TheCpu() || !AnyFrom(builder, start, is_beyond_it)) return;
  if (!is_first || !step.callees.empty()) throw ops::NotLowerable();
  device_ = &TheCpu();
  is_closed_ = true;
}

Device& SegmentDevice::Choose(const ir::Computation& computation, bool writes_variables) const {
  if (device_ == nullptr || device_ == &TheCpu() || !CanRun(*device_, computation)) return TheCpu();
  return may_stay_on_host_ && !writes_variables && IsSmallWork(computation) ? TheCpu() : *device_;
}

}  // namespace millrace::runtime
