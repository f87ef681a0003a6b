#include "runtime/trace_segment.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "devices/discovery.h"
#include "devices/small_work.h"
#include "ops/state/tensor_list.h"
#include "runtime/tracer.h"

namespace millrace::runtime {
namespace {

using ir::Value;
using ops::VariablePtr;
using From = Segment::Export::From;
using VariableSet = std::unordered_set<const ops::Variable*>;

Tensor WithoutItems(const ops::DenseList& dense) {
  auto list = std::make_shared<ops::TensorList>();
  list->dtype = dense.dtype;
  list->element_shape = dense.element_shape;
  list->Resize(dense.size);
  return Tensor::Holding(DType::kVariant, std::move(list));
}

class SegmentTracer final : public Tracer {
 public:
  // `written` gathers the variables that the steps write, which must not be taken as constants.
  SegmentTracer(const Program& program, const Frame& frame, Engine& engine, VariableSet& written)
      : Tracer(engine), environment_{program}, frame_(frame), written_(written) {}

  bool Takes(const Step& step) const {
    return !is_closed_ && !step.ends_segments() &&
           (device_ == nullptr || step.device == nullptr || step.device == device_);
  }

  // A plan that fails assigns nothing, yet an update must stand if a step that waited for it fails. So such a
  // step starts a new segment, and a branch that holds both is left to the host.
  void Trace(int index) {
    const Step& step = environment_.program.steps[index];
    const bool follows_write = step.follows_update && writes_ > 0;
    const int earlier_writes = writes_;
    const size_t start = builder().size();
    try {
      TraceStep(environment_, step);
    } catch (const Error&) {
      if (follows_write || (writes_ > earlier_writes && !step.callees.empty())) throw ops::NotLowerable();
      throw;
    }
    const bool writes_inside = writes_ > earlier_writes && !step.callees.empty();
    if ((follows_write || writes_inside) && AnyFrom(start, [](const auto& x) { return HasEffects(x); })) {
      if (follows_write || step.role != ops::Role::kWhile) throw ops::NotLowerable();
      segment_->replays_on_failure = true;
    }
    if (step.device != nullptr) Place(step, start);
    starts_.push_back(start);
  }

  // A step before which the segment had better end, so that a steady part of it is not compiled again.
  std::optional<int> FindCut(int first, MissHistory& history) {
    // A segment's updates are made together.
    if (writes_ > 0) return std::nullopt;
    std::vector<StepDigest> trace(starts_.size());
    for (size_t i = 0; i < trace.size(); ++i)
      trace[i] =
          StepDigest::Of(builder(), starts_[i], i + 1 < trace.size() ? starts_[i + 1] : builder().size());
    const std::optional<size_t> kept = history.FindCut(std::move(trace));
    if (!kept) return std::nullopt;
    const int cut = first + static_cast<int>(*kept);
    return WouldUnfoldWeights(cut) ? std::nullopt : std::optional(cut);
  }

  // Whether a variable was taken as a constant before the write to it came to light.
  bool captured_a_written_variable() const {
    return std::any_of(segment_->captures.begin(), segment_->captures.end(),
                       [&](const Segment::Capture& capture) { return written_.contains(capture.variable); });
  }

  std::vector<Guard> Guards() const {
    std::vector<Guard> guards;
    for (const auto& [slot, kind] : guards_) guards.push_back(Guard::Of(kind, slot, frame_.tensors[slot]));
    return guards;
  }

  std::shared_ptr<const Segment> Finish(int first, int end, Extent extent) {
    segment_->end = end;
    segment_->guards = Guards();
    for (int index = first; index < end; ++index) ExportStep(first, index, extent);
    ir::CompileOptions options = {.workers = engine().workers()};
    for (const auto& [variable, state] : variables_) AddVariable(variable, state, options);
    segment_->num_results = static_cast<int>(results_.size());
    ir::ComputationPtr computation = builder().Finish(results_);
    if (segment_->replays_on_failure) options.donations.clear();
    if (extent == Extent::kLongest) AddAlarms(computation, options);
    const auto& instructions = computation->instructions();
    if (!results_.empty() ||
        std::any_of(instructions.begin(), instructions.end(), [](const auto& x) { return HasEffects(*x); })) {
      Device& device = DeviceFor(*computation);
      segment_->plan = device.Compile(computation, options);
      segment_->memory = device.memory();
    }
    segment_->is_whole_program = first == 0 && IsWholeProgram();
    return segment_;
  }

