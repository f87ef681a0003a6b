#include "debug/finding.h"

#include <algorithm>

namespace millrace::debug {

Site::Site(const runtime::Step& step, const runtime::Place& place)
    : Site(step.origin->node, step.origin->op) {
  for (const auto& body : place.program.owned->bodies) {
    if (step.node != nullptr && &body->graph == &step.node->graph()) function = body->name();
  }
  for (const runtime::Place* each = &place; each != nullptr; each = each->outer) {
    if (each->loop != nullptr) iterations.push_back({each->loop->origin->node, each->iteration});
  }
  std::ranges::reverse(iterations);
}

std::string ToString(const Site& site) { return fmt::format("node '{}' ({})", site.node, site.op); }

std::string Headline(const Finding& finding) {
  const Summary& summary = finding.summary;
  const bool is_one = summary.nans + summary.infinities() == 1;
  const std::string place = summary.type.rank() == 0
                                ? " in"
                                : fmt::format("{} at {} of", is_one ? "" : ", the first", summary.first_bad);
  return fmt::format("{} {} {}{} {}", ToString(finding.site), finding.is_made ? "made" : "brought in",
                     FaultsText(summary), place, finding.holder);
}

std::vector<std::vector<std::string>> Details(const Finding& finding) {
  std::vector<std::vector<std::string>> rows;
  if (!finding.site.function.empty()) rows.push_back({"function", finding.site.function});
  for (const Site::Iteration& iteration : finding.site.iterations) {
    rows.push_back({"iteration", fmt::format("{} of the loop '{}'", iteration.index, iteration.loop)});
  }
  for (const Finding::Input& input : finding.inputs) {
    rows.push_back({"input", fmt::format("'{}' {}", input.name, ToString(input.summary))});
  }
  rows.push_back({"value", ToString(finding.summary)});
  for (const std::string& note : finding.notes) rows.push_back({"note", note});
  return rows;
}

std::string ToString(const Finding& finding) {
  std::string text = Headline(finding);
  for (const std::vector<std::string>& row : Details(finding))
    text += fmt::format(" | {} {}", row[0], row[1]);
  return text;
}

}  // namespace millrace::debug
