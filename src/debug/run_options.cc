#include "debug/run_options.h"

#include "debug/dumper.h"
#include "debug/profiler.h"

namespace millrace::debug {

std::string RunWithOptions(Session& session, std::string_view run_options, std::span<const Output> feeds,
                           std::span<const Tensor> values, std::span<const Output> fetches,
                           std::span<const Node* const> targets, std::span<Tensor> results) {
  const DebugOptions options = ParseDebugOptions(run_options);
  Audience audience;
  if (!options.watches.empty())
    audience.instruments.push_back(StartDumping(session, {feeds, fetches, targets}, options));
  Profiler profiler;
  if (options.trace_level > 0) {
    audience.listener = &profiler;
    profiler.BeginRun();
  }
  session.Run(feeds, values, fetches, targets, results, ParseRunOptions(run_options), audience);
  return audience.listener != nullptr ? Serialize(profiler.ToMetadata()) : "";
}

}  // namespace millrace::debug
