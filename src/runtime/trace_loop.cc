#include <algorithm>
#include <array>

#include "runtime/tracer.h"

namespace millrace::runtime {
namespace {

using ir::Value;
using ops::DenseList;
using ops::Expression;
using ops::NotLowerable;
using ops::VariablePtr;

// The array inside an expression, if it has one.
Value* ArrayOf(Expression& expression) {
  if (auto* list = std::get_if<DenseList>(&expression)) return list->items ? &list->items : nullptr;
  return std::get_if<Value>(&expression);
}

class LoopAttempt;

// The condition or the body.
class LoopTracer final : public Tracer {
 public:
  LoopTracer(LoopAttempt& loop, const Tracer& outer) : Tracer(&outer), loop_(loop) {}

  Tensor Known(Value value) override {
    if (!value.is_constant()) throw NeedsValue();
    return builder().Evaluate(value);
  }
  Value Read(const VariablePtr& variable) override;
  void Write(const VariablePtr& variable, Value value) override {
    variables[variable] = value;
    if (std::find(written.begin(), written.end(), variable) == written.end()) written.push_back(variable);
  }

  ir::Values parameters;
  std::unordered_map<VariablePtr, Value> variables;
  std::vector<VariablePtr> written;

 private:
  LoopAttempt& loop_;
};

// One try at tracing a loop. A try can learn the shape of a list's items, or that the body writes a variable;
// it then records that in the loop's state for the next.
class LoopAttempt {
 public:
  struct State {
    std::vector<Traced> tensors;
    std::vector<VariablePtr> variables;
  };

  LoopAttempt(Tracer& outer, const Step& step, State& state)
      : outer_(outer),
        step_(step),
        state_(state),
        condition_program_(outer.engine().ProgramOf(step, 0)),
        body_program_(outer.engine().ProgramOf(step, 1)),
        condition_(*this, outer),
        body_(*this, outer) {}

  // On success the state holds the loop's outputs.
  bool Trace() {
    if (condition_program_.results.size() > 1) throw NeverLowerable();
    AddCarriedOperands();
    const std::vector<Traced> verdict = condition_.TraceProgram(condition_program_, Arguments(condition_));
    std::vector<Traced> next = body_.TraceProgram(body_program_, Arguments(body_));
    const auto* truth = std::get_if<Value>(&verdict[0].expression);
    if (truth == nullptr || (*truth)->type != ir::Type{DType::kBool, {}} || !condition_.written.empty()) {
      throw NotLowerable();
    }
    if (Learn(next)) return false;

    ir::Values carried;
    for (const size_t i : carried_) carried.push_back(*ArrayOf(next[i].expression));
    for (const VariablePtr& variable : state_.variables) carried.push_back(body_.variables.at(variable));
    for (size_t i = 0; i < carried.size(); ++i) {
      if (carried[i]->type != operands_[i]->type) throw NotLowerable();
    }
    outer_.builder().set_origin(step_.origin);
    const ir::Values last = outer_.builder().While(condition_.builder().Finish({truth, 1}),
                                                   body_.builder().Finish(carried), operands_);
    auto each = last.begin();
    for (const size_t i : carried_) *ArrayOf(state_.tensors[i].expression) = *each++;
    for (const VariablePtr& variable : state_.variables) outer_.Write(variable, *each++);
    return true;
  }

  // A value from outside the loop, inside it. Constants are copied in, so that weights can be packed.
  Value Bring(LoopTracer& inner, Value value) {
    if (value.is_constant()) return inner.builder().Import(value);
    const auto [found, is_new] = invariants_.try_emplace(value.get(), operands_.size());
    if (is_new) AddOperand(value);
    return inner.parameters[found->second];
  }

  Tracer& outer() const { return outer_; }

 private:
  bool IsInvariant(size_t index) const { return body_program_.results[index] == static_cast<int>(index); }

  void AddOperand(Value value) {
    operands_.push_back(value);
    for (LoopTracer* inner : {&condition_, &body_})
      inner->parameters.push_back(inner->builder().Parameter(value->type));
  }

  void AddCarriedOperands() {
    for (size_t i = 0; i < state_.tensors.size(); ++i) {
      Traced& tensor = state_.tensors[i];
      tensor = Traced{outer_.Resolve(tensor)};
      if (const Value* array = ArrayOf(tensor.expression); array != nullptr && !IsInvariant(i)) {
        carried_.push_back(i);
        AddOperand(*array);
      }
    }
    for (const VariablePtr& variable : state_.variables) {
      AddOperand(outer_.Read(variable));
      for (LoopTracer* inner : {&condition_, &body_}) inner->variables[variable] = inner->parameters.back();
    }
  }

  std::vector<Traced> Arguments(LoopTracer& inner) {
    std::vector<Traced> arguments = state_.tensors;
    size_t position = 0;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (Value* array = ArrayOf(arguments[i].expression)) {
        *array = IsInvariant(i) ? Bring(inner, *array) : inner.parameters[position++];
      }
    }
    return arguments;
  }

  // Returns whether the state had to change.
  bool Learn(std::vector<Traced>& next) {
    bool changed = false;
    for (size_t i = 0; i < next.size(); ++i)
      changed |= Reconcile(state_.tensors[i].expression, next[i].expression);
    for (const VariablePtr& variable : body_.written) {
      if (std::find(state_.variables.begin(), state_.variables.end(), variable) != state_.variables.end())
        continue;
      state_.variables.push_back(variable);
      changed = true;
    }
    return changed;
  }

  bool Reconcile(Expression& before, const Expression& after) {
    if (before.index() != after.index()) throw NotLowerable();
    if (const auto* handle = std::get_if<Tensor>(&before);
        handle && !Identical(*handle, std::get<Tensor>(after))) {
      throw NotLowerable();
    }
    auto* list = std::get_if<DenseList>(&before);
    if (list == nullptr) return false;
    const auto& grown = std::get<DenseList>(after);
    if (list->size != grown.size || list->dtype != grown.dtype || (list->items && !grown.items))
      throw NotLowerable();
    if (list->items || !grown.items) return false;
    list->items = outer_.builder().Zeros(grown.dtype, grown.items.dims());
    return true;
  }

  Tracer& outer_;
  const Step& step_;
  State& state_;
  const Program& condition_program_;
  const Program& body_program_;
  LoopTracer condition_;
  LoopTracer body_;
  ir::Values operands_;
  // The positions in the state of the first operands.
  std::vector<size_t> carried_;
  std::unordered_map<const ir::Instruction*, size_t> invariants_;
};

Value LoopTracer::Read(const VariablePtr& variable) {
  Value& value = variables[variable];
  if (!value) value = loop_.Bring(*this, loop_.outer().Read(variable));
  return value;
}

}  // namespace

std::vector<Traced> TraceLoop(Tracer& outer, const Step& step, std::span<const Traced* const> inputs) {
  LoopAttempt::State state;
  for (const Traced* input : inputs) state.tensors.push_back(*input);
  try {
    // Each failed attempt shapes a list or adds a variable, and there are only so many.
    while (!LoopAttempt(outer, step, state).Trace()) {
    }
  } catch (const NeedsValue&) {
    throw NotLowerable();
  } catch (const Error&) {
    // The body may never run. If it does, the host meets the same error.
    throw NotLowerable();
  }
  return std::move(state.tensors);
}

}  // namespace millrace::runtime
