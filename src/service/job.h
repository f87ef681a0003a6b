#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "service/work_queue.h"
#include "service/world.h"

namespace millrace::service {

// A process's place among those that a launcher such as mpirun started.
struct Place {
  int index = 0;
  int count = 1;
};

// From the launcher's environment variables, unless MILLRACE_MPI is 0. It loads nothing.
Place LaunchedAs();

// The processes of an MPI job, which take the same turns in the same order. Safe from many threads.
class Job {
 public:
  // The first call loads the MPI module, and waits for the other processes.
  static Job& Get();

  // Whether Post returns before its task has run.
  bool is_async() const { return world_.suits_any_thread(); }
  // Gives the task the next turn. It must not throw.
  void Post(std::function<void()> task);
  // The same, but waits for the task, which may throw.
  void Run(const std::function<void()>& task);

  // These are for tasks.

  World& world() { return world_; }
  // Swaps notes, or none if `notes` is empty. If any process brings a failure, or came for another purpose,
  // all throw the same Error instead.
  std::vector<std::string> Meet(uint64_t purpose, const std::optional<Error>& failure,
                                std::vector<std::string> notes = {});

 private:
  Job();

  World& world_;
  const pid_t process_;
  WorkQueue queue_;
  // Takes the queue's place where MPI may be called only by the host's threads.
  std::mutex turn_;
};

// What `body` throws, if anything.
template <typename Body>
std::optional<Error> FailureOf(const Body& body) {
  try {
    body();
    return std::nullopt;
  } catch (...) {
    return CurrentError();
  }
}

}  // namespace millrace::service
