#include "bindings.h"

#include <unistd.h>

#include "base/workers.h"
#include "service/internals.h"

namespace millrace::python {
namespace {

template <typename Leaf, typename Convert>
nb::object ToNested(const hlo::Tree<Leaf>& tree, const Convert& convert) {
  if (!tree.is_tuple()) return convert(tree.leaf());
  nb::list elements;
  for (const hlo::Tree<Leaf>& element : tree.elements()) elements.append(ToNested(element, convert));
  return nb::tuple(elements);
}

service::Buffers FromNested(nb::handle value, const hlo::Shape& shape) {
  if (!shape.is_tuple()) {
    const Tensor tensor = ToTensor(value, shape.leaf().dtype);
    Require(tensor.dims() == shape.leaf().dims, "an argument of {} was given shape {}", shape, tensor.dims());
    return tensor;
  }
  const bool is_sequence = nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value);
  if (!is_sequence || nb::len(value) != shape.elements().size())
    Fail(Code::kInvalidArgument, "expected {} values, for {}", shape.elements().size(), shape);
  std::vector<service::Buffers> elements;
  for (const hlo::Shape& element : shape.elements())
    elements.push_back(FromNested(value[elements.size()], element));
  return service::Buffers::Tuple(std::move(elements));
}

template <typename Body>
void WithoutGil(const Body& body) {
  const nb::gil_scoped_release released;
  try {
    body();
  } catch (const service::StatusError& error) {
    throw Error(static_cast<Code>(error.code()), error.what());
  }
}

// Unregisters the handles of one call, however that ends.
struct Handles : std::vector<service::DataHandle> {
  explicit Handles(service::Service& service) : service(service) {}
  ~Handles() {
    for (const service::DataHandle handle : *this) service.Unregister(handle);
  }

  service::Service& service;
};

class Module {
 public:
  Module(const nb::str& text, int replicas, int threads, const nb::str& device) {
    const std::string_view source = ViewOf(text);
    const std::string_view first = ViewOf(device);
    WithoutGil([&] {
      computation_ = service::Computation::FromHlo(source, replicas);
      service_ = std::make_unique<service::Service>(
          service::ServiceOptions{.cpu_devices = std::max(replicas, AvailableCores()),
                                  .threads = threads,
                                  .other_devices = replicas,
                                  .spans_mpi_job = false});
      on_ = service_->FindDevices(first, replicas);
      service_->Compile(*computation_, on_);
    });
  }
  // A forked child has none of the threads that the service would wait for.
  ~Module() {
    if (is_inherited()) std::ignore = service_.release();
  }

  bool is_inherited() const { return process_ != getpid(); }
  hlo::Shape parameters() const { return hlo::Shape::Tuple(FunctionOf(*computation_)->parameters); }
  const hlo::Shape& result() const { return FunctionOf(*computation_)->result; }

  // From a tuple of arguments for each replica, to the result of each.
  nb::list Run(const nb::list& arguments) const {
    std::vector<service::Literal> inputs;
    for (const nb::handle own : arguments)
      inputs.push_back(service::ToLiteral(FromNested(own, parameters())));
    std::vector<service::Buffers> results;
    WithoutGil([&] {
      Handles handles(*service_);
      handles.push_back(service_->TransferToReplicas(inputs, on_));
      const std::vector<service::DataHandle> elements = service_->DeconstructTuple(handles[0]);
      handles.insert(handles.end(), elements.begin(), elements.end());
      handles.push_back(service_->Execute(*computation_, elements, {on_}));
      for (int replica = 0; replica < std::ssize(inputs); ++replica)
        results.push_back(BuffersOf(service_->TransferFromDevice(handles.back(), replica)));
    });
    nb::list nested;
    for (service::Buffers& buffers : results) {
      // Once the tree is gone, a leaf that nothing else holds needs no copy.
      std::vector<Tensor> leaves = std::exchange(buffers, {}).Leaves();
      size_t next = 0;
      nested.append(
          ToNested(result(), [&](const ir::Type& /*type*/) { return ToArray(std::move(leaves[next++])); }));
    }
    return nested;
  }

 private:
  pid_t process_ = getpid();
  std::optional<service::Computation> computation_;
  std::unique_ptr<service::Service> service_;
  service::DeviceHandle on_;
};

nb::object Describe(const hlo::Shape& shape, const nb::callable& make_spec) {
  return ToNested(shape,
                  [&](const ir::Type& type) { return make_spec(*python::Describe(type.dtype, type.dims)); });
}

}  // namespace

void BindHlo(nb::module_& module) {
  nb::class_<Module>(module, "HloModule")
      .def(nb::init<const nb::str&, int, int, const nb::str&>())
      .def("is_inherited", &Module::is_inherited)
      .def("parameters",
           [](const Module& self, const nb::callable& make) { return Describe(self.parameters(), make); })
      .def("result",
           [](const Module& self, const nb::callable& make) { return Describe(self.result(), make); })
      .def("run", &Module::Run);
}

}  // namespace millrace::python
