#include "service/compilation_cache.h"

namespace millrace::service {

std::shared_ptr<const Executable> CompilationCache::Get(const hlo::FunctionPtr& function,
                                                        millrace::Device& device, int threads) {
  // The entry stays for as long as the caller holds the function.
  Entry& entry = EntryOf(function, device, threads);
  const std::lock_guard lock(entry.compiling);
  if (!entry.executable) {
    Executable::Target target = {device, {Workers(threads)}};
    entry.executable = std::make_shared<const Executable>(*function, target);
    ++compilation_count_;
  }
  return entry.executable;
}

CompilationCache::Entry& CompilationCache::EntryOf(const hlo::FunctionPtr& function, millrace::Device& device,
                                                   int threads) {
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->device != &device || entry->threads != threads || entry->function.lock() != function) continue;
    entries_.splice(entries_.begin(), entries_, entry);
    return *entry;
  }
  entries_.remove_if([](const Entry& entry) { return entry.function.expired(); });
  Entry& entry = entries_.emplace_front();
  entry.function = function;
  entry.device = &device;
  entry.threads = threads;
  return entry;
}

}  // namespace millrace::service
