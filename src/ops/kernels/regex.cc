// Regular expressions, in RE2's syntax.

#include <re2/re2.h>

#include "base/memory_limit.h"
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

// RE2 builds the result out of reach of the memory limit, and it may be as long as the two lengths' product.
void RequireRoomToReplace(std::string_view text, const RE2& pattern, std::string_view rewrite) {
  constexpr size_t kHarmlessBytes = 1 << 20;
  if ((text.size() + 1) * rewrite.size() <= kHarmlessBytes) return;
  const size_t references = std::ranges::count(rewrite, '\\');
  size_t most = text.size();
  re2::StringPiece match;
  for (size_t at = 0; at <= text.size() &&
                      pattern.Match({text.data(), text.size()}, at, text.size(), RE2::UNANCHORED, &match, 1);
       at = std::max<size_t>(at + 1, match.data() + match.size() - text.data())) {
    most += rewrite.size() + references * match.size();
  }
  if (!FitsInMemory(most))
    Fail(Code::kResourceExhausted, "there is no memory for a result of {} bytes", most);
}

Tensor RegexReplace(HostContext& op) {
  const std::shared_ptr<const RE2> pattern = PatternOf(op);
  const std::string rewrite(Setting(op, "rewrite"));
  const bool everywhere = op.attr("replace_global").Bool();
  std::string replaced;
  return MapStrings<TString>(op.Input("input"), [&](std::string_view text) -> std::string_view {
    RequireRoomToReplace(text, *pattern, rewrite);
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
