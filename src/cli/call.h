#pragma once

#include <map>
#include <vector>

#include "cli/commands.h"
#include "loader/model.h"

namespace millrace::cli {

ModelOptions OptionsOf(const ModelArguments& arguments);

// Shows its progress.
Model Load(const ModelArguments& arguments);

// A signature, and the inputs that the command line gave for it, in the dtypes that it takes.
class Call {
 public:
  Call(const Model& model, const CallArguments& arguments);
  // The names must outlive it.
  Call(Signature signature, std::vector<NamedTensor> inputs, const RunOptions& options);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Signature& signature() const { return signature_; }
  const std::vector<NamedTensor>& inputs() const { return inputs_; }

  // Makes up the inputs that were not given, the same on every run of the command, and calls `first_run`. An
  // input of unknown rank is tried as a scalar, a vector, a matrix and two images until that is not refused.
  void MakeUpInputsFor(FunctionRef<void()> first_run);

  std::vector<Tensor> Run(Model& model, const Audience& audience) const;
  // Whether an image or a sound was among them, which InputRows then explains.
  bool has_notes() const { return !notes_.empty(); }
  // For PrintTable.
  std::vector<std::vector<std::string>> InputRows() const;

 private:
  void MakeUpInputs(const Dims& guessed_dims);

  Signature signature_;
  // The names point into signature_.
  std::vector<NamedTensor> inputs_;
  // So many of them were not made up.
  size_t given_count_;
  // By position in inputs_.
  std::map<size_t, std::string> notes_;
  RunOptions options_;
};

}  // namespace millrace::cli
