#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "service/executable.h"

namespace millrace::service {

// The executables of the functions that are still alive. Safe from many threads: each is compiled once, and
// nobody waits for another function's.
class CompilationCache {
 public:
  std::shared_ptr<const Executable> Get(const hlo::FunctionPtr& function, millrace::Device& device,
                                        int threads);
  int64_t compilation_count() const { return compilation_count_; }

 private:
  struct Entry {
    std::weak_ptr<const hlo::Function> function;
    const millrace::Device* device;
    int threads;
    std::mutex compiling;
    std::shared_ptr<const Executable> executable;
  };

  Entry& EntryOf(const hlo::FunctionPtr& function, millrace::Device& device, int threads);

  std::mutex mutex_;
  // Most recently used first.
  std::list<Entry> entries_;
  std::atomic<int64_t> compilation_count_ = 0;
};

}  // namespace millrace::service
