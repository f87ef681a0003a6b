#pragma once

#include <memory>

#include "proto/debug_options.h"
#include "runtime/instrument.h"
#include "runtime/session.h"

namespace millrace::debug {

// Checks the watches, describes the run and its graph in each of their folders, and returns the instrument
// that dumps their tensors there. A node that is neither in the graph nor in a function of the run is
// NOT_FOUND.
std::shared_ptr<runtime::Instrument> StartDumping(Session& session, const runtime::Request& request,
                                                  const DebugOptions& options);

}  // namespace millrace::debug
