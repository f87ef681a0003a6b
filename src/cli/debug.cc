#include <unistd.h>

#include "base/files.h"
#include "cli/measurements.h"
#include "cli/npy.h"
#include "cli/printing.h"
#include "cli/progress.h"
#include "cli/report.h"

namespace millrace::cli {
namespace {

// Enough for a steady chart.
constexpr double kReportSeconds = 0.3;

// The watched tensors of one run: a row for each, and a file for each that fits under the limit.
class WatchLog {
 public:
  explicit WatchLog(const DebugArguments& arguments)
      : folder_(arguments.dump_folder), limit_(static_cast<int64_t>(arguments.dump_megabytes * 1e6)) {}

  void Add(const debug::Site& site, int output, const Tensor& tensor) {
    std::string name = output == 0 ? site.node : fmt::format("{}:{}", site.node, output);
    for (const debug::Site::Iteration& iteration : site.iterations)
      name += fmt::format("@{}", iteration.index);
    rows_.push_back({name, site.op, ToString(debug::Summary(tensor))});
    if (!folder_.empty()) rows_.back().push_back(Save(name, tensor));
  }

  void Print() const {
    if (rows_.empty()) return;
    PrintTable(rows_);
    if (!folder_.empty()) {
      fmt::print("saved {} of {} tensors in {}: {}, of at most {} (--dump-limit)\n", files_.size(),
                 rows_.size(), Printable(folder_), BytesText(saved_bytes_), BytesText(limit_));
    }
    fmt::print("\n");
  }

 private:
  std::string Save(const std::string& name, const Tensor& tensor) {
    const int64_t bytes = NpyFileBytes(tensor);
    if (bytes > limit_ - saved_bytes_) return "not saved: over the limit";
    saved_bytes_ += bytes;
    std::string file = NpyFileName(name, files_);
    WriteNpy(folder_ + "/" + file, tensor);
    return file;
  }

  std::string folder_;
  int64_t limit_;
  int64_t saved_bytes_ = 0;
  std::set<std::string> files_;
  std::vector<std::vector<std::string>> rows_;
};

// A model may refuse to run on with a NaN, and then there is nothing to time.
debug::Profiler TimeIfPossible(Model& model, const Call& call) {
  try {
    return TimeKernels(model, call, kReportSeconds);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

bool Debug(const DebugArguments& arguments) {
  Model model = Load(arguments.call.model);
  Call call(model, arguments.call);
  WatchLog log(arguments);
  std::shared_ptr<debug::Watcher> watcher;
  if (arguments.watch || !arguments.dump_folder.empty()) {
    watcher =
        std::make_shared<debug::Watcher>(SelectorOf(arguments.watch.value_or(""), model, call.signature()),
                                         std::bind_front(&WatchLog::Add, &log));
  }
  if (!arguments.dump_folder.empty()) {
    MakeFolders(arguments.dump_folder);
    if (access((arguments.dump_folder + "/").c_str(), W_OK) != 0)
      FailOnFile("write in", arguments.dump_folder);
  }

  Inspection inspection;
  try {
    const Progress progress("running node by node");
    call.MakeUpInputsFor([&] {
      log = WatchLog(arguments);
      inspection = Inspect(model, call, watcher);
    });
  } catch (const Error&) {
    log.Print();
    throw;
  }
  PrintTable(call.InputRows());
  fmt::print("\n");
  log.Print();
  fmt::print("{}", VerdictText(inspection));
  if (!arguments.report.empty()) {
    WriteFile(arguments.report,
              ReportPage(arguments.call.model.path, call, inspection, TimeIfPossible(model, call)));
  }
  return inspection.finding.has_value();
}

}  // namespace millrace::cli
