#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "devices/device.h"

namespace millrace::gpu {

struct Dialect;

// Compiled kernels, loaded on a device.
class Library {
 public:
  virtual ~Library() = default;
};

// A grid of one dimension. Each argument is a device address or an int64.
struct Launch {
  const Library* library;
  // The position among the names that the library was loaded with.
  int kernel;
  int64_t blocks;
  int threads_per_block;
  std::span<const uint64_t> arguments;
  // The addresses come first.
  int address_count = 0;
};

// A product or convolution that the vendor's library has prepared.
class VendorCall {
 public:
  virtual ~VendorCall() = default;
  virtual size_t workspace_bytes() const = 0;
  virtual void Enqueue(const std::byte* left, const std::byte* right, std::byte* result,
                       std::byte* workspace) const = 0;
};

// Launches and copies, fixed with all their addresses, that can be queued again as one.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void Replay() const = 0;
};

// All that differs between CUDA and SYCL on the host: one device, with one stream that runs in order. Safe
// from many threads. Failures are Errors.
class Driver {
 public:
  struct Limits {
    int threads_per_block;
    size_t shared_bytes_per_block;
  };

  virtual ~Driver() = default;

  virtual const Device::Description& description() const = 0;
  virtual const Limits& limits() const = 0;
  virtual const Dialect& dialect() const = 0;

  // Null if the device is full. Free waits for the work that may still use the block.
  virtual std::byte* Allocate(size_t bytes) = 0;
  virtual void Free(std::byte* block) noexcept = 0;

  // As in DeviceMemory.
  virtual void Upload(std::byte* to, const std::byte* host, size_t bytes) = 0;
  virtual void Download(std::byte* host, const std::byte* from, size_t bytes) = 0;
  virtual void Copy(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void Enqueue(const Launch& launch) = 0;
  virtual void Synchronize() = 0;

  // The compiler, its version and options, and the architecture: with the source, the key of the disk cache.
  virtual std::string CompilerName() const = 0;
  virtual std::string Compile(std::string_view source) = 0;
  // Takes what Compile gave, perhaps in an earlier process.
  virtual std::unique_ptr<Library> Load(std::string_view binary, std::span<const std::string> kernels) = 0;

  // For a dot or a convolution whose operands and result are dense, though each operand of a dot may have its
  // last two axes swapped in memory. Null where the emitted kernel is to do it.
  virtual std::unique_ptr<VendorCall> AskVendor(const ir::Instruction& /*product*/, bool /*left_is_swapped*/,
                                                bool /*right_is_swapped*/) {
    return nullptr;
  }

  // Takes down, without running them, the launches, device copies and vendor calls that `enqueue` makes on
  // this thread. Null, with `enqueue` not called, if the API cannot.
  virtual std::unique_ptr<Recording> Record(FunctionRef<void()> /*enqueue*/) { return nullptr; }
};

}  // namespace millrace::gpu