  Tensor Known(Value value) override {
    if (value.is_constant()) return builder().Evaluate(value);
    ir::Builder scratch;
    std::vector<int> slots;
    const Tensor known = scratch.Evaluate(AsConstant(value, scratch, slots));
    for (const int slot : slots) guards_[slot] = Guard::Kind::kValue;
    return known.buffer().is_unique() ? known : known.Clone();
  }

  Value Read(const VariablePtr& variable) override {
    if (IsObject(variable->dtype())) throw NeverLowerable();
    VariableState& state = variables_[variable];
    if (state.current) return state.current;
    const std::lock_guard lock(variable->mutex());
    const Tensor& value = variable->ReadLocked();
    if (variable->is_settled() && !written_.contains(variable.get())) {
      variable->NoteCapturedLocked();
      segment_->captures.push_back({variable.get(), variable->version()});
      return state.current = builder().Constant(value.OnHost());
    }
    return state.current = state.parameter = NewParameter(value);
  }

  void Write(const VariablePtr& variable, Value value) override {
    Require(value.dtype() == variable->dtype(), "cannot assign {} to the {} variable '{}'", value.dtype(),
            variable->dtype(), variable->name());
    written_.insert(variable.get());
    VariableState& state = variables_[variable];
    state.current = value;
    state.is_written = true;
    ++writes_;
  }

  const ops::Expression& Resolve(const Traced& traced) override {
    if (traced.slot < 0) return traced.expression;
    ops::Expression& expression = imports_[traced.slot];
    if (expression.index() == 0) expression = Import(traced.slot);
    return expression;
  }

 private:
  struct VariableState {
    Value parameter;
    Value current;
    bool is_written = false;
  };

  // Whether weights that are worked out before the step `cut` are used from there on, where they would be
  // ordinary arguments and could not be packed.
  bool WouldUnfoldWeights(int cut) const {
    const Program& program = environment_.program;
    return std::ranges::any_of(environment_.values, [&](const auto& entry) {
      const int slot = entry.first;
      const auto* value = std::get_if<Value>(&entry.second.expression);
      return IsSlot(slot) && slot < program.steps[cut].first_output && program.last_use[slot] >= cut &&
             value != nullptr && value->is_constant() && !(*value)->literal && IsFloat(value->dtype()) &&
             value->rank() > 1;
    });
  }

  bool AnyFrom(size_t start, FunctionRef<bool(const ir::Instruction&)> holds) {
    for (size_t id = start; id < builder().size(); ++id) {
      if (holds(builder()[id])) return true;
    }
    return false;
  }

  // A step may turn out to need a dtype that its device lacks. It then runs alone on the CPU, or, if it is a
  // loop or a branch, is driven from the host.
  void Place(const Step& step, size_t start) {
    const bool is_first = device_ == nullptr;
    device_ = step.device;
    may_stay_on_host_ &= step.is_device_optional;
    if (device_ == &TheCpu() || !AnyFrom(start, [&](const auto& x) { return !CanRun(*device_, x); })) return;
    if (!is_first || !step.callees.empty()) throw ops::NotLowerable();
    device_ = &TheCpu();
    is_closed_ = true;
  }

  Device& DeviceFor(const ir::Computation& computation) const {
    if (device_ == nullptr || device_ == &TheCpu() || !CanRun(*device_, computation)) return TheCpu();
    return may_stay_on_host_ && writes_ == 0 && IsSmallWork(computation) ? TheCpu() : *device_;
  }

  bool IsDead(const Traced& traced) override {
    if (traced.slot < 0) return Tracer::IsDead(traced);
    guards_.try_emplace(traced.slot, Guard::Kind::kLiveness);
    return !frame_.tensors[traced.slot];
  }

  Value NewParameter(const Tensor& example) {
    ++segment_->num_parameters;
    may_stay_on_host_ &= example.is_on_host();
    return builder().Parameter(ir::TypeOf(example));
  }

