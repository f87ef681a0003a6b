#pragma once

#include <span>
#include <string>
#include <string_view>

#include "runtime/session.h"

namespace millrace::debug {

// Session::Run under a serialized RunOptions, with its watches and its trace_level. Returns a serialized
// RunMetadata.
std::string RunWithOptions(Session& session, std::string_view run_options, std::span<const Output> feeds,
                           std::span<const Tensor> values, std::span<const Output> fetches,
                           std::span<const Node* const> targets, std::span<Tensor> results);

}  // namespace millrace::debug
