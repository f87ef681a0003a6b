#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <mutex>
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

#include "gpu/dialect.h"
#include "gpu/gpu_device.h"

// SYCL compiles the kernels and runs them. It has no way to save and load a device's machine code, so that
// goes through the OpenCL back end beneath it.

namespace millrace::gpu {
namespace {

namespace experimental = sycl::ext::oneapi::experimental;
constexpr sycl::backend kOpenCl = sycl::backend::opencl;

// IEEE arithmetic with subnormals flushed, as on the CPU. Unused arguments keep their positions.
constexpr const char* kBackEndOption = "-cl-denorms-are-zero";
constexpr std::array kBuildOptions = {"-fno-fast-math",
                                      "-ffp-contract=off",
                                      "-foffload-fp32-prec-div",
                                      "-foffload-fp32-prec-sqrt",
                                      "-fno-strict-aliasing",
                                      "-fno-sycl-dead-args-optimization",
                                      "-fno-sycl-instrument-device-code",
                                      "-w",
                                      "-Xs",
                                      kBackEndOption};

// The runtime's threads do not survive a fork, and a child would wait for them for ever.
bool IsForked() {
  static const pid_t kFirstUser = getpid();
  return getpid() != kFirstUser;
}

// Calls into SYCL, and turns its exceptions into Errors.
template <typename Body>
auto Translated(const Body& body) {
  if (IsForked())
    Fail(Code::kFailedPrecondition, "SYCL cannot be used in the child of a process that has used it");
  try {
    return body();
  } catch (const sycl::exception& error) {
    Fail(error.code() == sycl::errc::memory_allocation ? Code::kResourceExhausted : Code::kInternal,
         "SYCL: {}", error.what());
  }
}

void Expect(cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  const bool is_full = status == CL_OUT_OF_HOST_MEMORY || status == CL_OUT_OF_RESOURCES;
  Fail(is_full ? Code::kResourceExhausted : Code::kInternal, "{} failed with OpenCL error {}", call, status);
}

// A counted reference to an OpenCL object.
template <typename Handle>
using Held = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

// Kernels that need different features come in separate programs. A binary is their code, each after its
// size.
void AppendCode(cl_program program, std::string& binary) {
  size_t size = 0;
  Expect(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr),
         "clGetProgramInfo");
  binary.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(size, '\0');
  char* code = binary.data() + binary.size() - size;
  Expect(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(code), &code, nullptr), "clGetProgramInfo");
}

std::string_view TakeCode(std::string_view& binary) {
  size_t size = binary.size();
  if (size >= sizeof(size)) std::memcpy(&size, binary.data(), sizeof(size));
  if (binary.size() < sizeof(size) || size > binary.size() - sizeof(size))
    Fail(Code::kDataLoss, "compiled kernels are cut short");
  const std::string_view code = binary.substr(sizeof(size), size);
  binary.remove_prefix(sizeof(size) + size);
  return code;
}

struct SyclLibrary final : Library {
  std::vector<sycl::kernel> kernels;
};

class SyclDriver final : public Driver {
 public:
  SyclDriver(const sycl::device& device, int index)
      : device_(device),
        context_(device),
        queue_(context_, device, sycl::property::queue::in_order()),
        native_device_(sycl::get_native<kOpenCl>(device_), clReleaseDevice),
        native_context_(sycl::get_native<kOpenCl>(context_), clReleaseContext) {
    namespace info = sycl::info::device;
    constexpr DTypeSet kWithoutDoubles =
        kBools | kIntegers | kQuantized | kHalves | DTypeSet{DType::kF32, DType::kC64};
    description_ = {.type = "SYCL",
                    .index = index,
                    .model = device.get_info<info::name>(),
                    .memory_bytes = static_cast<int64_t>(device.get_info<info::global_mem_size>()),
                    .dtypes = device.has(sycl::aspect::fp64) ? kPlain | kQuantized : kWithoutDoubles,
                    .is_accelerator = !device.is_cpu()};
    description_.model.erase(description_.model.find_last_not_of(' ') + 1);
    limits_ = {static_cast<int>(device.get_info<info::max_work_group_size>()),
               device.get_info<info::local_mem_size>()};
  }

  const Device::Description& description() const override { return description_; }
  const Limits& limits() const override { return limits_; }
  const Dialect& dialect() const override { return SyclDialect(); }

  std::byte* Allocate(size_t bytes) override {
    return static_cast<std::byte*>(
        Translated([&] { return sycl::aligned_alloc_device(kBufferAlignment, bytes, queue_); }));
  }
  void Free(std::byte* block) noexcept override {
    if (IsForked()) return;
    try {
      queue_.wait();
      sycl::free(block, queue_);
    } catch (const sycl::exception&) {
      // The device is lost, and the next call that can report it will.
      return;
    }
  }

  void Upload(std::byte* to, const std::byte* host, size_t bytes) override { Download(to, host, bytes); }
  void Download(std::byte* host, const std::byte* from, size_t bytes) override {
    if (bytes > 0) Translated([&] { queue_.memcpy(host, from, bytes).wait(); });
  }
  void Copy(std::byte* to, const std::byte* from, size_t bytes) override {
    if (bytes > 0) Translated([&] { queue_.memcpy(to, from, bytes); });
  }
  void Synchronize() override {
    Translated([&] { queue_.wait(); });
  }

