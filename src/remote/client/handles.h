#pragma once

#include <memory>
#include <vector>

#include "remote/client/view.h"

// Handles whose tensors are on other tasks, and the ways of getting them there.
namespace millrace::remote {

using eager::Handle;

struct ReleaseHandle {
  void operator()(Handle* handle) const { handle->Release(); }
};
using OwnedHandle = std::unique_ptr<Handle, ReleaseHandle>;
using OwnedHandles = std::vector<OwnedHandle>;

inline OwnedHandle Share(Handle* handle) {
  return OwnedHandle(handle != nullptr ? handle->Retain() : nullptr);
}

// An output of an op that has yet to be submitted.
RemoteTensorPtr PendingTensor(const Place& place, int64_t op_id, int output, DType dtype);
OwnedHandle HandleOf(RemoteTensorPtr tensor);
// Null for a tensor of this process.
std::shared_ptr<Task> TaskOf(const Handle& handle);

// Starts a copy to another task's device. Between two such tasks it goes directly.
RemoteTensorPtr StartCopy(Handle& handle, const Place& to, const View& view, Backlog& backlog);

// TensorFlow names a resource by a TensorProto that only its own task can read. This hands one back to that
// task, so that ops on it can be passed on.
OwnedHandle SendHome(std::string_view resource, const View& view);

// Adds an input to an operation that runs at `place`. A small tensor goes with it, and a large one is copied
// there once for as long as its handle lives.
void AddInput(Work& operation, Handle& input, const Place& place, const View& view, Backlog& backlog);

}  // namespace millrace::remote
