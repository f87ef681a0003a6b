#pragma once

#include <atomic>
#include <cstring>
#include <map>
#include <vector>

#include "base/error.h"
#include "gpu/driver.h"

namespace millrace::gpu {

struct FakeLibrary : Library {
  std::string binary;
};

// A device of host memory, whose compiler only puts a label on the source.
class FakeDriver : public Driver {
 public:
  static constexpr size_t kBytes = 8 << 20;

  const Device::Description& description() const override { return description_; }
  const Limits& limits() const override { return limits_; }
  const Dialect& dialect() const override { Fail(Code::kUnimplemented, "a fake device has no dialect"); }

  std::byte* Allocate(size_t bytes) override {
    if (bytes > kBytes - held) return nullptr;
    std::vector<std::byte> block(bytes);
    std::byte* address = block.data();
    blocks_[address] = std::move(block);
    held += bytes;
    ++allocations;
    return address;
  }
  void Free(std::byte* block) noexcept override { held -= blocks_.extract(block).mapped().size(); }

  void Upload(std::byte* to, const std::byte* host, size_t bytes) override { Copy(to, host, bytes); }
  void Download(std::byte* host, const std::byte* from, size_t bytes) override { Copy(host, from, bytes); }
  void Copy(std::byte* to, const std::byte* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void Enqueue(const Launch& /*launch*/) override {}
  void Synchronize() override {}

  std::string CompilerName() const override { return compiler; }
  std::string Compile(std::string_view source) override {
    ++compilations;
    Require(source != "nonsense", "it does not compile");
    return label + std::string(source);
  }
  std::unique_ptr<Library> Load(std::string_view binary, std::span<const std::string> /*kernels*/) override {
    Require(binary.starts_with(label), "the binary is for another device");
    auto library = std::make_unique<FakeLibrary>();
    library->binary = binary;
    return library;
  }

  size_t held = 0;
  int allocations = 0;
  std::atomic<int> compilations = 0;
  std::string compiler = "fake 1";
  std::string label = "binary of ";

 private:
  Device::Description description_ = {.type = "GPU", .memory_bytes = kBytes};
  Limits limits_ = {1024, 48 << 10};
  std::map<std::byte*, std::vector<std::byte>> blocks_;
};

}  // namespace millrace::gpu
