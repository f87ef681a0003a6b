#include "base/files.h"
#include "cli/measurements.h"
#include "cli/printing.h"
#include "cli/progress.h"
#include "cli/report.h"

namespace millrace::cli {

void Profile(const ProfileArguments& arguments) {
  Model model = Load(arguments.call.model);
  Call call(model, arguments.call);
  WithProgress("running", [&] { call.MakeUpInputsFor([&] { call.Run(model, {}); }); });
  const debug::Profiler profiler = WithProgress(
      "timing", [&] { return TimeKernels(model, call, arguments.seconds); }, arguments.seconds * 1.1);

  std::vector<std::vector<std::string>> rows = call.InputRows();
  rows.push_back({"threads", std::to_string(Workers(arguments.call.model.threads).count())});
  rows.push_back({"time", TotalsText(profiler)});
  PrintTable(rows);
  fmt::print("\n");
  PrintTable(KernelRows(profiler, arguments.top));
  if (!arguments.trace.empty()) WriteFile(arguments.trace, profiler.ToTrace());
  if (!arguments.report.empty()) {
    WriteFile(arguments.report, ReportPage(arguments.call.model.path, call, Inspect(model, call), profiler));
  }
}

}  // namespace millrace::cli
