#pragma once

#include <memory>

#include "eager/cluster.h"

namespace millrace::remote {

// The client's side of a cluster: its own server, and a context on every other task.
std::unique_ptr<eager::Cluster> NewMembership(eager::Context& context);

}  // namespace millrace::remote
