#include "gpu/cuda/cuda_driver.h"

#include <atomic>
#include <bit>
#include <climits>
#include <optional>

#include "base/small_vector.h"
#include "gpu/cuda/compiler.h"
#include "gpu/cuda/staging.h"
#include "gpu/cuda/vendor.h"
#include "gpu/dialect.h"

namespace millrace::gpu::cuda {
namespace {

int AttributeOf(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  MILLRACE_CUDA(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

Device::Description Describe(CUdevice device, int index) {
  char model[256] = "";
  size_t bytes = 0;
  MILLRACE_CUDA(cuDeviceGetName, model, sizeof(model) - 1, device);
  MILLRACE_CUDA(cuDeviceTotalMem, &bytes, device);
  return {"GPU", index, model, static_cast<int64_t>(bytes), kPlain, /*is_accelerator=*/true};
}

class Module final : public Library {
 public:
  Module(const Context& context, std::string_view binary) : context_(context) {
    // The copy is aligned, as an ELF file must be.
    MILLRACE_CUDA(cuModuleLoadData, &module_, std::string(binary).c_str());
  }
  ~Module() override {
    IgnoringErrors([&] {
      const Context::Scope scope(context_);
      context_.Synchronize();
      MILLRACE_CUDA(cuModuleUnload, module_);
    });
  }

  // This loads the kernel too, where CUDA has put that off, so that no launch has to.
  void Add(const std::string& name) {
    MILLRACE_CUDA(cuModuleGetFunction, &functions_.emplace_back(), module_, name.c_str());
  }
  CUfunction function(int kernel) const { return functions_.at(kernel); }

 private:
  const Context& context_;
  CUmodule module_ = nullptr;
  std::vector<CUfunction> functions_;
};

class CudaDriver final : public Driver {
 public:
  CudaDriver(CUdevice device, int index)
      : device_(device),
        description_(Describe(device, index)),
        limits_{AttributeOf(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                static_cast<size_t>(AttributeOf(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK))},
        compiler_(10 * AttributeOf(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  AttributeOf(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)) {}

  const Device::Description& description() const override { return description_; }
  const Limits& limits() const override { return limits_; }
  const Dialect& dialect() const override { return CudaDialect(); }

  std::byte* Allocate(size_t bytes) override {
    const Context::Scope scope(context());
    CUdeviceptr block = 0;
    const CUresult status = MILLRACE_TRY_CUDA(cuMemAlloc, &block, std::max<size_t>(bytes, 1));
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    Check(status, "cuMemAlloc");
    return std::bit_cast<std::byte*>(block);
  }

  void Free(std::byte* block) noexcept override {
    IgnoringErrors([&] {
      const Context::Scope scope(context());
      // cuMemFree may wait, but does not promise to.
      context().Synchronize();
      MILLRACE_CUDA(cuMemFree, AddressOf(block));
    });
  }

  void Upload(std::byte* to, const std::byte* host, size_t bytes) override {
    staging().Upload(to, host, bytes);
  }
  void Download(std::byte* host, const std::byte* from, size_t bytes) override {
    staging().Download(host, from, bytes);
  }

  void Copy(std::byte* to, const std::byte* from, size_t bytes) override {
    const Context::Scope scope(context());
    if (bytes > 0)
      MILLRACE_CUDA(cuMemcpyDtoDAsync, AddressOf(to), AddressOf(from), bytes, context().target());
  }

  void Enqueue(const Launch& launch) override {
    if (launch.blocks == 0) return;
    if (launch.blocks > INT_MAX)
      Fail(Code::kResourceExhausted, "a kernel needs {} blocks, and CUDA allows {}", launch.blocks, INT_MAX);
    // CUDA copies the values before it returns, and does not write them.
    SmallVector<void*, 32> arguments;
    for (const uint64_t& argument : launch.arguments) arguments.push_back(const_cast<uint64_t*>(&argument));
    const Context::Scope scope(context());
    MILLRACE_CUDA(cuLaunchKernel, static_cast<const Module*>(launch.library)->function(launch.kernel),
                  launch.blocks, 1, 1, launch.threads_per_block, 1, 1, 0, context().target(),
                  arguments.data(), nullptr);
  }

  void Synchronize() override {
    if (started_ != nullptr) context().Synchronize();
  }

  std::string CompilerName() const override { return compiler_.name(); }
  std::string Compile(std::string_view source) override { return compiler_.Compile(source); }

  std::unique_ptr<Library> Load(std::string_view binary, std::span<const std::string> kernels) override {
    const Context::Scope scope(context());
    auto module = std::make_unique<Module>(context(), binary);
    for (const std::string& name : kernels) module->Add(name);
    return module;
  }

  std::unique_ptr<VendorCall> AskVendor(const ir::Instruction& product, bool left_is_swapped,
                                        bool right_is_swapped) override {
    return Start().vendor.Ask(product, left_is_swapped, right_is_swapped);
  }

  std::unique_ptr<Recording> Record(FunctionRef<void()> enqueue) override {
    return has_graphs_ ? context().Record(enqueue) : nullptr;
  }

 private:
  // A context takes hundreds of megabytes, so a device that is only listed gets none.
  struct Started {
    Started(Driver& driver, CUdevice device) : context(device), staging(context), vendor(driver, context) {}

    Context context;
    Staging staging;
    Vendor vendor;
  };

  Started& Start() {
    // Before any lock, which another thread may have held at the fork.
    Context::RefuseInChild();
    if (started_ == nullptr) {
      const std::lock_guard lock(starting_);
      if (started_ == nullptr) started_ = new Started(*this, device_);
    }
    return *started_;
  }
  Context& context() { return Start().context; }
  Staging& staging() {
    Invariant(context().target() == context().stream(), "a recording holds no copy to or from the host");
    return Start().staging;
  }

  const CUdevice device_;
  const Device::Description description_;
  const Limits limits_;
  const Compiler compiler_;
  const bool has_graphs_ = !IsDisabled("graphs");
  std::mutex starting_;
  std::atomic<Started*> started_ = nullptr;
};

}  // namespace

std::vector<std::unique_ptr<Driver>> OpenDrivers() {
  MILLRACE_CUDA(cuInit, 0);
  Context::WatchForForks();
  int count = 0;
  MILLRACE_CUDA(cuDeviceGetCount, &count);
  std::vector<std::unique_ptr<Driver>> drivers;
  Error reason(Code::kUnavailable, "NVIDIA's driver has no device");
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    try {
      CUdevice device = 0;
      MILLRACE_CUDA(cuDeviceGet, &device, ordinal);
      if (AttributeOf(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED)
        Fail(Code::kUnavailable, "the compute mode of CUDA device {} prohibits its use", ordinal);
      drivers.push_back(std::make_unique<CudaDriver>(device, static_cast<int>(drivers.size())));
    } catch (const Error& error) {
      reason = error;
    }
  }
  if (drivers.empty()) throw Error(reason);
  return drivers;
}

}  // namespace millrace::gpu::cuda
