#include <set>

#include "base/files.h"
#include "cli/call.h"
#include "cli/npy.h"
#include "cli/printing.h"
#include "cli/progress.h"

namespace millrace::cli {

void Run(const RunArguments& arguments) {
  Model model = Load(arguments.call.model);
  const Call call(model, arguments.call);
  if (call.has_notes()) PrintTable(call.InputRows());
  const std::vector<Tensor> results = WithProgress("running", [&] { return call.Run(model, {}); });
  if (!arguments.output_folder.empty()) MakeFolders(arguments.output_folder);
  std::set<std::string> taken;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = call.signature().outputs[i].key;
    PrintSummary(name, results[i]);
    if (arguments.output_folder.empty()) continue;
    const std::string path = arguments.output_folder + "/" + NpyFileName(name, taken);
    WriteNpy(path, results[i]);
    fmt::print("  written to {}\n", Printable(path));
  }
}

}  // namespace millrace::cli
