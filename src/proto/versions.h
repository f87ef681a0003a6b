#pragma once

#include <algorithm>
#include <string_view>

#include "proto/graph_def.h"

namespace millrace {

// Throws INVALID_ARGUMENT unless a reader of version `consumer` may use `what`, a graph or a checkpoint.
inline void RequireReadable(const VersionDef& versions, int consumer, std::string_view what) {
  Require(versions.producer >= 0, "{} has the negative version {}", what, versions.producer);
  Require(versions.min_consumer <= consumer, "{} needs version {} or later, and this is {}", what,
          versions.min_consumer, consumer);
  Require(std::ranges::count(versions.bad_consumers, consumer) == 0, "{} refuses to be read by version {}",
          what, consumer);
}

}  // namespace millrace
