#include "base/files.h"
#include "cli/measurements.h"
#include "cli/printing.h"
#include "cli/report.h"

namespace millrace::cli {

void Profile(const ProfileArguments& arguments) {
  Model model(arguments.call.model.path, OptionsOf(arguments.call.model));
  Call call(model, arguments.call);
  call.MakeUpInputsFor([&] { call.Run(model, {}); });
  const debug::Profiler profiler = TimeKernels(model, call, arguments.seconds);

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
