#include "gpu/cuda/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>

#include "base/workers.h"
#include "gpu/cuda/api.h"

namespace millrace::gpu::cuda {
namespace {

// This much source is about ten kernels and half a second, of which two thirds can run side by side.
constexpr size_t kLeastBytesToSplit = size_t{32} << 10;
constexpr int kMostThreads = 8;

const SharedLibrary& Nvrtc() try {
  static const auto* const kLibrary = new SharedLibrary(SharedLibrary::OfToolkit("libnvrtc"));
  return *kLibrary;
} catch (const Error& error) {
  throw error.Within("the GPU needs NVRTC from the CUDA toolkit, in LD_LIBRARY_PATH or CUDA_HOME");
}

#define MILLRACE_TRY_NVRTC(function, ...) MILLRACE_CUDA_FIND(Nvrtc(), function)(__VA_ARGS__)
#define MILLRACE_NVRTC(function, ...) CheckNvrtc(MILLRACE_TRY_NVRTC(function, __VA_ARGS__), #function)

void CheckNvrtc(nvrtcResult status, const char* call, std::string_view log = "") {
  if (status == NVRTC_SUCCESS) return;
  Fail(status == NVRTC_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal, "{} gave {}{}{}",
       call, MILLRACE_TRY_NVRTC(nvrtcGetErrorString, status), log.empty() ? "" : ": ", log);
}

std::string LogOf(nvrtcProgram program) {
  // The first errors say the most.
  constexpr size_t kLongest = 4000;
  size_t size = 0;
  MILLRACE_NVRTC(nvrtcGetProgramLogSize, program, &size);
  std::string log(size, '\0');
  MILLRACE_NVRTC(nvrtcGetProgramLog, program, log.data());
  return log.substr(0, std::min(log.find('\0'), kLongest));
}

// The device's own, or else the newest before it.
int NearestSupported(int architecture) {
  int count = 0;
  MILLRACE_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> ascending(count);
  MILLRACE_NVRTC(nvrtcGetSupportedArchs, ascending.data());
  const auto after = std::upper_bound(ascending.begin(), ascending.end(), architecture);
  if (after == ascending.begin())
    Fail(Code::kUnavailable, "this NVRTC no longer compiles for sm_{}; that of an older toolkit may",
         architecture);
  return after[-1];
}

}  // namespace

Compiler::Compiler(int architecture) {
  int major = 0;
  int minor = 0;
  MILLRACE_NVRTC(nvrtcVersion, &major, &minor);
  // NVRTC opens this by name alone, and so would miss it in a folder that the loader does not search.
  dlopen(fmt::format("{}/libnvrtc-builtins.so.{}.{}", Nvrtc().folder(), major, minor).c_str(), RTLD_LAZY);

  const int target = NearestSupported(architecture);
  gives_cubin_ = target == architecture;
  // As on the CPU: every operation rounds by itself, division and roots exactly, and subnormals are flushed.
  options_ = {fmt::format("--gpu-architecture={}_{}", gives_cubin_ ? "sm" : "compute", target),
              "--std=c++17",
              "--disable-warnings",
              "--fmad=false",
              "--prec-div=true",
              "--prec-sqrt=true",
              "--ftz=true"};
  // These leave out textures and the device runtime, which is quicker, and NVRTC's own copy of the disk
  // cache.
  if (std::pair(major, minor) >= std::pair(12, 4)) options_.emplace_back("--minimal");
  if (major >= 13) options_.emplace_back("--no-cache");

  can_split_ = major >= 13;
  name_ = fmt::format("NVRTC {}.{}", major, minor);
  for (const std::string& option : options_) name_ += " " + option;
}

std::string Compiler::Compile(std::string_view source) const {
  nvrtcProgram program = nullptr;
  MILLRACE_NVRTC(nvrtcCreateProgram, &program, std::string(source).c_str(), "millrace.cu", 0, nullptr,
                 nullptr);
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(
      &program, MILLRACE_CUDA_FIND(Nvrtc(), nvrtcDestroyProgram));

  std::vector<const char*> options;
  for (const std::string& option : options_) options.push_back(option.c_str());
  const std::string split = fmt::format("--split-compile={}", std::min(AvailableCores(), kMostThreads));
  if (can_split_ && source.size() >= kLeastBytesToSplit) options.push_back(split.c_str());
  const nvrtcResult status =
      MILLRACE_TRY_NVRTC(nvrtcCompileProgram, program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) CheckNvrtc(status, "nvrtcCompileProgram", LogOf(program));

  size_t size = 0;
  std::string binary;
  if (gives_cubin_) {
    MILLRACE_NVRTC(nvrtcGetCUBINSize, program, &size);
    binary.resize(size);
    MILLRACE_NVRTC(nvrtcGetCUBIN, program, binary.data());
  } else {
    // The size counts the NUL that the driver needs.
    MILLRACE_NVRTC(nvrtcGetPTXSize, program, &size);
    binary.resize(size);
    MILLRACE_NVRTC(nvrtcGetPTX, program, binary.data());
  }
  return binary;
}

}  // namespace millrace::gpu::cuda
