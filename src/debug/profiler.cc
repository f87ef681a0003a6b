#include "debug/profiler.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "runtime/local_devices.h"

namespace millrace::debug {
namespace {

// A long loop's later calls count only in the sums. Viewers are slow long before this.
constexpr size_t kMostEvents = 200'000;

double Seconds(ir::KernelCall::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

void Profiler::BeginRun() {
  ++runs_;
  events_.clear();
  start_micros_ = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  start_ = ir::KernelCall::Clock::now();
}

void Profiler::OnCall(const ir::KernelCall& call) {
  const ir::Origin* first_node = call.origins.empty() ? nullptr : call.origins[0].get();
  const auto [position, is_new] = positions_.try_emplace({call.kernel, first_node}, kernels_.size());
  if (is_new) {
    std::vector<ir::OriginPtr>& nodes = kernels_.emplace_back(Kernel{std::string(call.kind)}).nodes;
    for (const ir::OriginPtr& node : call.origins) {
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
    }
  }
  const double seconds = Seconds(call.end - call.start);
  Kernel& kernel = kernels_[position->second];
  ++kernel.calls;
  kernel.seconds += seconds;
  kernel.flops += static_cast<double>(call.flops);
  kernel.bytes += static_cast<double>(call.bytes);
  if (events_.size() < kMostEvents)
    events_.push_back({position->second, Seconds(call.start - start_), seconds});
}

std::string Profiler::ToTrace() const {
  std::vector<std::string> descriptions;
  for (const Kernel& kernel : kernels_) {
    std::string nodes;
    for (const ir::OriginPtr& node : kernel.nodes)
      nodes += (nodes.empty() ? "" : ",") + JsonString(node->node);
    const auto calls = static_cast<double>(kernel.calls);
    descriptions.push_back(
        fmt::format(R"("name":{},"cat":{},"args":{{"nodes":[{}],"flops":{:.0f},"bytes":{:.0f}}})",
                    JsonString(kernel.nodes.empty() ? kernel.kind : kernel.nodes[0]->node),
                    JsonString(kernel.kind), nodes, kernel.flops / calls, kernel.bytes / calls));
  }
  std::string trace = R"({"displayTimeUnit":"ns","traceEvents":[)"
                      "\n"
                      R"({"ph":"M","pid":1,"tid":1,"name":"process_name","args":{"name":"Millrace"}})";
  for (const Event& event : events_) {
    trace += fmt::format(
        ",\n"
        R"({{"ph":"X","pid":1,"tid":1,"ts":{:.3f},"dur":{:.3f},{}}})",
        event.start * 1e6, event.seconds * 1e6, descriptions[event.kernel]);
  }
  return trace + "\n]}\n";
}

RunMetadata Profiler::ToMetadata() const {
  RunMetadata metadata;
  std::vector<RunMetadata::NodeTime>& times = metadata.steps[runtime::NamedCpu().name];
  for (const Event& event : events_) {
    const int64_t start = start_micros_ + std::llround(event.start * 1e6);
    int64_t duration = start_micros_ + std::llround((event.start + event.seconds) * 1e6) - start;
    for (const ir::OriginPtr& node : kernels_[event.kernel].nodes) {
      times.push_back(
          {node->node, start, std::exchange(duration, 0), fmt::format("{} = {}()", node->node, node->op)});
    }
  }
  return metadata;
}

}  // namespace millrace::debug
