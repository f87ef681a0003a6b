#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "hlo/function.h"
#include "millrace/service.h"
#include "service/allocation_tracker.h"

// What lies behind the classes of millrace/service.h.

namespace millrace::service {

struct Literal::State {
  Buffers buffers;
};

struct Computation::State {
  hlo::FunctionPtr function;
};

struct Builder::State {
  explicit State(int replicas) : builder(replicas) {}

  hlo::FunctionBuilder builder;
  std::optional<Error> first_error;
  // Ops point into it.
  hlo::FunctionPtr built;
};

struct Internals {
  using BuilderPtr = std::shared_ptr<Builder::State>;
  using ExecutionState = Execution::State;

  // The public object around a new state.
  template <typename Public, typename... Args>
  static Public Make(Args&&... arguments) {
    using State = typename Public::State;
    return Public(std::make_shared<State>(State{std::forward<Args>(arguments)...}));
  }
  static Execution Wrap(std::shared_ptr<ExecutionState> state) { return Execution(std::move(state)); }

  // Null for an Op that was never set.
  template <typename Public>
  static auto* Find(const Public& object) {
    return object.state_.get();
  }
  template <typename Public>
  static auto& Get(const Public& object) {
    if (!object.state_)
      throw StatusError(StatusCode::kInvalidArgument, "this object is unset, or was moved from");
    return *object.state_;
  }
};

struct Op::State {
  Internals::BuilderPtr owner;
  // None if the op failed.
  std::optional<hlo::Nest> value;
};

// Inside a catch block: throws whatever was thrown as a StatusError.
[[noreturn]] void RethrowAsStatus();

// The body of a public function.
template <typename Body>
auto Guarded(const Body& body) {
  try {
    return body();
  } catch (...) {
    RethrowAsStatus();
  }
}

// These check what they are given.
DType ToDType(ElementType type);
Dims ToSizes(const Ints& sizes);
hlo::Shape FromPublic(const Shape& shape);

inline Dims ToDims(const Ints& numbers) { return {numbers.begin(), numbers.end()}; }
Shape ToPublic(const hlo::Shape& shape);
hlo::Shape ShapeOf(const Buffers& buffers);
inline Literal ToLiteral(Buffers buffers) { return Internals::Make<Literal>(std::move(buffers)); }
inline const Buffers& BuffersOf(const Literal& literal) { return Internals::Get(literal).buffers; }
inline const hlo::FunctionPtr& FunctionOf(const Computation& computation) {
  return Internals::Get(computation).function;
}

}  // namespace millrace::service
