#include "gpu/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace millrace::gpu::cuda {
namespace {

// The host takes about 25 us to fill a piece, against about 3 us to hand it over, and the device reads one
// while the host fills the next.
constexpr size_t kPieceBytes = size_t{256} << 10;
// Room for the inputs of a few runs before the host has to wait.
constexpr size_t kHalfBytes = size_t{4} << 20;
// Past this, the driver's own pipeline for pageable memory does as well.
constexpr size_t kLandingBytes = size_t{1} << 20;
// The copy engines are quickest from whole lines.
constexpr size_t kAlignment = 256;

}  // namespace

Staging::Staging(const Context& context) : context_(context) {
  const Context::Scope scope(context_);
  for (Half& half : halves_) MILLRACE_CUDA(cuEventCreate, &half.emptied, CU_EVENT_DISABLE_TIMING);
  void* pinned = nullptr;
  MILLRACE_CUDA(cuMemHostAlloc, &pinned, 2 * kHalfBytes + kLandingBytes, 0);
  halves_[0].start = static_cast<std::byte*>(pinned);
  halves_[1].start = halves_[0].start + kHalfBytes;
  landing_ = halves_[1].start + kHalfBytes;
}

std::byte* Staging::TakeRoom(size_t bytes) {
  if (used_ + bytes > kHalfBytes) {
    MILLRACE_CUDA(cuEventRecord, halves_[0].emptied, context_.stream());
    // An event that was never recorded has passed.
    MILLRACE_CUDA(cuEventSynchronize, halves_[1].emptied);
    std::swap(halves_[0], halves_[1]);
    used_ = 0;
  }
  std::byte* room = halves_[0].start + used_;
  used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return room;
}

void Staging::Upload(std::byte* to, const std::byte* host, size_t bytes) {
  const Context::Scope scope(context_);
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t piece = std::min(bytes - done, kPieceBytes);
    const std::lock_guard lock(uploading_);
    std::byte* room = TakeRoom(piece);
    std::memcpy(room, host + done, piece);
    MILLRACE_CUDA(cuMemcpyHtoDAsync, AddressOf(to + done), room, piece, context_.stream());
  }
}

void Staging::Download(std::byte* host, const std::byte* from, size_t bytes) {
  const Context::Scope scope(context_);
  std::unique_lock lock(downloading_, std::defer_lock);
  const bool is_staged = bytes <= kLandingBytes && lock.try_lock();
  if (bytes > 0)
    MILLRACE_CUDA(cuMemcpyDtoHAsync, is_staged ? landing_ : host, AddressOf(from), bytes, context_.stream());
  MILLRACE_CUDA(cuStreamSynchronize, context_.stream());
  if (is_staged) std::copy_n(landing_, bytes, host);
}

}  // namespace millrace::gpu::cuda