  ops::Expression Import(int slot) {
    const Tensor& tensor = frame_.tensors[slot];
    if (tensor.dtype() == DType::kVariant || (IsObject(tensor.dtype()) && tensor.size() != 1)) {
      throw NeverLowerable();
    }
    if (IsObject(tensor.dtype()) || frame_.is_weight[slot] != 0) {
      guards_[slot] = IsObject(tensor.dtype()) ? Guard::Kind::kObject : Guard::Kind::kWeight;
      if (IsObject(tensor.dtype())) slot_of_handle_[tensor.bytes()] = slot;
      return ExpressionOf(tensor);
    }
    guards_[slot] = Guard::Kind::kType;
    const Value parameter = NewParameter(tensor);
    segment_->arguments.push_back({slot, static_cast<int>(parameter->attributes.number)});
    slot_of_parameter_[parameter.get()] = slot;
    return parameter;
  }

  // The value as it is in this frame. Earlier steps' work is left to a segment of its own: guarding on its
  // result misses far less often than guarding on all that went into it.
  Value AsConstant(Value value, ir::Builder& scratch, std::vector<int>& slots) {
    if (value.is_constant()) return scratch.Constant(builder().Evaluate(value));
    if (const auto found = slot_of_parameter_.find(value.get()); found != slot_of_parameter_.end()) {
      slots.push_back(found->second);
      return scratch.Constant(frame_.tensors[found->second].OnHost());
    }
    const bool is_own =
        static_cast<size_t>(value->id) >= lowering_start() || value->opcode == ir::Opcode::kReshape;
    if (!is_own || value->opcode == ir::Opcode::kParameter || !value->attributes.callees.empty())
      throw NeedsValue();
    ir::Values operands;
    for (size_t i = 0; i < value->operands.size(); ++i)
      operands.push_back(AsConstant(value.operand(i), scratch, slots));
    return scratch.Copy(*value.get(), operands);
  }

  void AddAlarms(ir::ComputationPtr& computation, ir::CompileOptions& options) {
    const uint64_t version = engine().alarms_version();
    const ir::ComputationPtr plain = computation;
    for (const auto& instrument : engine().instruments()) computation = instrument->AddAlarms(computation);
    if (computation == plain) return;
    segment_->alarms_version = version;
    // The variables must still have their old values when an alarm goes off.
    options.donations.clear();
  }

  bool IsWholeProgram() const {
    const Program& program = environment_.program;
    const auto is_that_result = [](const Segment::Export& out, int slot) {
      return out.from == From::kResult && out.slot == slot;
    };
    const auto is_weight = [](const Guard& guard) { return guard.kind == Guard::Kind::kWeight; };
    return segment_->end == std::ssize(program.steps) && segment_->plan && segment_->variables.empty() &&
           std::none_of(segment_->guards.begin(), segment_->guards.end(), is_weight) &&
           std::equal(segment_->exports.begin(), segment_->exports.end(), program.results.begin(),
                      program.results.end(), is_that_result);
  }

  int AddResult(Value value) {
    results_.push_back(value);
    return static_cast<int>(results_.size()) - 1;
  }

  void ExportStep(int first, int index, Extent extent) {
    const bool is_alone = extent == Extent::kAlone;
    const Program& program = environment_.program;
    const Step& step = program.steps[index];
    for (const int slot : step.releases) {
      if (!is_alone && slot < program.steps[first].first_output) segment_->releases.push_back(slot);
    }
    const int last = step.first_output + step.num_outputs + (step.token >= 0 ? 1 : 0);
    for (int slot = step.first_output; slot < last; ++slot) {
      if (is_alone || program.last_use[slot] >= segment_->end) segment_->exports.push_back(ExportOf(slot));
    }
  }

  Segment::Export ExportOf(int slot) {
    const Traced& traced = environment_.values.at(slot);
    if (traced.slot >= 0) return {From::kSlot, slot, traced.slot};
    if (const auto* value = std::get_if<Value>(&traced.expression)) {
      if ((*value)->literal) return {From::kConstant, slot, -1, (*value)->literal};
      const auto found = slot_of_parameter_.find(value->get());
      if (found != slot_of_parameter_.end()) return {From::kSlot, slot, found->second};
      return {From::kResult, slot, AddResult(*value)};
    }
    if (const auto* list = std::get_if<ops::DenseList>(&traced.expression)) {
      if (list->items) return {From::kDenseList, slot, AddResult(list->items), WithoutItems(*list)};
      return {From::kConstant, slot, -1, WithoutItems(*list)};
    }
    const auto* handle = std::get_if<Tensor>(&traced.expression);
    if (handle == nullptr) return {From::kConstant, slot};
    // As a constant, a handle from the frame would keep its variable alive.
    const auto found = slot_of_handle_.find(handle->bytes());
    if (found != slot_of_handle_.end()) return {From::kSlot, slot, found->second};
    return {From::kConstant, slot, -1, *handle};
  }

