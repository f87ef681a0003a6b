#include "debug/check_numerics.h"

#include <cstdlib>

#include "debug/alarms.h"
#include "debug/detective.h"

namespace millrace::debug {
namespace {

class NumericsCheck final : public runtime::Instrument {
 public:
  ir::ComputationPtr AddAlarms(ir::ComputationPtr segment) override {
    const std::lock_guard lock(mutex_);
    return debug::AddAlarms(*segment, [&](const ir::OriginPtr& node) { return excused_.contains(node); });
  }

  uint64_t alarms_version() const override { return version_; }

  void Supervise(runtime::Run& run, const runtime::Execution& call, FunctionRef<void()> proceed) override {
    // An eager op's one node stands for every use of the op, so it must never be excused.
    const std::vector<runtime::Step>& steps = call.place.program.steps;
    const bool is_one_op = run.request == nullptr && steps.size() == 1 && steps[0].callees.empty();
    run.is_stepwise = is_one_op;
    Detective detective(/*stops=*/true);
    detective.Follow(run, call, proceed);
    if (!is_one_op && !detective.carriers().empty()) Excuse(detective.carriers());
  }

 private:
  // Or a mask would set off the alarms in every run.
  void Excuse(const OriginSet& nodes) {
    const std::lock_guard lock(mutex_);
    std::erase_if(excused_, [](const ir::OriginPtr& node) { return node.use_count() == 1; });
    const size_t known = excused_.size();
    excused_.insert(nodes.begin(), nodes.end());
    if (excused_.size() > known) ++version_;
  }

  std::mutex mutex_;
  OriginSet excused_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace

void CheckNumericsIfAsked(runtime::Engine& engine) {
  const char* setting = std::getenv("MILLRACE_CHECK_NUMERICS");
  if (setting == nullptr || setting == std::string_view("") || setting == std::string_view("0")) return;
  engine.Add(std::make_shared<NumericsCheck>());
}

}  // namespace millrace::debug
