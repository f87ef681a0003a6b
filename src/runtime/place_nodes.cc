#include "runtime/place_nodes.h"

#include <algorithm>

#include "base/hash.h"
#include "devices/discovery.h"

namespace millrace::runtime {
namespace {

using ops::Role;

bool IsHandle(ArgType type) { return type.is_ref || type.dtype == DType::kResource; }

bool Fits(const FlatNode& flat, const Device& device) {
  if (flat.role != Role::kCompute || flat.node == nullptr) return true;
  const auto is_held = [&](ArgType type) {
    return IsObject(type.dtype) || device.description().dtypes.Has(type.dtype);
  };
  // The other inputs may be constants that never reach the device, such as an assertion's text.
  const ArgTypes& inputs = flat.node->input_types();
  return flat.kernel != nullptr && flat.kernel->has_lowering() && (inputs.empty() || is_held(inputs[0])) &&
         std::ranges::all_of(flat.node->output_types(), is_held);
}

class Placer {
 public:
  Placer(FlatGraph& graph, const LocalDevices& devices, Device* usual)
      : graph_(graph),
        devices_(devices),
        usual_(usual != nullptr ? *usual : *devices.preferred().device),
        is_usual_optional_(usual == nullptr && !devices.was_asked_for_preferred()) {}

  void PlaceAll() {
    const auto is_named = [](const FlatNode& flat) { return flat.device_name != nullptr; };
    if (std::ranges::none_of(graph_.nodes, is_named)) {
      for (FlatNode& flat : graph_.nodes) Settle(flat, nullptr);
      return;
    }
    homes_.resize(graph_.nodes.size());
    for (const int id : PostOrder(graph_, graph_.root, /*ignore_back_edges=*/true)) Place(id);
  }

 private:
  void Place(int id) {
    FlatNode& flat = graph_.nodes[id];
    Device* device = Requested(flat);
    const bool works_on_handle = flat.reads_ref || (flat.role == Role::kCompute && !flat.inputs.empty() &&
                                                    IsHandle(flat.node->input_types()[0]));
    if (works_on_handle && HomeOf(flat.inputs[0]) != nullptr) device = HomeOf(flat.inputs[0]);
    Settle(flat, device);
    for (size_t i = 0; i < static_cast<size_t>(flat.num_outputs); ++i) {
      const size_t source = flat.role == Role::kForward || flat.role == Role::kWhile ? i : 0;
      const bool passes_on = flat.role != Role::kCompute && source < flat.inputs.size();
      homes_[id].push_back(passes_on ? HomeOf(flat.inputs[source]) : device);
    }
  }

  void Settle(FlatNode& flat, Device* wanted) const {
    flat.device = wanted != nullptr ? wanted : &usual_;
    flat.is_device_optional = wanted == nullptr && is_usual_optional_;
    if (flat.device != &cpu_ && !Fits(flat, *flat.device)) flat.device = &cpu_;
  }

  // The device that was named for whatever made the tensor, or null.
  Device* HomeOf(Port port) const {
    const auto& homes = homes_[port.node];
    return static_cast<size_t>(port.index) < homes.size() ? homes[port.index] : nullptr;
  }

  Device* Requested(const FlatNode& flat) {
    if (flat.device_name == nullptr) return nullptr;
    const auto [found, is_new] = requests_.try_emplace(*flat.device_name);
    if (is_new) found->second = Resolve(*flat.device_name);
    const Request& request = found->second;
    if (request.error && flat.must_have_device && !devices_.allows_soft_placement()) {
      throw ir::AtOrigin(*request.error, flat.origin.get());
    }
    return request.device;
  }

  struct Request {
    Device* device = nullptr;
    std::optional<Error> error;
  };

  // A session has one task, which stands for any, and its CPU for any CPU.
  Request Resolve(const std::string& name) const {
    try {
      const DeviceSpec spec = ParseDeviceName(name);
      if (spec.type.empty()) return {};
      if (spec.type == "CPU") return {&cpu_};
      if (const NamedDevice* found = devices_.Find(spec)) return {found->device};
      const Error absent = devices_.Absent(name);
      return {nullptr,
              Error(absent.code(), absent.message() + "; allow_soft_placement runs the node elsewhere")};
    } catch (const Error& error) {
      return {nullptr, error};
    }
  }

  FlatGraph& graph_;
  const LocalDevices& devices_;
  Device& usual_;
  bool is_usual_optional_;
  Device& cpu_ = TheCpu();
  StringMap<Request> requests_;
  // By node and output.
  std::vector<SmallVector<Device*, 2>> homes_;
};

}  // namespace

void PlaceNodes(FlatGraph& graph, const LocalDevices& devices, Device* usual) {
  Placer(graph, devices, usual).PlaceAll();
}

}  // namespace millrace::runtime