  void AddVariable(const VariablePtr& variable, const VariableState& state, ir::CompileOptions& options) {
    if (!state.parameter && !state.is_written) return;
    Segment::VariableUse use = {variable.get()};
    if (state.parameter) {
      use.parameter = static_cast<int>(state.parameter->attributes.number);
      use.type = state.parameter->type;
    }
    if (state.is_written) {
      use.result = AddResult(state.current);
      segment_->writes_variables = true;
      if (state.parameter && use.type == state.current->type)
        options.donations.push_back({use.parameter, use.result});
    } else if (!written_.contains(variable.get())) {
      segment_->unsettled.push_back(variable.get());
    }
    segment_->variables.push_back(std::move(use));
  }

  Environment environment_;
  const Frame& frame_;
  VariableSet& written_;
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
  std::map<int, Guard::Kind> guards_;
  std::unordered_map<int, ops::Expression> imports_;
  std::unordered_map<const ir::Instruction*, int> slot_of_parameter_;
  std::unordered_map<const std::byte*, int> slot_of_handle_;
  // Ordered by address, which is the order of locking.
  std::map<VariablePtr, VariableState> variables_;
  // By step: its first instruction.
  std::vector<size_t> starts_;
  int writes_ = 0;
  Device* device_ = nullptr;
  bool is_closed_ = false;
  // Whether nobody asked for the device, and no argument lies there.
  bool may_stay_on_host_ = true;
  ir::Values results_;
};

[[noreturn]] void FailAt(const Step& step, const char* unsupported) {
  throw ir::AtOrigin(Error(Code::kUnimplemented, unsupported), step.origin.get());
}

void RequireHostPath(const Step& step) {
  if (step.kernel == nullptr || !step.callees.empty() || step.kernel->has_host_kernel()) return;
  FailAt(step, "resource and variant tensors are not supported here");
}

}  // namespace

std::shared_ptr<const Segment> TraceSegment(const Program& program, int first, const Frame& frame,
                                            Engine& engine, Extent extent) {
  SegmentCache& cache = CacheOf(program, first, extent);
  const std::lock_guard lock(cache.tracing);
  if (std::shared_ptr<const Segment> found = cache.Find(frame)) return found;

  // A trace that meets a step that it cannot take starts over, so that nothing of that step stays behind.
  VariableSet written;
  bool seeks_cut = extent == Extent::kLongest && cache.history.NoteMiss();
  std::shared_ptr<const Segment> segment;
  for (int limit = std::min(cache.stop, static_cast<int>(program.steps.size())); !segment;) {
    SegmentTracer tracer(program, frame, engine, written);
    int end = first;
    try {
      tracer.Trace(first);
      for (++end; extent == Extent::kLongest && end < limit && tracer.Takes(program.steps[end]); ++end)
        tracer.Trace(end);
      if (tracer.captured_a_written_variable()) continue;
      if (const auto cut =
              std::exchange(seeks_cut, false) ? tracer.FindCut(first, cache.history) : std::nullopt) {
        limit = cache.stop = *cut;
      } else {
        segment = tracer.Finish(first, end, extent);
      }
    } catch (const NeedsValue&) {
      if (end == first) FailAt(program.steps[first], "a shape depends on a variable that keeps changing");
      limit = cache.stop = end;
    } catch (const NeverLowerable&) {
      if (end == first) {
        RequireHostPath(program.steps[first]);
        cache.set_starts_on_host();
        return nullptr;
      }
      limit = cache.stop = end;
    } catch (const ops::NotLowerable&) {
      // That holds only for these guards: one empty sequence must not slow down all later runs.
      if (end == first) {
        RequireHostPath(program.steps[first]);
        segment = std::make_shared<Segment>(Segment{.end = first, .guards = tracer.Guards()});
      }
      limit = end;
    }
  }
  cache.Insert(segment, frame);
  return segment;
}

}  // namespace millrace::runtime
