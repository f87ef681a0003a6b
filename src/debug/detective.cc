#include "debug/detective.h"

#include <algorithm>

namespace millrace::debug {
namespace {

using runtime::Step;

std::pair<const std::byte*, size_t> KeyOf(const Tensor& tensor) {
  return {tensor.bytes(), tensor.byte_size()};
}

// Zeros and one other number.
bool LooksLikeMask(const Summary& summary) {
  return summary.has_only_extremes && summary.least < summary.most &&
         (summary.least == 0 || summary.most == 0);
}

std::string InputName(const Step& step, size_t position) {
  if (step.node == nullptr) return step.origin->node;
  const Output input = step.node->input(static_cast<int>(position));
  return input.index == 0 ? input.node->name() : ToString(input);
}

std::string HolderOf(const ops::Variable& variable) {
  return fmt::format("the variable '{}'", variable.name());
}

}  // namespace

void Detective::Follow(runtime::Run& run, const runtime::Execution& call, FunctionRef<void()> proceed) {
  request_ = run.request;
  feeds_ = call.inputs;
  run.observers.push_back(this);
  proceed();
  for (size_t i = 0; i < call.outputs.size() && !finding_; ++i) {
    const Tensor& result = call.outputs[i];
    if (IsFinite(result)) continue;
    const std::string name =
        request_ != nullptr ? ToString(request_->fetches[i]) : fmt::format("output {}", i);
    Arrive(*CauseOf(result, call.place, {.site = {name, "result"}, .holder = "its value"}),
           fmt::format("the result '{}'", name));
  }
}

void Detective::Observe(const Step& step, const runtime::Execution& execution, FunctionRef<void()> proceed) {
  // The other roles pass on the very same tensors, whose trails need no help.
  if (finding_ || step.role != ops::Role::kCompute) return proceed();
  Scene scene = {step, execution.place};
  for (const Tensor* input : execution.inputs) scene.inputs.push_back(EvidenceOf(*input));
  proceed();

  std::vector<std::weak_ptr<Object>> containers;
  for (size_t i = 0; i < execution.outputs.size(); ++i) {
    const Tensor& output = execution.outputs[i];
    if (!IsFinite(output)) Remember(output, Explain(scene, output, fmt::format("output {}", i)));
    if (IsObject(output.dtype())) containers.push_back(EvidenceOf(output).object);
  }
  for (const Evidence& input : scene.inputs) {
    containers.push_back(input.object);
    if (!input.variable || input.variable->version() == input.version || !input.variable->is_initialized())
      continue;
    const std::string holder = HolderOf(*input.variable);
    if (const Tensor value = input.variable->Read(); !IsFinite(value))
      Arrive(*Explain(scene, value, holder), holder);
  }
  // What goes into a list or a table may come out again in other memory.
  std::erase_if(containers, std::mem_fn(&std::weak_ptr<Object>::expired));
  if (const CausePtr cause = containers.empty() ? nullptr : TraceInputs(scene)) {
    for (const std::weak_ptr<Object>& container : containers) object_trails_[container] = cause;
  }
}

Detective::Evidence Detective::EvidenceOf(const Tensor& tensor) {
  if (!IsObject(tensor.dtype())) return {.tensor = tensor};
  if (tensor.size() != 1) return {};
  const auto variable = std::dynamic_pointer_cast<ops::Variable>(tensor.item<ObjectPtr>());
  // Weak, since a list that someone else holds is copied on every change.
  if (!variable) return {.object = tensor.item<ObjectPtr>()};
  const std::lock_guard lock(variable->mutex());
  const Tensor& value = variable->value_locked();
  return {.tensor = IsObject(value.dtype()) ? Tensor() : value,
          .variable = variable,
          .version = variable->version()};
}

Detective::Standing Detective::StandingOfSource(const Summary& summary) {
  // A lone NaN is how graphs spell "no answer" for a Select.
  if (summary.nans > 0) return summary.type.rank() == 0 ? Standing::kSuspect : Standing::kHarmful;
  const bool is_mask =
      summary.count == 0 || (summary.least == summary.most && summary.positive_infinities == 0);
  return is_mask ? Standing::kIntended : Standing::kSuspect;
}

Finding Detective::FindingAt(const Scene& scene, std::string holder, Summary summary) {
  Finding finding = {Site(scene.step, scene.place), true, std::move(holder), std::move(summary)};
  for (size_t i = 0; i < scene.inputs.size(); ++i) {
    const Tensor& input = scene.inputs[i].tensor;
    if (input) finding.inputs.push_back({InputName(scene.step, i), Summary(input)});
  }
  return finding;
}

// Gives each input that is not finite its cause, and returns the one that is most to blame.
Detective::CausePtr Detective::TraceInputs(Scene& scene) {
  CausePtr worst;
  for (size_t i = 0; i < scene.inputs.size(); ++i) {
    Evidence& input = scene.inputs[i];
    if (const auto found = object_trails_.find(input.object); found != object_trails_.end()) {
      input.cause = found->second;
    } else if (input.variable && !IsFinite(input.tensor)) {
      input.cause = CauseOf(input.tensor, scene.place,
                            {.site = {scene.step, scene.place}, .holder = HolderOf(*input.variable)},
                            /*is_stored=*/true);
    } else if (!IsFinite(input.tensor)) {
      input.cause = CauseOf(input.tensor, scene.place,
                            {.site = {InputName(scene.step, i), "input"}, .holder = "its value"});
    }
    if (input.cause && (!worst || input.cause->standing > worst->standing)) worst = input.cause;
  }
  return worst;
}

// A tensor without a trail is a variable, a constant or a feed, or comes from nodes that were excused before.
// `finding` says what to call it if it is no constant and no feed.
Detective::CausePtr Detective::CauseOf(const Tensor& tensor, const runtime::Place& place, Finding finding,
                                       bool is_stored) {
  if (const auto found = trails_.find(KeyOf(tensor)); found != trails_.end()) return found->second.cause;
  finding.summary = Summary(tensor);
  for (const runtime::Place* each = &place; each != nullptr; each = each->outer) {
    for (size_t i = 0; i < each->program.constants.size() && !is_stored; ++i) {
      if (KeyOf(each->program.constants[i]) != KeyOf(tensor)) continue;
      finding.site = {each->program.constant_origins[i]->node, each->program.constant_origins[i]->op};
      is_stored = true;
    }
  }
  for (size_t i = 0; i < feeds_.size() && !is_stored; ++i) {
    if (KeyOf(*feeds_[i]) != KeyOf(tensor)) continue;
    finding.site = {request_ != nullptr ? request_->feeds[i].node->name() : fmt::format("input_{}", i),
                    "fed"};
  }
  const Standing standing =
      is_stored || finding.summary.nans > 0 ? StandingOfSource(finding.summary) : Standing::kIntended;
  CausePtr cause = Begin(std::move(finding), standing);
  Remember(tensor, cause);
  return cause;
}

// Finds the cause of an output that is not finite, and reports it if that is due.
Detective::CausePtr Detective::Explain(Scene& scene, const Tensor& output, std::string holder) {
  carriers_.insert(scene.step.origin);
  const CausePtr worst = TraceInputs(scene);
  CausePtr of_nans;
  bool takes_from_outside = false;
  for (const Evidence& input : scene.inputs) {
    if (input.cause && KeyOf(input.tensor) == KeyOf(output)) return input.cause;
    if (input.cause && input.cause->finding.summary.nans > 0 && (!of_nans || input.cause == worst))
      of_nans = input.cause;
    takes_from_outside |= !input.variable && (!input.tensor || input.tensor.dtype() == DType::kString);
  }
  Summary summary(output);
  if (summary.nans == 0 && worst) return worst;
  if (of_nans) {
    if (of_nans->standing == Standing::kHarmful) {
      Report(of_nans->finding, fmt::format("first used by {}", ToString(Site(scene.step, scene.place))));
    }
    return of_nans;
  }

  Finding here = FindingAt(scene, std::move(holder), std::move(summary));
  if (worst) {
    // A row that is all masked out is the softmax's trouble, not the mask's.
    const bool is_meant = worst->standing == Standing::kIntended ||
                          (worst->standing == Standing::kMask && here.site.op.ends_with("Softmax"));
    if (is_meant) {
      Report(here, fmt::format("the infinities that it took look intended: {}", Headline(worst->finding)));
    } else {
      Report(worst->finding, fmt::format("later, {}", Headline(here)));
    }
    return worst;
  }
  Standing standing = Standing::kHarmful;
  if (takes_from_outside) {
    here.is_made = false;
    standing = StandingOfSource(here.summary);
  } else if (here.summary.nans > 0) {
    Report(here);
  } else if (std::ranges::any_of(here.inputs, LooksLikeMask, &Finding::Input::summary)) {
    standing = Standing::kMask;
  } else if (here.site.op == "Log" || here.site.op == "Log1p") {
    standing = Standing::kSuspect;
  } else {
    Report(here);
  }
  return Begin(std::move(here), standing);
}

Detective::CausePtr Detective::Begin(Finding finding, Standing standing) {
  if (begun_nodes_.insert(finding.site.node).second) beginnings_.push_back(finding);
  return std::make_shared<Cause>(Cause{std::move(finding), standing});
}

void Detective::Remember(const Tensor& tensor, CausePtr cause) {
  // A long loop with a mask would otherwise keep every iteration's tensors.
  if (trails_.size() >= next_sweep_) {
    std::erase_if(trails_, [](const auto& entry) { return entry.second.tensor.buffer().is_unique(); });
    next_sweep_ = 2 * trails_.size() + 1;
  }
  trails_[KeyOf(tensor)] = {tensor, std::move(cause)};
}

void Detective::Arrive(const Cause& cause, const std::string& where) {
  if (cause.standing != Standing::kIntended) Report(cause.finding, "it reaches " + where);
}

void Detective::Report(Finding finding, std::string note) {
  if (finding_) return;
  if (!note.empty()) finding.notes.push_back(std::move(note));
  finding_ = std::move(finding);
  if (stops_) Fail(Code::kInvalidArgument, "MILLRACE_CHECK_NUMERICS: {}", ToString(*finding_));
}

}  // namespace millrace::debug
