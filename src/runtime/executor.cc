#include "runtime/executor.h"

#include <algorithm>

#include "base/float_mode.h"
#include "runtime/trace_segment.h"

namespace millrace::runtime {
namespace {

using ops::Role;

// Each level takes about a kilobyte of the caller's stack.
constexpr int kMostRunDepth = 256;

// A scalar is true unless it is zero or empty text; any other tensor is true unless it has no elements.
bool Truth(const Tensor& tensor) {
  Require(bool{tensor}, "a condition has no value");
  if (tensor.rank() > 0) return tensor.size() > 0;
  return tensor.dtype() == DType::kString ? tensor.item<TString>().size() > 0 : tensor.DoubleAt(0) != 0;
}

// Sets a variable until the end of the scope.
template <typename T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value) : variable_(variable), earlier_(std::exchange(variable, value)) {}
  ~ScopedValue() { variable_ = earlier_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T earlier_;
};

// Calls wrap(0, ...), which proceeds to wrap(1, ...), and so on to `innermost`.
void Nest(size_t count, FunctionRef<void(size_t, FunctionRef<void()>)> wrap, FunctionRef<void()> innermost,
          size_t next = 0) {
  if (next == count) return innermost();
  wrap(next, [&] { Nest(count, wrap, innermost, next + 1); });
}

// One execution of a program, or several in a row.
class Activation {
 public:
  Activation(const Program& program, Run& run, const Step* loop = nullptr)
      : program_(program),
        run_(run),
        place_{program, run.place, loop},
        frame_(program.frames.Take(program.last_use.size())) {}
  Activation(const Activation&) = delete;
  Activation& operator=(const Activation&) = delete;
  // The frame of a failed execution still holds tensors, and is dropped with them.
  ~Activation() {
    if (is_clean_) program_.frames.Return(std::move(frame_));
  }

  void SetArgument(int index, Tensor tensor, bool is_weight = false) {
    is_clean_ = false;
    if (program_.last_use[index] >= 0) frame_->Set(index, std::move(tensor), is_weight);
  }

  void RunInto(std::span<Tensor> results) {
    is_clean_ = false;
    const ScopedValue depth(run_.depth, run_.depth + 1);
    if (run_.depth > kMostRunDepth) {
      Fail(Code::kResourceExhausted, "functions call each other more than {} deep", kMostRunDepth);
    }
    const ScopedValue<const Place*> place(run_.place, &place_);
    const bool is_plain = run_.engine.instruments().empty();
    for (int index = 0; index < std::ssize(program_.steps);)
      index = is_plain ? Advance(index) : AdvanceObserved(index);
    ++place_.iteration;
    for (size_t i = 0; i < results.size(); ++i) results[i] = program_.Get(*frame_, program_.results[i]);
    for (const int result : program_.results) {
      if (IsSlot(result)) frame_->Release(result);
    }
    is_clean_ = true;
  }

 private:
  // Runs a segment or one step on the host, and returns the next step.
  int Advance(int index) {
    while (const auto segment = SegmentAt(index, Extent::kLongest)) {
      if (RunSegment(index, *segment)) return segment->end;
    }
    RunOnHost(index);
    ReleaseAfter(index);
    return index + 1;
  }

  bool RunSegment(int first, const Segment& segment) {
    try {
      return segment.Run(*frame_, run_, run_.listener);
    } catch (const Error&) {
      if (!segment.replays_on_failure || segment.alarms_version) throw;
    }
    for (int index = first; index < segment.end; ++index) RunAlone(index);
    return true;
  }

  // Null if the step has to run on the host.
  std::shared_ptr<const Segment> SegmentAt(int index, Extent extent) {
    if (program_.steps[index].is_host_only()) return nullptr;
    SegmentCache& cache = CacheOf(program_, index, extent);
    if (cache.starts_on_host()) return nullptr;
    std::shared_ptr<const Segment> segment = cache.Find(*frame_);
    if (!segment) segment = TraceSegment(program_, index, *frame_, run_.engine, extent);
    return segment && segment->end > index ? segment : nullptr;
  }

  int AdvanceObserved(int index) {
    while (!run_.is_stepwise && !program_.steps[index].is_watched) {
      const std::shared_ptr<const Segment> segment = SegmentAt(index, Extent::kLongest);
      if (!segment) break;
      try {
        if (RunSegment(index, *segment)) return segment->end;
        continue;
      } catch (const Error&) {
        if (!segment->alarms_version) throw;
      }
      if (segment->alarms_version == run_.engine.alarms_version()) {
        const ScopedValue stepwise(run_.is_stepwise, true);
        for (; index < segment->end; ++index) RunAlone(index);
        return index;
      }
      program_.segments[index].get().Forget(*frame_);
    }
    RunAlone(index);
    return index + 1;
  }

