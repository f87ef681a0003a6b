#pragma once

#include <vector>

#include "hlo/function.h"
#include "service/allocation_tracker.h"
#include "service/job.h"
#include "service/replica_group.h"

// Executions and values whose replicas are spread over the processes of a job. These are tasks for its turns.
// Every process does the same, and all fail alike.

namespace millrace::service {

// Carries tensors between this process's replicas and the others', until all have finished. `owners` has each
// replica's process.
void Ferry(Job& job, LocalRendezvous& rendezvous, const std::vector<int>& owners, const hlo::Shape& result);

// The owner's value, in host memory. The others' `value` is ignored.
Buffers Share(Job& job, const Buffers& value, const hlo::Shape& shape, int owner);

}  // namespace millrace::service
