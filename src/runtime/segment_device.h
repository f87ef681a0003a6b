#pragma once

#include "ir/computation.h"
#include "runtime/program.h"

namespace millrace::runtime {

// Works out where a segment runs, as its steps are traced.
class SegmentDevice {
 public:
  bool Takes(const Step& step) const {
    return !is_closed_ && (device_ == nullptr || step.device == nullptr || step.device == device_);
  }
  // If the step's instructions need a dtype that its device lacks, it must
  // run alone on the CPU or, if it is a loop or a branch, be driven from the host. This throws NotLowerable
  // to bring that about.
  void Add(const Step& step, std::span<const ir::InstructionPtr> instructions);
  void NoteArgument(const Tensor& tensor) { may_stay_on_host_ &= tensor.is_on_host(); }

  Device& Choose(const ir::Computation& computation, bool writes_variables) const;

 private:
  Device* device_ = nullptr;
  bool is_closed_ = false;
  // Whether nobody asked for the device, and no argument lies there.
  bool may_stay_on_host_ = true;
};

}  // namespace millrace::runtime
