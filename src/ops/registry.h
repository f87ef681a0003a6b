#pragma once

#include <deque>
#include <initializer_list>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/value.h"
#include "proto/attr_value.h"

namespace millrace::ops {

class HostContext;
class OpContext;
class ShapeContext;

inline constexpr std::string_view kCpuDevice = "CPU";

// A function that returns its one output, returns all of them, or calls SetOutput.
template <typename Context, typename One>
using OpFunction =
    std::variant<std::monostate, One (*)(Context&), std::vector<One> (*)(Context&), void (*)(Context&)>;
using Lowering = OpFunction<OpContext, ir::Value>;
using HostKernel = OpFunction<HostContext, Tensor>;
using ShapeRule = void (*)(ShapeContext&);

// All but kCompute shape the graph rather than compute anything, and the runtime itself carries them out.
enum class Role : uint8_t {
  kCompute,
  kForward,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
  kCall,
  kIf,
  kCase,
  kWhile,
};

struct TypeConstraint {
  std::string_view attr;
  DTypeSet allowed;
};

// One way to run an op. With both a lowering and a host kernel, the latter runs where the former throws
// NotLowerable. The schema already limits dtypes, so few kernels need a constraint.
struct Kernel {
  std::vector<std::string_view> ops;
  Role role = Role::kCompute;
  Lowering lowering;
  HostKernel host_kernel;
  ShapeRule shape_rule = nullptr;
  bool (*is_fixed)(const AttrMap&) = nullptr;
  // Empty for every device type.
  std::string_view device;
  std::vector<TypeConstraint> constraints;
  std::vector<std::string_view> host_memory;

  Kernel& OrOnHost(HostKernel kernel);
  // For a host kernel, or for what a lowering cannot tell, such as a shape from an input of unknown rank.
  Kernel& Shape(ShapeRule rule);
  // The host kernel has no inputs and, where `when` holds, gives the same outputs throughout a session. It
  // then runs once, while the graph is prepared, and its outputs count as constants.
  Kernel& Fixed(bool (*when)(const AttrMap&) = [](const AttrMap&) { return true; });
  Kernel& Where(std::string_view attr, DTypeSet allowed);
  // The arguments that stay in host memory on any device: those whose elements the lowering asks for.
  Kernel& HostMemory(std::initializer_list<std::string_view> arguments);

  bool has_lowering() const { return lowering.index() != 0; }
  bool has_host_kernel() const { return host_kernel.index() != 0; }
  void Lower(OpContext& op) const;
  void RunOnHost(HostContext& op) const;
};

// One op, or several spellings of it.
struct OpNames {
  OpNames(const char* name) : names{name} {}
  OpNames(std::initializer_list<std::string_view> names) : names(names) {}

  std::vector<std::string_view> names;
};

class Registry {
 public:
  Kernel& Lower(OpNames ops, Lowering lowering);
  // Host kernels are for what has no static shape or is not arithmetic. They run on the CPU.
  Kernel& Host(OpNames ops, HostKernel kernel);
  Kernel& Structural(OpNames ops, Role role);

  const std::deque<Kernel>& kernels() const { return kernels_; }

 private:
  std::deque<Kernel> kernels_;
};

// Each file of ops ends in one of these, which runs when the registry is first needed:
//   const Registration kOps([](Registry& r) { r.Lower("Softmax", Softmax); });
class Registration {
 public:
  explicit Registration(void (*add)(Registry&));

 private:
  friend const Registry& TheRegistry();

  void (*add_)(Registry&);
  const Registration* previous_;
};

const Registry& TheRegistry();

// The kernels of an op, in order of registration.
std::span<const Kernel* const> KernelsOf(std::string_view op);
// The first of them that takes these attrs on that device type, or null.
const Kernel* FindKernel(std::string_view op, const AttrMap& attrs, std::string_view device = kCpuDevice);

}  // namespace millrace::ops
