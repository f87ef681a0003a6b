#include "runtime/segment.h"

#include <algorithm>
#include <bit>

#include "base/hash.h"
#include "ops/state/tensor_list.h"

namespace millrace::runtime {
namespace {

bool HasType(const Tensor& tensor, const ir::Type& type) {
  return tensor.dtype() == type.dtype && tensor.dims() == type.dims;
}

const Object* AddressOf(const Tensor& handle) {
  return IsObject(handle.dtype()) && handle.size() == 1 ? handle.data<ObjectPtr>()->get() : nullptr;
}

Tensor LastOf(const Tensor& vector) { return vector.Rows(vector.size() - 1, vector.size()); }

Tensor ListOfRows(const Tensor& empty_list, const Tensor& rows) {
  auto list = std::make_shared<ops::TensorList>(static_cast<const ops::TensorList&>(*AddressOf(empty_list)));
  for (int64_t i = 0; i < rows.dim(0); ++i) list->items[i] = rows.Row(i);
  return Tensor::Holding(DType::kVariant, std::move(list));
}

// Holds the locks of a segment's variables, and releases them however the run ends.
class VariableLocks {
 public:
  explicit VariableLocks(std::span<const Segment::VariableUse> uses) : uses_(uses) {
    for (const Segment::VariableUse& use : uses_) use.variable->mutex().lock();
  }
  ~VariableLocks() { Unlock(); }
  VariableLocks(const VariableLocks&) = delete;
  VariableLocks& operator=(const VariableLocks&) = delete;

  void Unlock() {
    for (const Segment::VariableUse& use : std::exchange(uses_, {})) use.variable->mutex().unlock();
  }

