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

  // The first given_count() inputs came from files.
  size_t given_count() const { return given_count_; }

  // Makes up all the others, the same on every run of the command. Those of unknown rank get `guessed_dims`.
  void MakeUpInputs(const Dims& guessed_dims);

 private:
  Signature signature_;
  // The names point into signature_.
  std::vector<NamedTensor> inputs_;
  size_t given_count_;
};

}  // namespace millrace::cli
