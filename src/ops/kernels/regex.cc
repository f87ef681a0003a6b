// Regular expressions, in RE2's syntax.

#include <re2/re2.h>

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Keeps the pattern that a node used last, since even one that is an input rarely changes.
class PatternCache {
 public:
  std::shared_ptr<const RE2> Compile(std::string_view pattern) {
    const std::lock_guard lock(mutex_);
    if (last_ == nullptr || last_->pattern() != pattern) {
      last_ = std::make_shared<const RE2>(std::string(pattern), RE2::Quiet);
    }
    Require(last_->ok(), "the pattern '{}' is invalid: {}", pattern, last_->error());
    return last_;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const RE2> last_;
};

// The Static ops have as attrs what the others have as inputs.
std::string_view Setting(const HostContext& op, const char* name) {
  return op.has_input(name) ? op.Input(name, 0).item<TString>().view() : op.attr(name).String();
}

std::shared_ptr<const RE2> PatternOf(const HostContext& op) {
  return op.Cached<PatternCache>().Compile(Setting(op, "pattern"));
}

Tensor RegexFullMatch(HostContext& op) {
  const std::shared_ptr<const RE2> pattern = PatternOf(op);
  return MapStrings<bool>(op.Input("input"), [&](std::string_view text) {
    return RE2::FullMatch({text.data(), text.size()}, *pattern);
  });
}

Tensor RegexReplace(HostContext& op) {
  const std::shared_ptr<const RE2> pattern = PatternOf(op);
  const std::string rewrite(Setting(op, "rewrite"));
  const bool everywhere = op.attr("replace_global").Bool();
  std::string replaced;
  return MapStrings<TString>(op.Input("input"), [&](std::string_view text) -> std::string_view {
    replaced = text;
    if (everywhere) {
      RE2::GlobalReplace(&replaced, *pattern, rewrite);
    } else {
      RE2::Replace(&replaced, *pattern, rewrite);
    }
    return replaced;
  });
}

const Registration kOps([](Registry& r) {
  r.Host({"RegexFullMatch", "StaticRegexFullMatch"}, RegexFullMatch).Shape(ShapeOfFirstInput);
  r.Host({"RegexReplace", "StaticRegexReplace"}, RegexReplace).Shape(ShapeOfFirstInput);
});

}  // namespace
}  // namespace millrace::ops
