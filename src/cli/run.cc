#include <cmath>
#include <set>

#include "base/files.h"
#include "cli/call.h"
#include "cli/npy.h"
#include "cli/printing.h"

namespace millrace::cli {
namespace {

std::string Statistics(const Tensor& tensor) {
  double least = INFINITY;
  double most = -INFINITY;
  double sum = 0;
  int64_t nans = 0;
  const Tensor doubles = tensor.ConvertedTo(DType::kF64);
  for (const double value : doubles.values<double>()) {
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    if (std::isnan(value)) {
      ++nans;
    } else {
      sum += value;
    }
  }
  if (nans == tensor.size()) return "all NaN";
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}{}", least,
                     sum / static_cast<double>(tensor.size() - nans), most,
                     nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

void PrintSummary(const std::string& name, const Tensor& tensor) {
  constexpr size_t kLongestLine = 200;
  std::string values = Summarize(tensor);
  if (values.size() > kLongestLine) values = values.substr(0, kLongestLine) + "...";
  fmt::print("{}: {} {}\n  {}\n", Printable(name), tensor.dtype(), ShapeText(tensor.dims()),
             Printable(values));
  if (tensor.size() > 1 && kReals.Has(tensor.dtype())) fmt::print("  {}\n", Statistics(tensor));
}

}  // namespace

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
