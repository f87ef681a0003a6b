#include "passes/pipeline.h"

#include <atomic>
#include <cstdlib>

#include "base/files.h"
#include "ir/text.h"

namespace millrace::passes {
namespace {

// Enough for shapes and scalars, and no weights.
constexpr int64_t kMostDumpedElements = 16;

struct Settings {
  Settings() {
    if (const char* folder = std::getenv("MILLRACE_DUMP_IR")) dump_folder = folder;
    if (const char* count = std::getenv("MILLRACE_MOST_REWRITES"))
      most_rewrites = std::strtoll(count, nullptr, 10);
  }

  std::string dump_folder;
  int64_t most_rewrites = kNoLimit;
};

void Dump(const ir::Computation& computation, const std::string& folder, int number, std::string_view stage) {
  MakeFolders(folder);
  WriteFile(fmt::format("{}/{:04}.{}.hlo", folder, number, stage),
            Print(computation, {.most_elements = kMostDumpedElements}));
}

}  // namespace

ir::ComputationPtr RunPipeline(ir::ComputationPtr computation, Evaluator evaluator) {
  // Never destroyed: a plan may be compiled while the process exits.
  static const Settings& settings = *new Settings;
  static std::atomic<int> dumps = 0;
  const bool is_dumped = !settings.dump_folder.empty();
  const int number = is_dumped ? dumps++ : 0;
  if (is_dumped) Dump(*computation, settings.dump_folder, number, "before");
  ir::ComputationPtr result =
      FoldConstants(WidenHalves(Optimize(std::move(computation), settings.most_rewrites)), evaluator);
  if (is_dumped) Dump(*result, settings.dump_folder, number, "after");
  return result;
}

}  // namespace millrace::passes
