#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_set>

#include "debug/finding.h"
#include "runtime/engine.h"

namespace millrace::debug {

using OriginSet = std::unordered_set<ir::OriginPtr>;

// Follows the NaNs and infinities of one run from node to node, and says where the harmful ones began.
// docs/debugging.md gives the rules.
class Detective final : public runtime::Observer {
 public:
  // With `stops`, a finding is thrown as INVALID_ARGUMENT; otherwise the run goes on.
  explicit Detective(bool stops) : stops_(stops) {}

  // As Instrument::Supervise.
  void Follow(runtime::Run& run, const runtime::Execution& call, FunctionRef<void()> proceed);

  const std::optional<Finding>& finding() const { return finding_; }
  // Without a finding, these did no harm. The first of each node.
  const std::vector<Finding>& beginnings() const { return beginnings_; }
  // The nodes whose outputs were not finite.
  const OriginSet& carriers() const { return carriers_; }

  void Observe(const runtime::Step& step, const runtime::Execution& execution,
               FunctionRef<void()> proceed) override;

 private:
  // From the least to blame to the most.
  enum class Standing {
    kIntended,
    // These are a finding if they reach a result or a variable, or turn into NaN.
    kMask,
    kSuspect,
    // A finding as soon as a node passes it on.
    kHarmful,
  };
  struct Cause {
    Finding finding;
    Standing standing;
  };
  using CausePtr = std::shared_ptr<const Cause>;
  // A tensor that a step takes or gives. A variable stands for its value, and any other object for itself.
  struct Evidence {
    Tensor tensor;
    std::weak_ptr<Object> object;
    ops::VariablePtr variable;
    uint64_t version = 0;
    CausePtr cause;
  };
  struct Scene {
    const runtime::Step& step;
    const runtime::Place& place;
    std::vector<Evidence> inputs;
  };
  // Holding the tensor keeps its address from being used again.
  struct Trail {
    Tensor tensor;
    CausePtr cause;
  };

  static Evidence EvidenceOf(const Tensor& tensor);
  static Standing StandingOfSource(const Summary& summary);
  static Finding FindingAt(const Scene& scene, std::string holder, Summary summary);

  CausePtr TraceInputs(Scene& scene);
  CausePtr CauseOf(const Tensor& tensor, const runtime::Place& place, Finding finding,
                   bool is_stored = false);
  CausePtr Explain(Scene& scene, const Tensor& output, std::string holder);
  CausePtr Begin(Finding finding, Standing standing);
  void Remember(const Tensor& tensor, CausePtr cause);
  void Arrive(const Cause& cause, const std::string& where);
  void Report(Finding finding, std::string note = "");

  bool stops_;
  const runtime::Request* request_ = nullptr;
  std::span<const Tensor* const> feeds_;
  std::optional<Finding> finding_;
  std::vector<Finding> beginnings_;
  std::unordered_set<std::string> begun_nodes_;
  OriginSet carriers_;
  // By address and size.
  std::map<std::pair<const std::byte*, size_t>, Trail> trails_;
  size_t next_sweep_ = 0;
  std::map<std::weak_ptr<Object>, CausePtr, std::owner_less<>> object_trails_;
};

}  // namespace millrace::debug
