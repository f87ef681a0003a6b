#include "cli/measurements.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/name_list.h"
#include "cli/printing.h"
#include "cli/stopwatch.h"
#include "debug/detective.h"

namespace millrace::cli {
namespace {

using Kernel = debug::Profiler::Kernel;

// With its slash, or empty.
std::string_view ScopeOf(std::string_view node) { return node.substr(0, node.rfind('/') + 1); }

class Inspector final : public runtime::Instrument, runtime::Observer {
 public:
  void Supervise(runtime::Run& run, const runtime::Execution& call, FunctionRef<void()> proceed) override {
    run.is_stepwise = true;
    run.observers.push_back(this);
    detective_.Follow(run, call, proceed);
  }

  Inspection Finish() {
    if (detective_.finding()) return {detective_.finding(), {}, std::move(layers_)};
    return {std::nullopt, detective_.beginnings(), std::move(layers_)};
  }

 private:
  void Observe(const runtime::Step& step, const runtime::Execution& execution,
               FunctionRef<void()> proceed) override {
    proceed();
    if (step.role != ops::Role::kCompute || step.node == nullptr || step.origin->op == "ReadVariableOp")
      return;
    for (const Tensor& output : execution.outputs) {
      if (kInexact.Has(output.dtype()) && output.size() > 0) Add(step.origin->node, debug::Summary(output));
    }
  }

  void Add(std::string_view node, const debug::Summary& summary) {
    const std::string_view scope = ScopeOf(node);
    const std::string name(scope.empty() ? node : scope.substr(0, scope.size() - 1));
    const auto [position, is_new] = positions_.try_emplace(name, layers_.size());
    LayerRange& layer = is_new ? layers_.emplace_back(LayerRange{name}) : layers_[position->second];
    layer.least = std::min(layer.least, summary.least);
    layer.most = std::max(layer.most, summary.most);
    layer.nans += summary.nans;
    layer.infinities += summary.infinities();
  }

  debug::Detective detective_{/*stops=*/false};
  std::vector<LayerRange> layers_;
  StringMap<size_t> positions_;
};

double TotalSeconds(const debug::Profiler& profiler) {
  double seconds = 0;
  for (const Kernel& kernel : profiler.kernels()) seconds += kernel.seconds;
  return seconds;
}

std::string RateText(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? fmt::format("{:.1f}", amount / seconds / 1e9) : "-";
}

}  // namespace

Inspection Inspect(Model& model, const Call& call, const std::shared_ptr<debug::Watcher>& watcher) {
  const auto inspector = std::make_shared<Inspector>();
  Audience audience = {{inspector}};
  if (watcher) audience.instruments.push_back(watcher);
  try {
    call.Run(model, audience);
  } catch (const Error& error) {
    Inspection inspection = inspector->Finish();
    if (!inspection.finding || error.code() != Code::kInvalidArgument) throw;
    inspection.finding->notes.push_back("the run then failed: " + error.message());
    return inspection;
  }
  return inspector->Finish();
}

debug::Watcher::Selector SelectorOf(const std::string& pattern, const Model& model,
                                    const Signature& signature) {
  const auto regex = std::make_shared<const RE2>(pattern, RE2::Quiet);
  Require(regex->ok(), "the nodes to watch are chosen by a regular expression: {}", regex->error());
  const auto selects = [regex](const std::string& node) { return RE2::PartialMatch(node, *regex); };
  const auto nodes = debug::NodesOf(model.graph(), {signature.feeds, signature.fetches, signature.targets});
  const auto name_of = [](const auto& node) -> const std::string& { return node.first; };
  if (std::ranges::none_of(nodes, selects, name_of)) {
    Fail(Code::kNotFound, "no node of this call matches '{}'; there are {}", pattern, ListOf(nodes, name_of));
  }
  return selects;
}

std::string VerdictText(const Inspection& inspection) {
  constexpr size_t kMostListed = 5;
  if (inspection.finding)
    return Printable(Headline(*inspection.finding)) + "\n" + TableText(Details(*inspection.finding), "  ");
  const std::vector<debug::Finding>& harmless = inspection.harmless;
  std::string text = harmless.empty() ? "healthy: no NaN and no infinity\n"
                                      : "healthy: these look intended, or did no harm\n";
  for (size_t i = 0; i < std::min(harmless.size(), kMostListed); ++i)
    text += fmt::format("  {}\n", Printable(Headline(harmless[i])));
  if (harmless.size() > kMostListed) text += fmt::format("  and {} more\n", harmless.size() - kMostListed);
  return text;
}

debug::Profiler TimeKernels(Model& model, const Call& call, double seconds) {
  const Stopwatch warming;
  do {
    call.Run(model, {});
  } while (warming.seconds() < seconds / 10);
  debug::Profiler profiler;
  const Stopwatch watch;
  do {
    profiler.BeginRun();
    call.Run(model, {.listener = &profiler});
  } while (watch.seconds() < seconds);
  return profiler;
}

std::vector<std::vector<std::string>> KernelRows(const debug::Profiler& profiler, size_t most) {
  std::vector<Kernel> kernels = profiler.kernels();
  std::ranges::stable_sort(kernels, std::greater(), &Kernel::seconds);
  if (most > 0 && kernels.size() > most + 1) {
    Kernel others = {fmt::format("{} others", kernels.size() - most)};
    for (const Kernel& kernel : std::span(kernels).subspan(most)) {
      others.calls += kernel.calls;
      others.seconds += kernel.seconds;
      others.flops += kernel.flops;
      others.bytes += kernel.bytes;
    }
    kernels.resize(most);
    kernels.push_back(others);
  }
  const auto runs = static_cast<double>(profiler.runs());
  const double total = std::max(TotalSeconds(profiler), 1e-12);
  std::vector<std::vector<std::string>> rows = {
      {"time", "share", "calls", "GFLOP/s", "GB/s", "kernel", "nodes"}};
  for (const Kernel& kernel : kernels) {
    rows.push_back({DurationText(kernel.seconds / runs), fmt::format("{:.1f}%", 100 * kernel.seconds / total),
                    fmt::format("{:.6g}", static_cast<double>(kernel.calls) / runs),
                    RateText(kernel.flops, kernel.seconds), RateText(kernel.bytes, kernel.seconds),
                    kernel.kind, NodesText(kernel)});
  }
  return rows;
}

std::string NodesText(const Kernel& kernel) {
  std::string text;
  for (size_t next = 0; next < kernel.nodes.size();) {
    const size_t first = next;
    const std::string_view scope = ScopeOf(kernel.nodes[first]->node);
    std::string names;
    for (; next < kernel.nodes.size() && ScopeOf(kernel.nodes[next]->node) == scope; ++next) {
      names += (next > first ? ", " : "") + kernel.nodes[next]->node.substr(scope.size());
    }
    const bool needs_braces = next - first > 1 && !scope.empty();
    text += fmt::format("{}{}{}", first > 0 ? ", " : "", scope, needs_braces ? "{" + names + "}" : names);
  }
  return text;
}

std::string TotalsText(const debug::Profiler& profiler) {
  return fmt::format("{} a run in {} kernels, the mean of {} runs",
                     DurationText(TotalSeconds(profiler) / static_cast<double>(profiler.runs())),
                     profiler.kernels().size(), profiler.runs());
}

}  // namespace millrace::cli
