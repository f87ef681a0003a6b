#include "gpu/plan/steps.h"

#include <algorithm>

namespace millrace::gpu {
namespace {

// A recording is one call where there were many, but one or two launches cost no more than it does.
constexpr int64_t kLeastCalls = 3;
// Loops are recorded unrolled, and making a recording takes some microseconds for each call.
constexpr int64_t kMostCalls = 4096;

struct Survey {
  // More than kMostCalls if the host has a say.
  int64_t calls = 0;
  bool has_checks = false;

  void Add(const Survey& other) { *this = {calls + other.calls, has_checks || other.has_checks}; }
};

Survey SurveyOf(const Step& step) {
  if (const auto* launch = std::get_if<LaunchKernel>(&step.action)) return {1, !launch->failures.empty()};
  if (const auto* loop = std::get_if<CountedLoop>(&step.action)) {
    Survey body;
    for (const Step& inner : loop->body) body.Add(SurveyOf(inner));
    // An empty iteration still costs the host a turn.
    body.calls =
        std::min(std::max<int64_t>(body.calls, 1) * std::max<int64_t>(loop->trips, 1), kMostCalls + 1);
    return body;
  }
  const bool is_call =
      std::holds_alternative<CopyBytes>(step.action) || std::holds_alternative<CallVendor>(step.action);
  return {is_call ? 1 : kMostCalls + 1};
}

// Not in a counted loop, where the counters make each iteration differ.
void BatchCallees(Step& step) {
  if (auto* loop = std::get_if<WhileLoop>(&step.action)) {
    loop->condition = InBatches(std::move(loop->condition));
    loop->body = InBatches(std::move(loop->body));
  } else if (auto* branch = std::get_if<Branch>(&step.action)) {
    for (Steps& steps : branch->branches) steps = InBatches(std::move(steps));
  }
}

}  // namespace

Steps InBatches(Steps steps) {
  Steps result;
  Steps pending;
  Survey total;
  const auto flush = [&] {
    if (total.calls >= kLeastCalls) {
      result.push_back({Batch{std::move(pending), total.has_checks}});
    } else {
      std::move(pending.begin(), pending.end(), std::back_inserter(result));
    }
    pending.clear();
    total = {};
  };
  for (Step& step : steps) {
    const Survey survey = SurveyOf(step);
    if (total.calls + survey.calls > kMostCalls) flush();
    if (survey.calls > kMostCalls) {
      BatchCallees(result.emplace_back(std::move(step)));
    } else {
      total.Add(survey);
      pending.push_back(std::move(step));
    }
  }
  flush();
  return result;
}

}  // namespace millrace::gpu
