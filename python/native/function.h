#pragma once

#include <memory>
#include <vector>

#include "bindings.h"
#include "loader/model.h"

namespace millrace::python {

// A signature with its model. Each way to run it takes the `args` and `kwargs` of a Python call.
class Function {
 public:
  Function(std::shared_ptr<Model> model, Signature signature);

  const std::shared_ptr<Model>& model() const { return model_; }
  const Signature& signature() const { return signature_; }

  // The arrays by output name.
  nb::dict Call(const nb::tuple& args, const nb::dict& kwargs) const;

  // _native.pyi gives the forms of these results.
  nb::tuple Debug(const nb::tuple& args, const nb::dict& kwargs) const;
  nb::list Watch(const nb::str& pattern, const nb::tuple& args, const nb::dict& kwargs) const;
  nb::tuple Profile(double seconds, const nb::tuple& args, const nb::dict& kwargs) const;

 private:
  std::vector<NamedTensor> Inputs(const nb::tuple& args, const nb::dict& kwargs) const;
  NamedTensor Input(size_t index, nb::handle value) const;
  size_t LoneInput() const;

  std::shared_ptr<Model> model_;
  Signature signature_;
  std::vector<nb::str> output_keys_;
};

}  // namespace millrace::python
