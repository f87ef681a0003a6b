#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::gpu::cuda {

// NVRTC, for one architecture. Safe from many threads.
class Compiler {
 public:
  // 90 stands for compute capability 9.0. Throws UNAVAILABLE if NVRTC is missing or has dropped it.
  explicit Compiler(int architecture);

  // With its version and options.
  const std::string& name() const { return name_; }
  // A cubin; or PTX, for the driver to finish, where the device is newer than NVRTC.
  std::string Compile(std::string_view source) const;

 private:
  bool gives_cubin_;
  // Whether it can use several threads.
  bool can_split_;
  std::vector<std::string> options_;
  std::string name_;
};

}  // namespace millrace::gpu::cuda
