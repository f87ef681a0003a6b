#pragma once

#include "base/buffer.h"

// A client's deallocator may re-enter its language's runtime, so it must never run on an executor's thread.
// Memory that a client lent to a queued op therefore gets one more owner here, which only client threads
// release.
namespace millrace::eager::lent_buffers {

// Called before an op is queued and, on the executor's thread, after it has dropped its handles.
void BeginOp();
void EndOps(size_t count);
// Between BeginOp and queueing.
void Hold(const Buffer& buffer);
// On a client's thread: lets go of whatever no executor can still reach.
void Release();

}  // namespace millrace::eager::lent_buffers
