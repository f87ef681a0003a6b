#include "function.h"

#include "base/name_list.h"

namespace millrace::python {
namespace {

bool IsMapping(nb::handle value) {
  if (nb::isinstance<nb::dict>(value)) return true;
  // Arrays are spared the last test, which takes a microsecond.
  if (PyObject_CheckBuffer(value.ptr()) != 0 || nb::isinstance<nb::list>(value)) return false;
  return nb::isinstance(value, nb::module_::import_("collections.abc").attr("Mapping"));
}

}  // namespace

Function::Function(std::shared_ptr<Model> model, Signature signature)
    : model_(std::move(model)), signature_(std::move(signature)) {
  for (const TensorInfo& output : signature_.outputs) output_keys_.push_back(ToText(output.key));
}

nb::dict Function::Call(const nb::tuple& args, const nb::dict& kwargs) const {
  const std::vector<Tensor> values = signature_.Arrange(Inputs(args, kwargs));
  std::vector<Tensor> results(signature_.fetches.size());
  RunInterruptibly([&](const RunOptions& options) {
    model_->session().Run(signature_.feeds, values, signature_.fetches, signature_.targets, results, options);
  });
  nb::dict outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs[output_keys_[i]] = ToArray(std::move(results[i]));
  return outputs;
}

std::vector<NamedTensor> Function::Inputs(const nb::tuple& args, const nb::dict& kwargs) const {
  std::vector<NamedTensor> inputs;
  inputs.reserve(signature_.inputs.size());
  const auto add = [&](const nb::dict& named) {
    for (const auto& [name, value] : named) {
      Require(nb::isinstance<nb::str>(name), "the name of an input must be a str");
      inputs.push_back(Input(signature_.InputIndex(ViewOf(name)), value));
    }
  };
  // A signature's inputs are sorted by name, so their order is not that of the function that was saved.
  Require(args.size() <= 1, "inputs have no order, so give them by name");
  if (args.size() == 1) {
    const nb::handle first = args[0];
    if (IsMapping(first)) {
      add(nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(first)));
    } else {
      inputs.push_back(Input(LoneInput(), first));
    }
  }
  add(kwargs);
  return inputs;
}

NamedTensor Function::Input(size_t index, nb::handle value) const {
  const TensorInfo& input = signature_.inputs[index];
  try {
    return {input.key, ToTensor(value, input.dtype)};
  } catch (const Error& error) {
    throw error.Within(fmt::format("the input '{}'", input.key));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError)) throw;
    Fail(Code::kInvalidArgument, "the input '{}': {}", input.key, ViewOf(nb::str(error.value())));
  }
}

size_t Function::LoneInput() const {
  const std::vector<TensorInfo>& inputs = signature_.inputs;
  if (inputs.size() == 1) return 0;
  const auto is_needed = [](const TensorInfo& input) { return !input.default_value; };
  if (std::ranges::count_if(inputs, is_needed) != 1)
    Fail(Code::kInvalidArgument, "give the inputs by name; there are {}", ListOf(inputs, &TensorInfo::key));
  return std::ranges::find_if(inputs, is_needed) - inputs.begin();
}

}  // namespace millrace::python
