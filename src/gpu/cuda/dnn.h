#pragma once

#include <memory>
#include <mutex>

#include "gpu/cuda/context.h"

struct cudnnContext;

namespace millrace::gpu::cuda {

// cuDNN's convolutions, in full precision and with the same bits on every run. Safe from many threads, and
// never destroyed.
class Dnn {
 public:
  class Convolution {
   public:
    virtual ~Convolution() = default;
    virtual size_t workspace_bytes() const = 0;
    // The filter is [outputs, spatial..., channels]. False if cuDNN refuses these addresses.
    virtual bool Enqueue(const std::byte* input, const std::byte* filter, std::byte* result,
                         std::byte* workspace) const = 0;
  };

  // Throws if the library is missing or does not start.
  explicit Dnn(const Context& context);

  // For a float32 or float64 convolution of one group, with no base dilation. Null if cuDNN has no way to do
  // it that keeps the rules.
  std::unique_ptr<Convolution> Prepare(const ir::Instruction& convolution);

 private:
  class Forward;

  const Context& context_;
  // A handle is for one thread at a time.
  std::mutex mutex_;
  cudnnContext* handle_ = nullptr;
};

}  // namespace millrace::gpu::cuda
