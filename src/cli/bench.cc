#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/workers.h"
#include "cli/call.h"
#include "cli/printing.h"
#include "cli/stopwatch.h"

namespace millrace::cli {
namespace {

constexpr size_t kLeastRuns = 10;
// The samples count towards the peak memory, so they stop at 4 MB.
constexpr size_t kMostRuns = 1'000'000;

// Not getrusage, whose figure starts at that of the process that launched this one.
int64_t PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

double TimeRun(Model& model, const Call& call) {
  const Stopwatch watch;
  model.Run(call.signature(), call.inputs());
  return watch.seconds();
}

// In seconds, sorted.
std::vector<float> TimeRuns(Model& model, const Call& call, double seconds) {
  for (const Stopwatch warming; warming.seconds() < seconds / 10;) TimeRun(model, call);
  std::vector<float> times;
  for (const Stopwatch watch;
       times.size() < kLeastRuns || (watch.seconds() < seconds && times.size() < kMostRuns);) {
    times.push_back(static_cast<float>(TimeRun(model, call)));
  }
  std::ranges::sort(times);
  return times;
}

// By nearest rank.
double Percentile(const std::vector<float>& sorted, int percent) {
  return sorted[CeilDiv(std::ssize(sorted) * percent, 100) - 1];
}

// Refused tries count towards the time, since they do some of a first run's work.
double TimeFirstRun(Model& model, Call& call) {
  double seconds = 0;
  call.MakeUpInputsFor([&] {
    const Stopwatch watch;
    try {
      seconds += TimeRun(model, call);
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
  Model model(arguments.call.model.path, OptionsOf(arguments.call.model));
  const double load = loading.seconds();
  Call call(model, arguments.call);
  const double first = TimeFirstRun(model, call);
  const std::vector<float> times = TimeRuns(model, call, arguments.seconds);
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
