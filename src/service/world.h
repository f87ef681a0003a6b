#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/module.h"

namespace millrace::service {

// The processes of an MPI job, on a communicator of Millrace's own. One thread at a time may call it. A
// collective call returns once every process has made it. Failures are Errors, and end its use.
class World {
 public:
  // Runs of bytes of any length, in the order in which they travel.
  using Pieces = std::vector<std::span<std::byte>>;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // False if the host started MPI without MPI_THREAD_MULTIPLE. Then only its own threads may call.
  virtual bool suits_any_thread() const = 0;

  // Collective. Gives process p notes[p], and returns what each gave this one. Throws ABORTED if one has
  // ended instead.
  virtual std::vector<std::string> Swap(const std::vector<std::string>& notes) = 0;
  // Collective, with pieces for each process. Both ends must know the lengths.
  virtual void AllToAll(std::span<const Pieces> sent, std::span<const Pieces> received) = 0;
  virtual void Broadcast(int root, const Pieces& pieces) = 0;

  // An alarm goes to all the others and waits for none. It stays until it is cleared.
  virtual void RaiseAlarm() = 0;
  virtual bool HasAlarm() = 0;
  virtual void ClearAlarm(int from) = 0;

 protected:
  ~World() = default;
};

}  // namespace millrace::service

// What the mpi module exports. It is collective, and starts MPI unless the host has.
MILLRACE_MODULE_EXPORT millrace::service::World* millrace_open_world();
