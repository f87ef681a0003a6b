#include "cpu/plan/plan.h"

#include <algorithm>

#include "base/float_mode.h"

namespace millrace::cpu {
namespace {

// Passes on the calls of a plan within a plan. The outer call then counts only from the end of the last.
class InnerCalls final : public ir::CallListener {
 public:
  explicit InnerCalls(ir::CallListener& listener) : listener_(listener) {}

  void OnCall(const ir::KernelCall& call) override {
    listener_.OnCall(call);
    last_end = call.end;
  }

  ir::KernelCall::Clock::time_point last_end;

 private:
  ir::CallListener& listener_;
};

}  // namespace

void Plan::RunTimed(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                    const Cancellation& cancellation, ir::CallListener* listener) const {
  if (pool_) {
    const ArenaPool::Lease lease(*pool_);
    RunIn(lease.data(), arguments, results, cancellation, listener);
  } else {
    alignas(kBufferAlignment) std::byte memory[kStackBytes];
    RunIn(memory, arguments, results, cancellation, listener);
  }
}

void Plan::RunIn(std::byte* memory, std::span<const Tensor* const> arguments, std::span<Tensor> results,
                 const Cancellation& cancellation, ir::CallListener* listener) const {
  auto* bases = reinterpret_cast<intptr_t*>(memory);
  for (size_t i = 0; i < arguments.size(); ++i) {
    bases[kFirstArgument + i] = reinterpret_cast<intptr_t>(arguments[i]->bytes());
  }
  PrepareResults(bases, arguments, results);
  RunCalls(memory, cancellation, listener, nullptr, results);
}

void Plan::RunWithin(const Frame& outer, std::span<const Address> arguments, std::byte* memory,
                     ir::CallListener* listener, Replica* replica) const {
  auto* bases = reinterpret_cast<intptr_t*>(memory);
  for (size_t i = 0; i < arguments.size(); ++i) {
    bases[kFirstArgument + i] = reinterpret_cast<intptr_t>(outer[arguments[i]]);
  }
  RunCalls(memory, outer.cancellation, listener, replica, {});
}

void Plan::RunCalls(std::byte* memory, const Cancellation& cancellation, ir::CallListener* listener,
                    Replica* replica, std::span<Tensor> results) const {
  auto* bases = reinterpret_cast<intptr_t*>(memory);
  bases[kAbsolute] = 0;
  bases[kArena] = reinterpret_cast<intptr_t>(memory + arena_offset_);
  for (const auto& [buffer, at] : memory_.placements) bases[buffer] = bases[at.buffer] + at.offset;

  const ScopedFloatMode mode;
  Frame frame = {bases,
                 workers_,
                 Scratch::In(memory + scratch_offset_, scratch_),
                 memory + tiles_offset_,
                 tile_bytes_,
                 cancellation,
                 nullptr,
                 replica};
  if (listener != nullptr) TimeCalls(frame, *listener);
  for (const size_t end = kernels_.size(); frame.next < end;) kernels_[frame.next++](frame);
  if (has_strings_) CopyStrings(frame, results);
}

void Plan::TimeCalls(Frame& frame, ir::CallListener& listener) const {
  InnerCalls inner(listener);
  frame.listener = &inner;
  while (frame.next < kernels_.size()) {
    const CallInfo& info = infos_[frame.next];
    inner.last_end = ir::KernelCall::Clock::now();
    kernels_[frame.next++](frame);
    const auto end = ir::KernelCall::Clock::now();
    // A reshape that needs a call is a copy, and the text of a comparison is just its direction.
    const std::string_view kind = info.opcode == ir::Opcode::kReshape ? "copy"
                                  : IsCompare(info.opcode)            ? "compare"
                                                                      : InfoOf(info.opcode).text;
    listener.OnCall({&info, kind, origins().subspan(info.first_origin, info.origin_count), info.flops,
                     info.bytes, inner.last_end, end});
  }
  frame.listener = nullptr;
}

void Plan::PrepareResults(intptr_t* bases, std::span<const Tensor* const> arguments,
                          std::span<Tensor> results) const {
  for (size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    const ir::Type& type = result.type;
    if (result.kind == Result::Kind::kConstant) {
      results[i] = result.constant;
    } else if (result.kind == Result::Kind::kArgument) {
      results[i] = arguments[result.argument]->Bitcast(type.dtype, type.dims);
    } else if (result.argument >= 0 && arguments[result.argument]->is_unique()) {
      results[i] = *arguments[result.argument];
    } else {
      results[i] = Tensor(type.dtype, type.dims);
    }
    if (result.kind == Result::Kind::kComputed) {
      bases[result.address.buffer] = reinterpret_cast<intptr_t>(results[i].bytes());
    }
  }
}

void Plan::CopyStrings(const Frame& frame, std::span<Tensor> results) const {
  for (size_t i = 0; i < results_.size(); ++i) {
    if (results_[i].kind != Result::Kind::kStrings) continue;
    std::copy_n(frame.At<const TString>(results_[i].address), results[i].size(), results[i].data<TString>());
  }
}

size_t Plan::footprint() const {
  // A typical call with its steps, records and placements.
  constexpr size_t kBytesPerCall = 768;
  size_t bytes =
      sizeof(*this) + inner_footprint_ + kernels_.size() * kBytesPerCall + results_.size() * sizeof(Result);
  // Weights, their packed copies and arenas are shared, and so would mostly stay.
  for (const Tensor& constant : constants_)
    bytes += sizeof(Tensor) + (constant.is_unique() ? constant.byte_size() : 0);
  return bytes;
}

}  // namespace millrace::cpu
