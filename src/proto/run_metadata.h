#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace millrace {

class WireWriter;

// The step_stats of a RunMetadata.
struct RunMetadata {
  struct NodeTime {
    std::string node;
    // Since the Unix epoch.
    int64_t start_micros;
    int64_t duration_micros;
    // "name = Op(inputs)", as timelines expect.
    std::string label;
  };

  // By device name.
  std::map<std::string, std::vector<NodeTime>> steps;
};

void Write(WireWriter& writer, const RunMetadata& metadata);

}  // namespace millrace
