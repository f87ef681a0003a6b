#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/workers.h"
#include "cli/call.h"
#include "cli/printing.h"
#include "cli/progress.h"
#include "cli/timing.h"

namespace millrace::cli {
namespace {

// Not getrusage, whose figure starts at that of the process that launched this one.
int64_t PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

// Refused tries count towards the time, since they do some of a first run's work.
double TimeFirstRun(Model& model, Call& call) {
  const Progress progress("running");
  double seconds = 0;
  call.MakeUpInputsFor([&] {
    const Stopwatch watch;
    try {
      model.Run(call.signature(), call.inputs());
      seconds += watch.seconds();
    } catch (const Error&) {
      seconds += watch.seconds();
      throw;
    }
  });
  return seconds;
}

}  // namespace

void Bench(const BenchArguments& arguments) {
  const Stopwatch loading;
  Model model = Load(arguments.call.model);
  const double load = loading.seconds();
  Call call(model, arguments.call);
  const double first = TimeFirstRun(model, call);
  const std::vector<float> times =
      TimeRuns([&] { model.Run(call.signature(), call.inputs()); }, arguments.seconds);
  const int threads = Workers(arguments.call.model.threads).count();

  if (arguments.json) {
    fmt::print(
        R"({{"cold_start_ms": {:.6g}, "load_ms": {:.6g}, "first_run_ms": {:.6g}, "median_ms": {:.6g}, )"
        R"("p99_ms": {:.6g}, "runs": {}, "threads": {}, "peak_memory_bytes": {}}})"
        "\n",
        (load + first) * 1e3, load * 1e3, first * 1e3, Percentile(times, 50) * 1e3,
        Percentile(times, 99) * 1e3, times.size(), threads, PeakResidentBytes());
    return;
  }
  std::vector<std::vector<std::string>> rows = call.InputRows();
  rows.push_back({"threads", std::to_string(threads)});
  rows.push_back({"cold start", fmt::format("{} (load {}, first run {})", DurationText(load + first),
                                            DurationText(load), DurationText(first))});
  rows.push_back(
      {"median", fmt::format("{} (of {} runs)", DurationText(Percentile(times, 50)), times.size())});
  rows.push_back({"p99", DurationText(Percentile(times, 99))});
  rows.push_back({"peak memory", BytesText(PeakResidentBytes())});
  PrintTable(rows);
}

}  // namespace millrace::cli