  void Enqueue(const Launch& launch) override {
    const auto command = [&](sycl::handler& handler) {
      for (int i = 0; i < std::ssize(launch.arguments); ++i) {
        if (i < launch.address_count) {
          handler.set_arg(i, reinterpret_cast<void*>(launch.arguments[i]));
        } else {
          handler.set_arg(i, uint64_t{launch.arguments[i]});
        }
      }
      const size_t threads = launch.threads_per_block;
      handler.parallel_for(sycl::nd_range<1>(launch.blocks * threads, threads),
                           static_cast<const SyclLibrary*>(launch.library)->kernels[launch.kernel]);
    };
    // OpenCL keeps the arguments in the kernel until it is queued.
    const std::lock_guard lock(launch_mutex_);
    Translated([&] { queue_.submit(command); });
  }

  std::string CompilerName() const override {
    std::string name = fmt::format("{}, {}, {}, {}", __VERSION__, description_.model,
                                   device_.get_info<sycl::info::device::version>(),
                                   device_.get_info<sycl::info::device::driver_version>());
    // Processors of one name may differ in their vector instructions.
    name += fmt::format(", {} floats", device_.get_info<sycl::info::device::native_vector_width_float>());
    for (const char* option : kBuildOptions) name.append(" ").append(option);
    return name;
  }

  std::string Compile(std::string_view source) override {
    // The front end keeps global state.
    static auto* const kMutex = new std::mutex;
    const std::vector<std::string> options(kBuildOptions.begin(), kBuildOptions.end());
    const std::lock_guard lock(*kMutex);
    return Translated([&] {
      auto text = experimental::create_kernel_bundle_from_source(
          context_, experimental::source_language::sycl, std::string(source));
      const auto bundle =
          experimental::build(text, experimental::properties{experimental::build_options(options)});
      std::vector<Held<cl_program>> programs;
      for (cl_program program : sycl::get_native<kOpenCl>(bundle))
        programs.emplace_back(program, clReleaseProgram);
      std::string binary;
      for (const Held<cl_program>& program : programs) AppendCode(program.get(), binary);
      return binary;
    });
  }

  std::unique_ptr<Library> Load(std::string_view binary, std::span<const std::string> kernels) override {
    std::vector<Held<cl_program>> programs;
    while (!binary.empty()) programs.push_back(LoadProgram(TakeCode(binary)));
    auto library = std::make_unique<SyclLibrary>();
    for (const std::string& name : kernels) library->kernels.push_back(FindKernel(programs, name));
    return library;
  }

 private:
  Held<cl_program> LoadProgram(std::string_view code) const {
    cl_device_id device = native_device_.get();
    const size_t size = code.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(code.data());
    cl_int status = CL_SUCCESS;
    Held<cl_program> program(
        clCreateProgramWithBinary(native_context_.get(), 1, &device, &size, &bytes, nullptr, &status),
        clReleaseProgram);
    Expect(status, "clCreateProgramWithBinary");
    Expect(clBuildProgram(program.get(), 1, &device, kBackEndOption, nullptr, nullptr), "clBuildProgram");
    return program;
  }

  sycl::kernel FindKernel(std::span<const Held<cl_program>> programs, const std::string& name) const {
    for (const Held<cl_program>& program : programs) {
      const Held<cl_kernel> kernel(clCreateKernel(program.get(), ("__sycl_kernel_" + name).c_str(), nullptr),
                                   clReleaseKernel);
      if (kernel) return Translated([&] { return sycl::make_kernel<kOpenCl>(kernel.get(), context_); });
    }
    Fail(Code::kDataLoss, "compiled kernels lack {}", name);
  }

  sycl::device device_;
  sycl::context context_;
  sycl::queue queue_;
  Held<cl_device_id> native_device_;
  Held<cl_context> native_context_;
  Device::Description description_;
  Limits limits_;
  std::mutex launch_mutex_;
};

bool CanRunKernels(const sycl::device& device) {
  if (device.get_backend() != kOpenCl || !device.has(sycl::aspect::usm_device_allocations)) return false;
  const std::vector<size_t> warps = device.get_info<sycl::info::device::sub_group_sizes>();
  return std::count(warps.begin(), warps.end(), kWarpThreads) > 0;
}

}  // namespace
}  // namespace millrace::gpu

void millrace_open_devices(std::vector<millrace::Device*>& devices) {
  using namespace millrace::gpu;
  Translated([&] {
    std::vector<sycl::device> found = sycl::device::get_devices();
    std::erase_if(found, std::not_fn(CanRunKernels));
    std::stable_partition(found.begin(), found.end(),
                          [](const sycl::device& device) { return !device.is_cpu(); });
    for (const sycl::device& device : found) {
      devices.push_back(&MakeDevice(std::make_unique<SyclDriver>(device, static_cast<int>(devices.size()))));
    }
  });
  if (devices.empty()) {
    millrace::Fail(millrace::Code::kUnavailable, "SYCL found no OpenCL device with sub-groups of {}",
                   kWarpThreads);
  }
}
