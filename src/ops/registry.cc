#include "ops/registry.h"

#include <algorithm>
#include <unordered_map>

#include "ops/host_context.h"
#include "ops/op_context.h"
#include "ops/pacer.h"

namespace millrace::ops {
namespace {

constinit const Registration* last_registration = nullptr;

template <typename Context, typename One>
void Call(const OpFunction<Context, One>& function, Context& op) {
  if (const auto* one = std::get_if<1>(&function)) {
    op.SetOutput(0, (*one)(op));
  } else if (const auto* many = std::get_if<2>(&function)) {
    // Spellings of an op often differ only in their last outputs, so extra ones are dropped.
    std::vector<One> outputs = (*many)(op);
    const int count = std::min(op.num_outputs(), static_cast<int>(outputs.size()));
    for (int i = 0; i < count; ++i) op.SetOutput(i, std::move(outputs[i]));
  } else {
    std::get<3>(function)(op);
  }
}

bool Satisfies(const AttrMap& attrs, const TypeConstraint& constraint) {
  const AttrValue* value = attrs.Find(constraint.attr);
  if (value == nullptr) return true;
  if (!value->is_list()) return constraint.allowed.Has(value->Type());
  return std::all_of(value->Types().begin(), value->Types().end(),
                     [&](DType dtype) { return constraint.allowed.Has(dtype); });
}

}  // namespace

Kernel& Kernel::OrOnHost(HostKernel kernel) {
  host_kernel = kernel;
  return *this;
}

Kernel& Kernel::Shape(ShapeRule rule) {
  shape_rule = rule;
  return *this;
}

Kernel& Kernel::Fixed(bool (*when)(const AttrMap&)) {
  is_fixed = when;
  return *this;
}

Kernel& Kernel::Where(std::string_view attr, DTypeSet allowed) {
  constraints.push_back({attr, allowed});
  return *this;
}

Kernel& Kernel::HostMemory(std::initializer_list<std::string_view> arguments) {
  host_memory = arguments;
  return *this;
}

void Kernel::Lower(OpContext& op) const { Call(lowering, op); }

void Kernel::RunOnHost(HostContext& op) const {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.Input(i).size() == 0) RequireFewEmptyRows(op.Input(i).dims());
  }
  Call(host_kernel, op);
}

Kernel& Registry::Lower(OpNames ops, Lowering lowering) {
  return kernels_.emplace_back(Kernel{.ops = std::move(ops.names), .lowering = lowering});
}

Kernel& Registry::Host(OpNames ops, HostKernel kernel) {
  return kernels_.emplace_back(
      Kernel{.ops = std::move(ops.names), .host_kernel = kernel, .device = kCpuDevice});
}

Kernel& Registry::Structural(OpNames ops, Role role) {
  return kernels_.emplace_back(Kernel{.ops = std::move(ops.names), .role = role});
}

Registration::Registration(void (*add)(Registry&))
    : add_(add), previous_(std::exchange(last_registration, this)) {}

// The tables are never destroyed, so a host's threads may still run while the process exits.
const Registry& TheRegistry() {
  static const Registry* const registry = [] {
    auto* all = new Registry;
    for (const Registration* file = last_registration; file != nullptr; file = file->previous_)
      file->add_(*all);
    return all;
  }();
  return *registry;
}

std::span<const Kernel* const> KernelsOf(std::string_view op) {
  using Index = std::unordered_map<std::string_view, SmallVector<const Kernel*, 2>>;
  static const Index* const index = [] {
    auto* by_op = new Index(2 * TheRegistry().kernels().size());
    for (const Kernel& kernel : TheRegistry().kernels()) {
      for (const std::string_view name : kernel.ops) (*by_op)[name].push_back(&kernel);
    }
    return by_op;
  }();
  const auto found = index->find(op);
  if (found == index->end()) return {};
  return found->second;
}

const Kernel* FindKernel(std::string_view op, const AttrMap& attrs, std::string_view device) {
  for (const Kernel* kernel : KernelsOf(op)) {
    if ((kernel->device.empty() || kernel->device == device) &&
        std::all_of(kernel->constraints.begin(), kernel->constraints.end(),
                    [&](const TypeConstraint& constraint) { return Satisfies(attrs, constraint); })) {
      return kernel;
    }
  }
  return nullptr;
}

}  // namespace millrace::ops
