#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "function.h"
#include "runtime/local_devices.h"

namespace millrace::python {
namespace {

using Names = std::vector<std::string>;

struct LoadedModel {
  std::shared_ptr<Model> model;
};

LoadedModel Load(const nb::bytes& path, std::optional<Tags> tags, int threads, std::string device) {
  const std::string text(path.c_str(), path.size());
  Require(text.find('\0') == text.npos, "a path cannot hold a NUL");
  const nb::gil_scoped_release released;
  return {std::make_shared<Model>(
      text, ModelOptions{.tags = std::move(tags),
                         .config = {.intra_op_threads = threads, .device = std::move(device)}})};
}

nb::list Describe(const std::vector<TensorInfo>& infos) {
  nb::list described;
  for (const TensorInfo& info : infos) {
    described.append(nb::make_tuple(ToText(info.key)) + python::Describe(info.dtype, info.shape) +
                     nb::make_tuple(ToText(info.tensor), bool{info.default_value}));
  }
  return described;
}

std::vector<Function> SignaturesOf(const LoadedModel& loaded) {
  std::vector<Function> functions;
  for (const Signature& signature : loaded.model->signatures())
    functions.emplace_back(loaded.model, signature);
  return functions;
}

Names DeviceNames() {
  const nb::gil_scoped_release released;
  Names names;
  for (const runtime::NamedDevice* device : runtime::LocalDevices({}).List())
    names.push_back(fmt::format("{}:{}", device->spec.type, device->spec.index));
  return names;
}

}  // namespace

void BindModel(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def_prop_ro("name", [](const Function& self) { return ToText(self.signature().name); })
      .def_prop_ro("inputs", [](const Function& self) { return Describe(self.signature().inputs); })
      .def_prop_ro("outputs", [](const Function& self) { return Describe(self.signature().outputs); })
      .def("unsupported_ops",
           [](const Function& self) { return self.model()->UnsupportedOps(self.signature()); })
      .def("output_key",
           [](const Function& self, const nb::str& name) {
             return ToText(self.signature().outputs[self.signature().OutputIndex(ViewOf(name))].key);
           })
      .def("cut",
           [](const Function& self, const Names& inputs, const Names& outputs) {
             return Function(self.model(), self.model()->Cut(self.signature(), inputs, outputs));
           })
      .def("call", &Function::Call)
      .def("debug", &Function::Debug)
      .def("watch", &Function::Watch)
      .def("profile", &Function::Profile);

  nb::class_<LoadedModel>(module, "Model")
      .def("signatures", SignaturesOf)
      .def("default_name", [](const LoadedModel& self) { return ToText(self.model->GetSignature("").name); })
      .def_prop_ro("tags", [](const LoadedModel& self) {
        return self.model->is_frozen_graph() ? std::nullopt
                                             : std::optional(self.model->saved_model()->tags());
      });

  module.def("load", Load, nb::arg("path"), nb::arg("tags").none(), nb::arg("threads"), nb::arg("device"));
  module.def("devices", DeviceNames);
}

}  // namespace millrace::python
