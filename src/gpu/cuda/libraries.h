#pragma once

#include <string>
#include <string_view>

namespace millrace::gpu::cuda {

// One of NVIDIA's libraries. It is never closed.
class SharedLibrary {
 public:
  // Looks where the loader does, and then where NVIDIA's installers put it. Throws UNAVAILABLE.
  explicit SharedLibrary(const std::string& file);
  // "<stem>.so.N" of the newest toolkit that both the driver and this code can use.
  static SharedLibrary OfToolkit(std::string_view stem);

  // Throws UNAVAILABLE.
  void* Find(const char* function) const;
  std::string folder() const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

// Whether MILLRACE_CUDA_DISABLE lists it: "cublas", "cudnn" or "graphs".
bool IsDisabled(std::string_view feature);

}  // namespace millrace::gpu::cuda

#define MILLRACE_CUDA_QUOTE(text) #text
// The function that NVIDIA's header declares, to be called. The header's macros choose its version, as they
// do for a program that links it: cuMemAlloc is cuMemAlloc_v2.
#define MILLRACE_CUDA_FIND(library, function)                                                   \
  [] {                                                                                          \
    static const auto kFound =                                                                  \
        reinterpret_cast<decltype(&(function))>((library).Find(MILLRACE_CUDA_QUOTE(function))); \
    return kFound;                                                                              \
  }()
