#pragma once

#include <limits>
#include <memory>
#include <mutex>

#include "eager/context.h"
#include "ops/registry.h"
#include "remote/client/dataflow.h"
#include "remote/client/function_facts.h"

namespace millrace::remote {

using eager::Operation;

// Runs a context's ops on the tasks where they belong. A worker has one for each client too, since a function
// may use another task's variables. Safe from many threads.
//
// A function whose nodes and resources are all on one task runs there whole, compiled. Any other is spread:
// this task goes through its nodes, and runs each as an op.
class Dispatcher {
 public:
  static constexpr size_t kAnyRoom = std::numeric_limits<size_t>::max();

  explicit Dispatcher(eager::Context& context) : context_(context), facts_(context.library()) {}

  // Null until it is set.
  std::shared_ptr<const View> view() const;
  void SetView(std::shared_ptr<const View> view);

  // `transfers` is for a part of a function that the client has partitioned.
  OwnedHandles Execute(const Operation& operation, size_t room = kAnyRoom, Transfers* transfers = nullptr);
  OwnedHandle Copy(Handle& handle, std::string_view device);
  // After the context has.
  void ForgetFunction(std::string_view name);

 private:
  using Facts = std::vector<std::shared_ptr<const FunctionFacts>>;

  // What the ops of one call share.
  struct Scope {
    const View& view;
    // Null where each op is waited for.
    Backlog* backlog;
    Transfers* transfers = nullptr;
    size_t room = kAnyRoom;
    int depth = 0;
  };

  Scope ScopeOfThisThread(const View& view) const;
  const Place* Wanted(const View& view, std::string_view device) const;
  OwnedHandles Dispatch(const Operation& operation, const Place* wanted, const Scope& scope);
  OwnedHandles RunHere(const Operation& operation, const NamedDevice& device, const Scope& scope);
  OwnedHandles RunThere(const Operation& operation, const Facts& facts, const Place& place,
                        const Scope& scope);

  // In spread.cc.
  OwnedHandles Spread(const Operation& operation, ops::Role role, const Place& place, const Scope& outer);
  OwnedHandles SpreadFunction(const Operation& call, const Place& place, const Scope& scope);
  OwnedHandles SpreadLoop(const AttrMap& attrs, std::span<Handle* const> inputs, const Place& place,
                          const Scope& scope);
  OwnedHandles RunInOrder(std::string_view name, const AttrMap& attrs, std::span<Handle* const> inputs,
                          const Place& place, const Scope& scope);
  bool IsTrue(Handle* condition, const Scope& scope);

  eager::Context& context_;
  FunctionFactsCache facts_;
  mutable std::mutex mutex_;
  std::shared_ptr<const View> view_;
};

}  // namespace millrace::remote
