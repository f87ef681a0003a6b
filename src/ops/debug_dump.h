#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

// The files that TensorFlow's DebugDumpDir reads: each is one Event, with the time in its name. Whatever a
// node or a device is called, every path stays under the folder. Missing folders are made.

namespace millrace::ops {

struct DumpKey {
  std::string device;
  std::string node;
  int output = 0;
  std::string debug_op;
};

// Throws unless it is a file:// URL.
std::string FolderOfDebugUrl(std::string_view url);

// Each call gives a new path, later than all before it.
std::string TensorDumpPath(const std::string& folder, const DumpKey& key);
// Where DebugIdentityV3 puts a tensor that it knows as an input or output of `node`.
std::string PortDumpPath(const std::string& folder, std::string_view node, bool is_input, int64_t index);

void WriteTensorDump(const std::string& path, const DumpKey& key, const Tensor& tensor);
void WriteGraphDump(const std::string& folder, std::string_view device, std::string_view graph_def);
void WriteRunDump(const std::string& folder, int64_t run_index, std::string_view json);

}  // namespace millrace::ops