 private:
  std::span<const Segment::VariableUse> uses_;
};

using Arguments = SmallVector<const Tensor*, 8>;

bool RunWithVariables(const Segment& segment, Arguments& arguments, std::span<Tensor> results,
                      const ops::RunScope& run, ir::CallListener* listener) {
  VariableLocks locks(segment.variables);
  // A segment that only reads works on snapshots, so that many callers can run it at once.
  std::vector<Tensor> snapshots;
  for (const Segment::VariableUse& use : segment.variables) {
    if (use.parameter < 0) continue;
    const Tensor& value = use.variable->value_locked();
    if (!HasType(value, use.type)) return false;
    if (use.result < 0) use.variable->NoteRead();
    arguments[use.parameter] = &value;
    if (segment.writes_variables && segment.CanRead(value)) continue;
    snapshots.reserve(segment.variables.size());
    arguments[use.parameter] = &snapshots.emplace_back(segment.CanRead(value) ? value : value.OnHost());
  }
  if (!segment.writes_variables) locks.Unlock();
  if (segment.plan) segment.plan->RunTimed(arguments, results, run.cancellation, listener);
  for (const Segment::VariableUse& use : segment.variables) {
    if (use.result < 0) continue;
    // A variable stays on its device, whichever one updates it.
    const Tensor& old = use.variable->value_locked();
    Tensor& result = results[use.result];
    if (!old.is_on_host()) result = result.In(old.memory());
    use.variable->AssignLocked(run.Keep(std::move(result)));
  }
  return true;
}

void Publish(const Segment::Export& out, Frame& frame, std::span<Tensor> results) {
  using From = Segment::Export::From;
  switch (out.from) {
    case From::kResult: return frame.Set(out.slot, std::move(results[out.source]));
    case From::kSlot: return frame.Set(out.slot, frame.tensors[out.source], frame.is_weight[out.source] != 0);
    case From::kConstant: return frame.Set(out.slot, out.constant, LooksLikeWeight(out.constant));
    case From::kDenseList: return frame.Set(out.slot, ListOfRows(out.constant, results[out.source].OnHost()));
  }
}

}  // namespace

Guard Guard::Of(Kind kind, int slot, const Tensor& tensor) {
  Guard guard = {.kind = kind, .slot = slot, .type = ir::TypeOf(tensor)};
  // A client may change or free the memory of a tensor that it fed.
  if (kind == Kind::kValue) guard.value = tensor.Clone();
  if (kind == Kind::kLastElement) guard.value = LastOf(tensor).Clone();
  if (kind == Kind::kWeight) guard.value = tensor;
  if (kind == Kind::kObject) {
    guard.object = tensor.item<ObjectPtr>();
    guard.address = AddressOf(tensor);
  }
  return guard;
}

bool Guard::Holds(const Tensor& tensor) const {
  switch (kind) {
    case Kind::kLiveness: return bool{tensor} == (type.dtype != DType::kInvalid);
    case Kind::kType: return HasType(tensor, type);
    case Kind::kLastElement: return HasType(tensor, type) && Identical(LastOf(tensor), value);
    case Kind::kValue: return Identical(tensor, value);
    case Kind::kWeight: return tensor.bytes() == value.bytes() && HasType(tensor, type);
    default: return HasType(tensor, type) && AddressOf(tensor) == address;
  }
}

uint64_t Guard::Hash(const Frame& frame) const {
  const Tensor& tensor = frame.tensors[slot];
  if (kind == Kind::kLiveness) return tensor ? 1 : 0;
  if (kind == Kind::kWeight) return std::bit_cast<uintptr_t>(tensor.bytes());
  if (kind == Kind::kObject) return std::bit_cast<uintptr_t>(AddressOf(tensor));
  uint64_t hash = tensor.rank();
  for (const int64_t dim : tensor.dims()) hash = HashMix(hash, dim);
  if (kind == Kind::kValue && kPlain.Has(tensor.dtype())) {
    const Tensor value = tensor.OnHost();
    hash = HashMix(hash, StringHash()({reinterpret_cast<const char*>(value.bytes()), value.byte_size()}));
  }
  return hash;
}

bool Segment::Matches(const Frame& frame) const {
  const auto has_its_type = [](const VariableUse& use) {
    const std::lock_guard lock(use.variable->mutex());
    return use.parameter < 0 || HasType(use.variable->value_locked(), use.type);
  };
  return std::all_of(guards.begin(), guards.end(),
                     [&](const Guard& guard) { return guard.Holds(frame.tensors[guard.slot]); }) &&
         std::all_of(variables.begin(), variables.end(), has_its_type);
}

bool Segment::IsStale() const {
  const auto has_changed = [](const Capture& capture) {
    return capture.variable->version() != capture.version;
  };
  const auto has_settled = [](const ops::Variable* variable) { return variable->is_settled(); };
  return std::any_of(captures.begin(), captures.end(), has_changed) ||
         std::any_of(unsettled.begin(), unsettled.end(), has_settled);
}

bool Segment::Run(Frame& frame, const ops::RunScope& run, ir::CallListener* listener) const {
  Arguments inputs(num_parameters);
  for (const Argument& argument : arguments) {
    Tensor& tensor = frame.tensors[argument.slot];
    if (plan && !CanRead(tensor)) tensor.MoveToHost();
    inputs[argument.parameter] = &tensor;
  }
  TensorScratch scratch(num_results);
  const std::span<Tensor> results = scratch.get();
  if (!variables.empty()) {
    if (!RunWithVariables(*this, inputs, results, run, listener)) return false;
  } else if (plan) {
    plan->RunTimed(inputs, results, run.cancellation, listener);
  }
  for (const Export& out : exports) Publish(out, frame, results);
  for (const int slot : releases) frame.Release(slot);
  return true;
}

bool Segment::Matches(std::span<const Tensor* const> program_arguments) const {
  return std::all_of(guards.begin(), guards.end(), [&](const Guard& guard) {
    const Tensor& argument = *program_arguments[guard.slot];
    return guard.Holds(argument) && CanRead(argument);
  });
}

void Segment::Run(std::span<const Tensor* const> program_arguments, std::span<Tensor> program_results,
                  const Cancellation& cancellation) const {
  Arguments inputs;
  for (const Argument& argument : arguments) inputs.push_back(program_arguments[argument.slot]);
  plan->Run(inputs, program_results, cancellation);
}

}  // namespace millrace::runtime
