#include <set>

#include "base/files.h"
#include "cli/call.h"
#include "cli/npy.h"
#include "cli/printing.h"

namespace millrace::cli {

void Run(const RunArguments& arguments) {
  Model model(arguments.call.model.path, OptionsOf(arguments.call.model));
  const Call call(model, arguments.call);
  const std::vector<Tensor> results = model.Run(call.signature(), call.inputs());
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
