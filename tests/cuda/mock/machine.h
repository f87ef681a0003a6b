#pragma once

#include <cuda.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

// A stand-in for libcuda, NVRTC, cuBLAS and cuDNN, as unkind as their documentation allows:
// - Nothing runs until somebody waits for it, so a missing wait, an early free or a reused buffer shows.
// - Device memory starts as NaNs, faults when the host touches it, and ends at a guard page.
// - A call that breaks a rule gets the documented status, or aborts where the outcome is undefined.
// - Kernels go through the real NVRTC, for sm_80 and sm_90. Then the host's compiler builds the same source,
//   and that runs, a block's threads taking turns.
//
// MOCK_CUDA_DEVICES  how many devices there are; 1 if unset
// MOCK_CUDA_MEMORY   the bytes of each; 1 GB if unset
// MOCK_CUDA_DRY      if 1, kernels are compiled by NVRTC alone, and they and the libraries' calls do nothing
// MOCK_CUDA_REPORT   a folder for each compilation's source, PTX and ptxas figures

using Work = std::function<void()>;

struct CUctx_st {
  size_t used_bytes = 0;
};

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUstream_st {
  CUcontext context;
  std::deque<Work> waiting;
  size_t done = 0;
  // Set while it captures.
  CUgraph capture = nullptr;
  bool is_spoiled = false;
};

namespace mock {

int64_t Setting(const char* variable, int64_t otherwise);
[[noreturn]] void Undefined(const std::string& what);

// Held for the whole of every call, which it counts by name.
class Call {
 public:
  explicit Call(const char* name);

 private:
  std::lock_guard<std::recursive_mutex> lock_;
};

// The thread's stack of contexts, and its top or null.
std::vector<CUcontext>& ContextStack();
CUcontext CurrentContext();

// Null if the current context's device is full.
void* Allocate(size_t bytes);
bool Free(void* block);
// Whether the bytes are within one block of the current context.
bool IsOnDevice(const void* start, size_t bytes);
// Whether the address is in a freed block, or another context's.
bool IsForeign(const void* address);

// Queues or captures it. The stream must be one of the current context's own.
CUresult Submit(CUstream stream, Work work);
// The same for arithmetic, which a dry run leaves out.
CUresult SubmitKernel(CUstream stream, Work work);
// Runs the stream until it has done `count` pieces of work in all.
void RunUntil(CUstream stream, size_t count);

}  // namespace mock

// How many calls of the function there have been, by its exported name.
extern "C" int mock_cuda_calls(const char* function);
