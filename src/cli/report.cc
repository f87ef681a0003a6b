#include "cli/report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/printing.h"

namespace millrace::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kListedKernels = 8;

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --faint: #8883; --bar: #3b7dd8; --bad: #d9423a; --good: #2a9255 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 20px; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 16px; margin: 24px 0 2px }
p { margin: 2px 0 8px; color: #777 }
table { border-collapse: collapse; width: 100%; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 1px 14px 1px 0; white-space: nowrap; vertical-align: top }
th { color: #777; font-weight: normal; border-bottom: 1px solid var(--faint) }
td:last-child { white-space: normal; overflow-wrap: anywhere; width: 100% }
tr:hover td { background: var(--faint) }
.verdict { border-left: 4px solid var(--good); background: #8881; padding: 8px 12px; margin: 14px 0 }
.verdict.bad { border-color: var(--bad) }
.verdict td:first-child { color: #777 }
.ranges td:first-child { max-width: 440px; overflow: hidden; text-overflow: ellipsis }
.ranges .bad { color: var(--bad); --bar: var(--bad) }
.track { position: relative; height: 18px; min-width: 260px;
  background: linear-gradient(var(--faint), var(--faint)) center / 1px 100% no-repeat }
.track i { position: absolute; top: 4px; height: 10px; min-width: 2px; border-radius: 2px; background: var(--bar) }
.axis { display: flex; justify-content: space-between; color: #777; font-size: 12px }
.axis span { flex: 1 } .axis span + span { text-align: center } .axis span:last-child { text-align: right }
svg { display: block; width: 100%; height: 90px; border-bottom: 1px solid var(--faint) }
rect:hover { opacity: .6 }
.key { margin: 0 14px 0 4px; font-size: 12px }
)";

// Everything from a model goes through here.
std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : Printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

std::string Table(const Rows& rows, bool has_headings) {
  std::string html = "<table>";
  for (const std::vector<std::string>& row : rows) {
    const char* tag = has_headings && &row == rows.data() ? "th" : "td";
    html += "<tr>";
    for (const std::string& cell : row) html += fmt::format("<{0}>{1}</{0}>", tag, Escaped(cell));
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string Axis(const std::string& left, const std::string& middle, const std::string& right) {
  return fmt::format("<div class=axis><span>{}</span><span>{}</span><span>{}</span></div>", left, middle,
                     right);
}

std::string Verdict(const Inspection& inspection) {
  if (inspection.finding) {
    return fmt::format("<div class='verdict bad'><b>{}</b>{}</div>\n", Escaped(Headline(*inspection.finding)),
                       Table(Details(*inspection.finding), false));
  }
  Rows rows;
  for (const debug::Finding& each : inspection.harmless) rows.push_back({"harmless", Headline(each)});
  return fmt::format("<div class=verdict><b>Healthy</b>{}</div>\n", Table(rows, false));
}

// A bar for each kernel in the order of running: as wide as its time, and as tall as its rate of arithmetic.
std::string TimeChart(const debug::Profiler& profiler) {
  constexpr const char* kColors[] = {"#3b7dd8", "#e8912d", "#2a9d8f", "#9368c9",
                                     "#c9578c", "#8a9a3b", "#7f8c99"};
  const auto rate_of = [](const debug::Profiler::Kernel& kernel) {
    return kernel.flops / std::max(kernel.seconds, 1e-12);
  };
  double total = 1e-12;
  double best_rate = 1;
  for (const debug::Profiler::Kernel& kernel : profiler.kernels()) {
    total += kernel.seconds;
    best_rate = std::max(best_rate, rate_of(kernel));
  }
  const auto runs = static_cast<double>(profiler.runs());
  std::map<std::string, const char*> colors;
  std::string bars;
  std::string key;
  double left = 0;
  for (const debug::Profiler::Kernel& kernel : profiler.kernels()) {
    const auto [color, is_new] = colors.try_emplace(kernel.kind, kColors[colors.size() % std::size(kColors)]);
    if (is_new)
      key += fmt::format("<span style='color:{}'>&#9632;</span><span class=key>{}</span> ", color->second,
                         Escaped(kernel.kind));
    const double width = 1000 * kernel.seconds / total;
    const double height = std::max(4.0, 100 * rate_of(kernel) / best_rate);
    bars += fmt::format(
        "<rect x='{:.2f}' y='{:.1f}' width='{:.2f}' height='{:.1f}' fill='{}'><title>{}: {}</title></rect>\n",
        left, 100 - height, std::max(width - 0.8, width / 2), height, color->second,
        DurationText(kernel.seconds / runs), Escaped(NodesText(kernel)));
    left += width;
  }
  return fmt::format(
      "<h2>Time</h2><p>{}. Width is time; height is arithmetic rate, up to {:.0f} GFLOP/s.</p>"
      "<svg viewBox='0 0 1000 100' preserveAspectRatio=none>{}</svg>{}<p>{}</p>{}",
      TotalsText(profiler), best_rate / 1e9, bars,
      Axis("0", DurationText(total / runs / 2), DurationText(total / runs)), key,
      Table(KernelRows(profiler, kListedKernels), true));
}

std::string RangeChart(const std::vector<LayerRange>& layers) {
  double extent = 1;
  for (const LayerRange& layer : layers) {
    if (layer.least <= layer.most) extent = std::max({extent, -layer.least, layer.most});
  }
  // Linear near zero and logarithmic beyond, so that one huge layer does not flatten the rest.
  const auto percent = [&](double value) { return 50 + 50 * std::asinh(value) / std::asinh(extent); };
  std::string html =
      "<h2>Values by layer</h2><p>The range of all the floats that each name scope computed, on a signed "
      "logarithmic axis.</p>";
  html += fmt::format(
      "<table class=ranges><tr><th>layer</th><th>min</th><th>max</th><th>not finite</th><th>{}</th></tr>\n",
      Axis(fmt::format("{:.3g}", -extent), "0", fmt::format("{:.3g}", extent)));
  for (const LayerRange& layer : layers) {
    std::string faults = layer.nans > 0 ? fmt::format("{} NaN ", layer.nans) : "";
    if (layer.infinities > 0) faults += fmt::format("{} Inf", layer.infinities);
    const bool has_range = layer.least <= layer.most;
    const auto number = [&](double value) { return has_range ? fmt::format("{:.4g}", value) : ""; };
    const std::string bar =
        has_range ? fmt::format("<i style='left:{:.2f}%;width:{:.2f}%'></i>", percent(layer.least),
                                percent(layer.most) - percent(layer.least))
                  : "";
    html += fmt::format(
        "<tr{0}><td title='{1}'>{1}</td><td>{2}</td><td>{3}</td><td>{4}</td><td><div "
        "class=track>{5}</div></td></tr>\n",
        faults.empty() ? "" : " class=bad", Escaped(layer.name), number(layer.least), number(layer.most),
        faults, bar);
  }
  return html + "</table>\n";
}

}  // namespace

std::string ReportPage(const std::string& model_path, const Call& call, const Inspection& inspection,
                       const debug::Profiler& profiler) {
  std::string inputs;
  for (const std::vector<std::string>& row : call.InputRows())
    inputs += (inputs.empty() ? "" : "; ") + row[1];
  return fmt::format(R"(<!DOCTYPE html>
<html lang=en><head><meta charset=utf-8><meta name=viewport content="width=device-width">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<title>Millrace: {0}</title><style>{1}</style></head>
<body><h1>{0}</h1><p>{2}</p>
{3}{4}{5}</body></html>
)",
                     Escaped(model_path), kStyle, Escaped(inputs), Verdict(inspection),
                     profiler.runs() > 0 ? TimeChart(profiler) : "", RangeChart(inspection.layers));
}

}  // namespace millrace::cli
