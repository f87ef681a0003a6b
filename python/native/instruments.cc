#include "cli/measurements.h"
#include "cli/printing.h"
#include "function.h"

namespace millrace::python {
namespace {

nb::tuple ToPython(const debug::Site& site) {
  nb::list iterations;
  for (const debug::Site::Iteration& iteration : site.iterations) iterations.append(iteration.index);
  return nb::make_tuple(ToText(site.node), ToText(site.op), nb::tuple(iterations));
}

nb::object ToPython(const debug::Finding& finding) {
  return ToPython(finding.site) + nb::make_tuple(finding.is_made, ToText(Headline(finding)));
}

}  // namespace

nb::tuple Function::Debug(const nb::tuple& args, const nb::dict& kwargs) const {
  const std::vector<NamedTensor> inputs = Inputs(args, kwargs);
  cli::Inspection inspection;
  RunInterruptibly([&](const RunOptions& options) {
    inspection = Inspect(*model_, cli::Call(signature_, inputs, options));
  });
  nb::list harmless;
  for (const debug::Finding& finding : inspection.harmless) harmless.append(ToPython(finding));
  nb::list layers;
  for (const cli::LayerRange& layer : inspection.layers)
    layers.append(nb::make_tuple(ToText(layer.name), layer.least, layer.most, layer.nans, layer.infinities));
  return nb::make_tuple(inspection.finding ? ToPython(*inspection.finding) : nb::none(), harmless, layers,
                        ToText(VerdictText(inspection)));
}

nb::list Function::Watch(const nb::str& pattern, const nb::tuple& args, const nb::dict& kwargs) const {
  struct Seen {
    debug::Site site;
    int output;
    Tensor tensor;
  };
  const std::vector<NamedTensor> inputs = Inputs(args, kwargs);
  std::vector<Seen> seen;
  const auto watcher =
      std::make_shared<debug::Watcher>(cli::SelectorOf(std::string(ViewOf(pattern)), *model_, signature_),
                                       [&](const debug::Site& site, int output, const Tensor& tensor) {
                                         seen.push_back({site, output, tensor.Clone()});
                                       });
  RunInterruptibly(
      [&](const RunOptions& options) { cli::Call(signature_, inputs, options).Run(*model_, {{watcher}}); });
  nb::list watched;
  for (Seen& one : seen)
    watched.append(ToPython(one.site) + nb::make_tuple(one.output, ToArray(std::move(one.tensor))));
  return watched;
}

nb::tuple Function::Profile(double seconds, const nb::tuple& args, const nb::dict& kwargs) const {
  constexpr size_t kListedKernels = 20;
  const std::vector<NamedTensor> inputs = Inputs(args, kwargs);
  debug::Profiler profiler;
  RunInterruptibly([&](const RunOptions& options) {
    cli::Call call(signature_, inputs, options);
    call.MakeUpInputsFor([&] { call.Run(*model_, {}); });
    profiler = TimeKernels(*model_, call, seconds);
  });
  const auto runs = static_cast<double>(profiler.runs());
  nb::list kernels;
  for (const debug::Profiler::Kernel& kernel : profiler.kernels()) {
    nb::list nodes;
    for (const ir::OriginPtr& origin : kernel.nodes) nodes.append(ToText(origin->node));
    kernels.append(nb::make_tuple(ToText(kernel.kind), nb::tuple(nodes),
                                  static_cast<double>(kernel.calls) / runs, kernel.seconds / runs,
                                  kernel.flops / runs, kernel.bytes / runs));
  }
  const std::string table =
      cli::TotalsText(profiler) + "\n" + cli::TableText(cli::KernelRows(profiler, kListedKernels));
  return nb::make_tuple(profiler.runs(), kernels, ToText(profiler.ToTrace()), ToText(table));
}

}  // namespace millrace::python