  void RunAlone(int index) {
    const Step& step = program_.steps[index];
    run_.cancellation.ThrowIfStopped();
    TensorPointers inputs;
    for (const int input : step.inputs) inputs.push_back(&Get(input));
    const Execution execution = {place_, inputs, OutputsOf(step)};
    const auto observe = [&](size_t i, FunctionRef<void()> proceed) {
      run_.observers[i]->Observe(step, execution, proceed);
    };
    Nest(run_.observers.size(), observe, [&] {
      if (!RunCompiledAlone(index)) RunOnHost(index);
      if (run_.observers.empty()) return;
      for (Tensor& output : OutputsOf(step)) output.MoveToHost();
    });
    ReleaseAfter(index);
  }

  bool RunCompiledAlone(int index) {
    while (program_.steps[index].callees.empty() && !program_.segments[index].get().starts_on_host()) {
      const std::shared_ptr<const Segment> segment = SegmentAt(index, Extent::kAlone);
      if (!segment) break;
      if (segment->Run(*frame_, run_, run_.listener)) return true;
    }
    return false;
  }

  std::span<Tensor> OutputsOf(const Step& step) const {
    return std::span(frame_->tensors).subspan(step.first_output, step.num_outputs);
  }

  void ReleaseAfter(int index) {
    for (const int slot : program_.steps[index].releases) frame_->Release(slot);
  }

  void RunOnHost(int index) {
    const Step& step = program_.steps[index];
    run_.cancellation.ThrowIfStopped();
    if (std::all_of(step.conditions.begin(), step.conditions.end(), [&](int c) { return bool{Get(c)}; })) {
      const std::span<Tensor> outputs = OutputsOf(step);
      if (step.role == Role::kWhile) {
        RunLoop(index, outputs);
      } else if (step.role != Role::kCompute) {
        RunBranch(index, outputs);
      } else if (step.kernel == nullptr) {
        outputs[0] = ops::ObjectOf<ops::Variable>(Get(step.inputs[0]))->Read();
      } else {
        RunKernel(index, outputs);
      }
      if (step.token >= 0) frame_->Set(step.token, Tensor::Scalar(true));
    }
  }

  const Tensor& Get(int operand) const { return program_.Get(*frame_, operand); }

  bool IsWeight(int operand) const {
    return IsSlot(operand) ? frame_->is_weight[operand] != 0 : LooksLikeWeight(Get(operand));
  }

  // The step's input, if nothing else will read it.
  Tensor* Expiring(int index, size_t position) const {
    const Operands& inputs = program_.steps[index].inputs;
    const int operand = inputs[position];
    // Only lists and the like are changed in place, which spares other inputs the search for a second use.
    const bool expires = IsSlot(operand) && program_.last_use[operand] == index &&
                         IsObject(Get(operand).dtype()) &&
                         std::count(inputs.begin(), inputs.end(), operand) == 1;
    return expires ? &frame_->tensors[operand] : nullptr;
  }

  Tensor Take(int index, size_t position) const {
    if (Tensor* expiring = Expiring(index, position)) return std::exchange(*expiring, Tensor());
    return Get(program_.steps[index].inputs[position]);
  }

  void RunKernel(int index, std::span<Tensor> outputs) {
    const Step& step = program_.steps[index];
    SmallVector<ops::HostContext::Argument, 8> inputs;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (IsSlot(step.inputs[i])) frame_->tensors[step.inputs[i]].MoveToHost();
      inputs.push_back({&Get(step.inputs[i]), Expiring(index, i)});
    }
    if (run_.listener == nullptr) return CallHostKernel(step, run_, inputs, outputs);
    ir::KernelCall call = {.kernel = &step, .kind = step.origin->op, .origins = {&step.origin, 1}};
    for (const int input : step.inputs) call.bytes += static_cast<int64_t>(Get(input).byte_size());
    // The functions that a kernel calls are part of its own time.
    ir::CallListener& listener = *run_.listener;
    const ScopedValue<ir::CallListener*> silence(run_.listener, nullptr);
    call.start = ir::KernelCall::Clock::now();
    CallHostKernel(step, run_, inputs, outputs);
    call.end = ir::KernelCall::Clock::now();
    for (const Tensor& output : outputs) call.bytes += static_cast<int64_t>(output.byte_size());
    listener.OnCall(call);
  }

