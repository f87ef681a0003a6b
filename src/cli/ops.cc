#include <set>

#include "cli/commands.h"
#include "ops/registry.h"

namespace millrace::cli {
namespace {

struct Section {
  const char* title;
  const char* meaning;
  std::set<std::string_view> ops;
};

void PrintWrapped(const std::set<std::string_view>& names) {
  constexpr size_t kWidth = 116;
  std::string line;
  for (const std::string_view name : names) {
    if (line.size() + name.size() > kWidth) fmt::print("{}\n", std::exchange(line, ""));
    line += fmt::format("{}`{}`", line.empty() ? "" : " ", name);
  }
  fmt::print("{}\n", line);
}

}  // namespace

void Ops() {
  Section compiled = {
      "Compiled", "These are lowered to the IR and fused with their neighbours. Devices: CPU, GPU, SYCL."};
  Section host = {"Host kernels", "These run one at a time, between compiled segments. Devices: CPU."};
  Section structural = {"Graph structure",
                        "The runtime itself carries these out, wherever their tensors are."};
  for (const ops::Kernel& kernel : ops::TheRegistry().kernels()) {
    Section& section = kernel.role != ops::Role::kCompute ? structural
                       : kernel.has_lowering()            ? compiled
                                                          : host;
    section.ops.insert(kernel.ops.begin(), kernel.ops.end());
  }
  std::erase_if(host.ops, [&](std::string_view op) { return compiled.ops.contains(op); });
  fmt::print(
      "# Ops\n\nMillrace runs these {} ops. Any other can be imported, built and saved, and fails only in a "
      "run that needs it.\n`millrace show MODEL` names those, and `millrace ops` writes this page.\n",
      compiled.ops.size() + host.ops.size() + structural.ops.size());
  for (const Section* section : {&compiled, &host, &structural}) {
    fmt::print("\n## {} ({})\n\n{}\n\n", section->title, section->ops.size(), section->meaning);
    PrintWrapped(section->ops);
  }
}

}  // namespace millrace::cli
