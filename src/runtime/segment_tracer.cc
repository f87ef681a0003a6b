#include "runtime/segment_tracer.h"

#include <algorithm>

#include "devices/device.h"
#include "ops/state/tensor_list.h"

namespace millrace::runtime {
namespace {

using ir::Value;
using ops::VariablePtr;
using From = Segment::Export::From;

bool AnyHasEffects(std::span<const ir::InstructionPtr> instructions) {
  return std::ranges::any_of(instructions, [](const ir::InstructionPtr& x) { return HasEffects(*x); });
}

bool IsLastElement(Value x) {
  return x->opcode == ir::Opcode::kSlice && x.rank() == 1 && x.size() == 1 &&
         x->attributes.dimensions[0] == x.operand(0).size() - 1;
}

Tensor WithoutItems(const ops::DenseList& dense) {
  auto list = std::make_shared<ops::TensorList>();
  list->dtype = dense.dtype;
  list->element_shape = dense.element_shape;
  list->Resize(dense.size);
  return Tensor::Holding(DType::kVariant, std::move(list));
}

}  // namespace

// A plan that fails assigns nothing, yet an update must stand if a step that waited for it fails. So such a
// step starts a new segment, and a branch that holds both is left to the host.
void SegmentTracer::Trace(int index) {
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
  if ((follows_write || writes_inside) && AnyHasEffects(builder().Since(start))) {
    if (follows_write || step.role != ops::Role::kWhile) throw ops::NotLowerable();
    segment_->replays_on_failure = true;
  }
  device_.Add(step, builder().Since(start));
  starts_.push_back(start);
}

bool SegmentTracer::captured_a_written_variable() const {
  return std::any_of(segment_->captures.begin(), segment_->captures.end(),
                     [&](const Segment::Capture& capture) { return written_.contains(capture.variable); });
}

std::vector<StepDigest> SegmentTracer::Digests() {
  std::vector<StepDigest> digests(starts_.size());
  for (size_t i = digests.size(), end = builder().size(); i-- > 0; end = starts_[i])
    digests[i] = StepDigest::Of(builder(), starts_[i], end);
  return digests;
}

bool SegmentTracer::WouldUnfoldWeights(int cut) const {
  const Program& program = environment_.program;
  return std::ranges::any_of(environment_.values, [&](const auto& entry) {
    const int slot = entry.first;
    const auto* value = std::get_if<Value>(&entry.second.expression);
    return IsSlot(slot) && slot < program.steps[cut].first_output && program.last_use[slot] >= cut &&
           value != nullptr && value->is_constant() && !(*value)->literal && IsFloat(value->dtype()) &&
           value->rank() > 1;
  });
}

std::vector<Guard> SegmentTracer::Guards() const {
  std::vector<Guard> guards;
  guards.reserve(guards_.size());
  for (const auto& [slot, kind] : guards_) guards.push_back(Guard::Of(kind, slot, frame_.tensors[slot]));
  return guards;
}

std::shared_ptr<const Segment> SegmentTracer::Finish(int first, int end, Extent extent) {
  segment_->end = end;
  segment_->guards = Guards();
  for (int index = first; index < end; ++index) ExportStep(first, index, extent);
  ir::CompileOptions options = {.workers = engine().workers()};
  for (const auto& [variable, state] : variables_) AddVariable(variable, state, options);
  segment_->num_results = static_cast<int>(results_.size());
  ir::ComputationPtr computation = builder().Finish(results_);
  if (segment_->replays_on_failure) options.donations.clear();
  if (extent == Extent::kLongest) AddAlarms(computation, options);
  if (!results_.empty() || AnyHasEffects(computation->instructions())) {
    Device& device = device_.Choose(*computation, writes_variables());
    segment_->plan = device.Compile(std::move(computation), options);
    segment_->memory = device.memory();
  }
  segment_->is_whole_program = first == 0 && IsWholeProgram();
  return segment_;
}

Tensor SegmentTracer::Known(Value value) {
  if (value.is_constant()) return builder().Evaluate(value);
  ir::Builder scratch;
  GuardList needed;
  const Tensor known = scratch.Evaluate(AsConstant(value, scratch, needed));
  for (const auto [slot, kind] : needed) guards_[slot] = std::max(guards_[slot], kind);
  return known.buffer().is_unique() ? known : known.Clone();
}

Value SegmentTracer::Read(const VariablePtr& variable) {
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

void SegmentTracer::Write(const VariablePtr& variable, Value value) {
  Require(value.dtype() == variable->dtype(), "cannot assign {} to the {} variable '{}'", value.dtype(),
          variable->dtype(), variable->name());
  written_.insert(variable.get());
  VariableState& state = variables_[variable];
  state.current = value;
  state.is_written = true;
  ++writes_;
}

const ops::Expression& SegmentTracer::Resolve(const Traced& traced) {
  if (traced.slot < 0) return traced.expression;
  ops::Expression& expression = imports_[traced.slot];
  if (expression.index() == 0) expression = Import(traced.slot);
  return expression;
}

bool SegmentTracer::IsDead(const Traced& traced) {
  if (traced.slot < 0) return Tracer::IsDead(traced);
  guards_.try_emplace(traced.slot, Guard::Kind::kLiveness);
  return !frame_.tensors[traced.slot];
}

Value SegmentTracer::NewParameter(const Tensor& example) {
  ++segment_->num_parameters;
  device_.NoteArgument(example);
  return builder().Parameter(ir::TypeOf(example));
}

ops::Expression SegmentTracer::Import(int slot) {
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
Value SegmentTracer::AsConstant(Value value, ir::Builder& scratch, GuardList& needed) {
  if (value.is_constant()) return scratch.Constant(builder().Evaluate(value));
  const bool is_last = IsLastElement(value);
  const auto found = slot_of_parameter_.find(is_last ? value->operands[0] : value.get());
  if (found != slot_of_parameter_.end()) {
    const Tensor& tensor = frame_.tensors[found->second];
    needed.push_back({found->second, is_last ? Guard::Kind::kLastElement : Guard::Kind::kValue});
    return scratch.Constant((is_last ? tensor.Rows(tensor.size() - 1, tensor.size()) : tensor).OnHost());
  }
  const bool is_own =
      static_cast<size_t>(value->id) >= lowering_start() || value->opcode == ir::Opcode::kReshape;
  if (!is_own || value->opcode == ir::Opcode::kParameter || !value->attributes.callees.empty())
    throw NeedsValue();
  ir::Values operands;
  for (size_t i = 0; i < value->operands.size(); ++i)
    operands.push_back(AsConstant(value.operand(i), scratch, needed));
  return scratch.Copy(*value.get(), operands);
}

void SegmentTracer::AddAlarms(ir::ComputationPtr& computation, ir::CompileOptions& options) {
  const uint64_t version = engine().alarms_version();
  const ir::ComputationPtr plain = computation;
  for (const auto& instrument : engine().instruments()) computation = instrument->AddAlarms(computation);
  if (computation == plain) return;
  segment_->alarms_version = version;
  // The variables must still have their old values when an alarm goes off.
  options.donations.clear();
}

bool SegmentTracer::IsWholeProgram() const {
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

int SegmentTracer::AddResult(Value value) {
  results_.push_back(value);
  return static_cast<int>(results_.size()) - 1;
}

void SegmentTracer::ExportStep(int first, int index, Extent extent) {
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

Segment::Export SegmentTracer::ExportOf(int slot) {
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

void SegmentTracer::AddVariable(const VariablePtr& variable, const VariableState& state,
                                ir::CompileOptions& options) {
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

}  // namespace millrace::runtime
