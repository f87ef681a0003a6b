#pragma once

#include "graph/function_body.h"
#include "remote/client/handles.h"

namespace millrace::remote {

// A pass through a loop's body, as TensorFlow numbers it.
struct LoopPosition {
  uint64_t frame = 0;
  int64_t iteration = 0;
};

// The _Send and _Recv nodes of one step. A null handle stands for a branch that was not taken.
class Transfers {
 public:
  struct Arrival {
    size_t ticket;
    OwnedHandle value;
  };

  virtual void Send(const AttrMap& attrs, LoopPosition position, const Handle* value) = 0;
  virtual void StartReceiving(const AttrMap& attrs, LoopPosition position, size_t ticket) = 0;
  // For whichever comes first.
  virtual Arrival WaitForArrival() = 0;

 protected:
  ~Transfers() = default;
};

inline bool IsSend(std::string_view op) { return op == "_Send" || op == "_HostSend"; }
inline bool IsReceive(std::string_view op) { return op == "_Recv" || op == "_HostRecv"; }
inline bool NeedsDataflow(std::string_view op) { return IsSend(op) || IsReceive(op) || op == "_SwitchN"; }

using NodeRunner = FunctionRef<OwnedHandles(const Node&, std::span<const OwnedHandle>)>;

// Runs a function node by node, each as soon as its inputs are there. That lets its nodes be on different
// tasks, and lets it wait for a tensor without holding up one that the sender needs first. `run` gets the
// nodes that compute something. Without `transfers`, a _Send or a _Recv is an error.
OwnedHandles RunDataflow(const FunctionBody& body, std::span<Handle* const> arguments, NodeRunner run,
                         Transfers* transfers, Cancellation cancellation);

}  // namespace millrace::remote