  void RunBranch(int index, std::span<Tensor> outputs) {
    const Step& step = program_.steps[index];
    Activation branch(run_.engine.ProgramOf(step, ChosenBranch(step, Get(step.inputs[0]))), run_);
    for (int i = 1; i < std::ssize(step.inputs); ++i) {
      branch.SetArgument(i - 1, Take(index, i), IsWeight(step.inputs[i]));
    }
    branch.RunInto(outputs);
    RequireValues(step, outputs);
  }

  void RunLoop(int index, std::span<Tensor> state) {
    const Step& step = program_.steps[index];
    const Program& body_program = run_.engine.ProgramOf(step, 1);
    Activation condition(run_.engine.ProgramOf(step, 0), run_, &step);
    Activation body(body_program, run_, &step);
    const int count = step.num_outputs;
    std::vector<bool> is_weight(count);
    for (int i = 0; i < count; ++i) {
      is_weight[i] = body_program.results[i] == i && IsWeight(step.inputs[i]);
      state[i] = Take(index, i);
    }
    // The verdict, and then whatever else the condition hands to the body.
    for (std::vector<Tensor> verdict(condition.program_.results.size());;) {
      run_.cancellation.ThrowIfStopped();
      for (int i = 0; i < count; ++i) {
        if (condition.program_.last_use[i] >= 0) condition.SetArgument(i, state[i], is_weight[i]);
      }
      condition.RunInto(verdict);
      if (!Truth(verdict[0])) return;
      for (int i = 1; i < std::ssize(verdict); ++i) body.SetArgument(count + i - 1, std::move(verdict[i]));
      for (int i = 0; i < count; ++i) body.SetArgument(i, std::exchange(state[i], Tensor()), is_weight[i]);
      body.RunInto(state);
      RequireValues(step, state);
    }
  }

  static void RequireValues(const Step& step, std::span<const Tensor> outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      Require(bool{outputs[i]}, "output {} of '{}' is on an untaken branch", i, step.origin->node);
    }
  }

  const Program& program_;
  Run& run_;
  Place place_;
  std::unique_ptr<Frame> frame_;
  bool is_clean_ = true;
};

}  // namespace

TensorPointers PointersTo(std::span<const Tensor> tensors) {
  TensorPointers pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

void Execute(const Program& program, Run& run, std::span<const Tensor* const> arguments,
             std::span<Tensor> results) {
  if (!program.steps.empty() && run.is_plain()) {
    // The usual case for an eager op or a small model, where filling a frame would be a third of the call.
    if (const auto whole = program.segments[0].get().FindWholeProgram(arguments)) {
      return whole->Run(arguments, results, run.cancellation);
    }
  }
  Activation activation(program, run);
  for (int i = 0; i < program.num_arguments; ++i) activation.SetArgument(i, *arguments[i]);
  const std::span<const std::shared_ptr<Instrument>> instruments = run.engine.instruments();
  if (instruments.empty() || run.place != nullptr) return activation.RunInto(results);
  const Place start = {program};
  const auto supervise = [&](size_t i, FunctionRef<void()> proceed) {
    instruments[i]->Supervise(run, {start, arguments, results}, proceed);
  };
  Nest(instruments.size(), supervise, [&] { activation.RunInto(results); });
}

void CallHostKernel(const Step& step, Run& run, std::span<const ops::HostContext::Argument> inputs,
                    std::span<Tensor> outputs) {
  try {
    const ScopedFloatMode mode;
    ops::HostContext context(step.view(), run, step.kernel_cache, *step.model_folder, inputs, outputs);
    step.kernel->RunOnHost(context);
    for (const Tensor& output : outputs) Invariant(bool{output}, "a kernel sets all its outputs");
  } catch (const Error& error) {
    // Clients compare the whole message that ends a dataset.
    if (error.code() == Code::kOutOfRange && error.message() == "End of sequence") throw;
    throw ir::AtOrigin(error, step.origin.get());
  }
}

size_t ChosenBranch(const Step& step, const Tensor& selector) {
  if (step.role == Role::kIf) return Truth(selector) ? 0 : 1;
  Require(selector.rank() == 0, "the branch index of '{}' must be a scalar, got shape {}", step.origin->node,
          selector.dims());
  return std::min(static_cast<size_t>(selector.IntAt(0)), step.callees.size() - 1);
}

}  // namespace millrace::runtime
