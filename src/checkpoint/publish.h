#pragma once

#include <span>
#include <string>

#include "checkpoint/index.h"

namespace millrace::checkpoint {

// Makes `index` and the files `shards` the checkpoint at `prefix`, and then removes those files from where
// they were. Whenever the process is killed, `prefix` names a whole checkpoint that TensorFlow can read: the
// earlier one or the new one.
void Publish(const std::string& prefix, Index index, std::span<const std::string> shards);

// An unused name beside the checkpoint, for a shard that is not published yet.
std::string StagingPath(const std::string& prefix);

}  // namespace millrace::checkpoint
