#include "gpu/runtime/kernel_cache.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "gpu/runtime/disk_cache.h"

namespace millrace::gpu {
namespace {

// Plans keep their own libraries alive, so this only spares a plan that comes back from loading them again.
constexpr size_t kMostLibraries = 512;

struct Entry {
  Entry(const Driver& driver, std::string_view source, std::span<const std::string> kernels)
      : driver(&driver), source(source), kernels(kernels.begin(), kernels.end()) {}

  const Driver* const driver;
  const std::string source;
  const std::vector<std::string> kernels;
  // Held while compiling.
  std::mutex mutex;
  std::shared_ptr<Library> library;
};

class RecentLibraries {
 public:
  std::shared_ptr<Entry> FindOrAdd(const Driver& driver, std::string_view source,
                                   std::span<const std::string> kernels) {
    // Unloading waits for the device, so it happens once the lock is free.
    std::shared_ptr<Entry> dropped;
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const auto& entry) {
      return entry->driver == &driver && entry->source == source &&
             std::equal(kernels.begin(), kernels.end(), entry->kernels.begin(), entry->kernels.end());
    });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      entries_.push_front(std::make_shared<Entry>(driver, source, kernels));
    }
    if (entries_.size() > kMostLibraries) {
      dropped = std::move(entries_.back());
      entries_.pop_back();
    }
    return entries_.front();
  }

 private:
  std::mutex mutex_;
  // The most recently used comes first.
  std::list<std::shared_ptr<Entry>> entries_;
};

std::unique_ptr<Library> LoadOrCompile(Driver& driver, std::string_view source,
                                       std::span<const std::string> kernels) {
  const DiskCache disk;
  const std::string key = fmt::format("{}\n{}", driver.CompilerName(), source);
  if (const std::optional<std::string> binary = disk.Find(key)) {
    try {
      return driver.Load(*binary, kernels);
    } catch (const Error& error) {
      // Any other refusal may be the entry's fault, and a fresh binary settles that.
      if (error.code() == Code::kResourceExhausted) throw;
    }
  }
  const std::string binary = driver.Compile(source);
  disk.Store(key, binary);
  return driver.Load(binary, kernels);
}

}  // namespace

std::shared_ptr<Library> LoadKernels(Driver& driver, std::string_view source,
                                     std::span<const std::string> kernels) {
  // Never destroyed, since the vendor's runtime may be gone by the time that exit handlers run.
  static auto* const kRecent = new RecentLibraries;
  const std::shared_ptr<Entry> entry = kRecent->FindOrAdd(driver, source, kernels);
  const std::lock_guard lock(entry->mutex);
  if (!entry->library) entry->library = LoadOrCompile(driver, source, kernels);
  return entry->library;
}

}  // namespace millrace::gpu
