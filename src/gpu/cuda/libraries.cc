#include "gpu/cuda/libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <optional>
#include <vector>

#include "base/text.h"
#include "gpu/cuda/api.h"

namespace millrace::gpu::cuda {
namespace {

std::vector<std::string> PathsOf(const std::string& file) {
  std::vector<std::string> paths = {file};
  // NVIDIA's wheels, as tools/dev/cuda.sh installs them and as they lie beside Millrace's own.
  for (const char* wheel : {"nvidia-wheels/nvidia/cu13", "nvidia-wheels/nvidia/cudnn", "../nvidia/cu13",
                            "../nvidia/cudnn", "../nvidia/cuda_nvrtc", "../nvidia/cublas"})
    paths.push_back(fmt::format("$ORIGIN/../{}/lib/{}", wheel, file));
  // Containers get the driver in the last.
  const char* home = secure_getenv("CUDA_HOME");
  for (const char* root : {home, "/usr/local/cuda", "/usr/local/nvidia"}) {
    if (root == nullptr || *root != '/') continue;
    for (const char* folder : {"lib64", "lib"}) paths.push_back(fmt::format("{}/{}/{}", root, folder, file));
  }
  return paths;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& file) : file_(file) {
  std::string reason;
  for (const std::string& path : PathsOf(file)) {
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    const char* text = dlerror();
    if (reason.empty() && text != nullptr) reason = text;
  }
  throw Error(Code::kUnavailable, reason);
}

SharedLibrary SharedLibrary::OfToolkit(std::string_view stem) {
  // The functions that are used are the same in both.
  constexpr int kOldest = 12;
  constexpr int kNewest = 13;
  int version = 0;
  MILLRACE_CUDA(cuDriverGetVersion, &version);
  std::optional<Error> first;
  for (int major = std::min(version / 1000, kNewest); major >= kOldest; --major) {
    try {
      return SharedLibrary(fmt::format("{}.so.{}", stem, major));
    } catch (const Error& error) {
      if (!first) first = error;
    }
  }
  if (first) throw *first;
  Fail(Code::kUnavailable, "NVIDIA's driver is for CUDA {}, and {} or later is needed", version / 1000,
       kOldest);
}

void* SharedLibrary::Find(const char* function) const {
  void* found = dlsym(handle_, function);
  if (found == nullptr) Fail(Code::kUnavailable, "{} has no function {}", file_, function);
  return found;
}

std::string SharedLibrary::folder() const {
  char path[PATH_MAX] = "";
  dlinfo(handle_, RTLD_DI_ORIGIN, path);
  return path;
}

bool IsDisabled(std::string_view feature) {
  const char* setting = std::getenv("MILLRACE_CUDA_DISABLE");
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    if (TakeUntil(rest, ',') == feature) return true;
  }
  return false;
}

}  // namespace millrace::gpu::cuda
