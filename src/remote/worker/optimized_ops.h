#pragma once

#include "proto/graph_def.h"

namespace millrace::remote {

// A TensorFlow client optimises a function for its own kernels before it sends the parts. This puts plain ops
// in the place of those that stand for nothing else.
void RestorePlainOps(FunctionDef& function);

}  // namespace millrace::remote
