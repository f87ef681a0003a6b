#pragma once

#include <vector>

#include "cli/commands.h"
#include "loader/model.h"

namespace millrace::cli {

ModelOptions OptionsOf(const ModelArguments& arguments);

// Floats may round, as NumPy's default float64 must to reach a float32 input. Nothing else may change.
Tensor Converted(const Tensor& given, DType dtype);

// A signature, and the inputs that the command line gave for it, in the dtypes that it takes.
class Call {
 public:
  Call(const Model& model, const CallArguments& arguments);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Signature& signature() const { return signature_; }
  const std::vector<NamedTensor>& inputs() const { return inputs_; }

  // Makes up the inputs that were not given, the same on every run of the command, and calls `first_run`. An
  // input of unknown rank is tried as a scalar, a vector, a matrix and two images until that is not refused.
  void MakeUpInputsFor(FunctionRef<void()> first_run);

  void Run(Model& model, const Audience& audience) const;
  // For PrintTable.
  std::vector<std::vector<std::string>> InputRows() const;

 private:
  void MakeUpInputs(const Dims& guessed_dims);

  Signature signature_;
  // The names point into signature_.
  std::vector<NamedTensor> inputs_;
  // So many of them came from files.
  size_t given_count_;
};

}  // namespace millrace::cli
