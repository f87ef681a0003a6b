#include "cpu/plan/plan.h"

#include <algorithm>

#include "base/float_mode.h"

namespace millrace::cpu {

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
  bases[kAbsolute] = 0;
  bases[kArena] = reinterpret_cast<intptr_t>(memory + arena_offset_);
  for (size_t i = 0; i < arguments.size(); ++i) {
    bases[kFirstArgument + i] = reinterpret_cast<intptr_t>(arguments[i]->bytes());
  }
  PrepareResults(bases, arguments, results);
  for (const auto& [buffer, at] : memory_.placements) bases[buffer] = bases[at.buffer] + at.offset;

  const ScopedFloatMode mode;
  Frame frame = {bases,       workers_,    memory + scratch_offset_, memory + tiles_offset_,
                 tile_bytes_, cancellation};
  if (listener != nullptr) TimeCalls(frame, *listener);
  for (const size_t end = kernels_.size(); frame.next < end;) kernels_[frame.next++](frame);
  if (has_strings_) CopyStrings(frame, results);
}

void Plan::TimeCalls(Frame& frame, ir::CallListener& listener) const {
  while (frame.next < kernels_.size()) {
    const CallInfo& info = infos_[frame.next];
    const auto start = ir::KernelCall::Clock::now();
    kernels_[frame.next++](frame);
    const auto end = ir::KernelCall::Clock::now();
    // A reshape that needs a call is a copy, and the text of a comparison is just its direction.
    const std::string_view kind = info.opcode == ir::Opcode::kReshape ? "copy"
                                  : IsCompare(info.opcode)            ? "compare"
                                                                      : InfoOf(info.opcode).text;
    listener.OnCall({&info, kind, origins().subspan(info.first_origin, info.origin_count), info.flops,
                     info.bytes, start, end});
  }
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
  size_t bytes = sizeof(*this) + kernels_.size() * kBytesPerCall + results_.size() * sizeof(Result);
  // Weights, their packed copies and arenas are shared, and so would mostly stay.
  for (const Tensor& constant : constants_)
    bytes += sizeof(Tensor) + (constant.is_unique() ? constant.byte_size() : 0);
  return bytes;
}

}  // namespace millrace::cpu
