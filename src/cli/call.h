#pragma once

#include <vector>

#include "cli/commands.h"
#include "loader/model.h"

namespace millrace::cli {

ModelOptions OptionsOf(const ModelArguments& arguments);

// A signature, and the inputs that the command line gave for it, in the dtypes that it takes.
class Call {
 public:
  Call(const Model& model, const CallArguments& arguments);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Signature& signature() const { return signature_; }
  const std::vector<NamedTensor>& inputs() const { return inputs_; }

  // Gives a value to each input that has none. It is the same on every run of the command.
  void MakeUpMissingInputs();

 private:
  Signature signature_;
  // The names point into signature_.
  std::vector<NamedTensor> inputs_;
};

}  // namespace millrace::cli
