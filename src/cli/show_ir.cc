#include "base/text.h"
#include "cli/call.h"
#include "cli/printing.h"
#include "cpu/compile.h"
#include "ir/text.h"
#include "runtime/instrument.h"

namespace millrace::cli {
namespace {

// Enough for shapes and scalars, and no weights.
constexpr int64_t kMostPrintedElements = 16;

struct SegmentCollector final : runtime::Instrument {
  ir::ComputationPtr AddAlarms(ir::ComputationPtr segment) override {
    return segments.emplace_back(std::move(segment));
  }

  std::vector<ir::ComputationPtr> segments;
};

void PrintIr(const ir::Computation& computation, size_t number, const char* stage) {
  fmt::print("// Segment {}, {} the passes: {} instructions\n", number, stage, computation.size());
  const std::string text = ir::Print(computation, {.most_elements = kMostPrintedElements});
  for (std::string_view rest = text; !rest.empty();) fmt::print("{}\n", Printable(TakeUntil(rest, '\n')));
  fmt::print("\n");
}

}  // namespace

void ShowIr(const CallArguments& arguments) {
  Model model = Load(arguments.model);
  Call call(model, arguments);
  const auto collector = std::make_shared<SegmentCollector>();
  call.MakeUpInputsFor([&] {
    collector->segments.clear();
    call.Run(model, {{collector}});
  });
  PrintTable(call.InputRows(), "// ");
  size_t number = 0;
  for (const ir::ComputationPtr& segment : collector->segments) {
    PrintIr(*segment, ++number, "before");
    PrintIr(*cpu::RunPasses(segment, Workers(arguments.model.threads)), number, "after");
  }
}

}  // namespace millrace::cli
