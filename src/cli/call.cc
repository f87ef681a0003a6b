#include "cli/call.h"

#include <algorithm>
#include <random>

#include "base/files.h"
#include "base/name_list.h"
#include "cli/input.h"
#include "cli/printing.h"
#include "cli/progress.h"

namespace millrace::cli {
namespace {

struct InputArgument {
  std::string name;
  std::string source;
};

InputArgument Split(const std::string& argument, const Signature& signature) {
  const size_t equals = argument.find('=');
  const bool is_literal = argument.find_first_of("[\"") == 0;
  if (equals != std::string::npos && !is_literal && !FileExists(argument))
    return {argument.substr(0, equals), argument.substr(equals + 1)};
  Require(signature.inputs.size() == 1, "write --input NAME={}, where NAME is one of {}", argument,
          ListOf(signature.inputs, &TensorInfo::key));
  return {signature.inputs[0].key, argument};
}

Tensor MadeUp(const TensorInfo& input, const Dims& guessed_dims, std::mt19937& random) {
  // A batch of one, and other free sizes large enough to survive a few strided or unpadded convolutions.
  constexpr int64_t kFreeSize = 64;
  Dims dims = input.shape.value_or(guessed_dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == kUnknownDim) dims[axis] = axis == 0 ? 1 : kFreeSize;
  }
  // Zero is a valid index, and the empty string a valid serialized Example.
  if (!kInexact.Has(input.dtype)) return Tensor::Zeros(input.dtype, dims);
  const Tensor values(DType::kF32, dims);
  for (float& value : values.values<float>()) value = std::uniform_real_distribution<float>()(random);
  return values.ConvertedTo(input.dtype);
}

}  // namespace

ModelOptions OptionsOf(const ModelArguments& arguments) {
  return {.tags = arguments.tags ? std::optional(SplitTags(*arguments.tags)) : std::nullopt,
          .config = {.intra_op_threads = arguments.threads, .device = arguments.device}};
}

Model Load(const ModelArguments& arguments) {
  const Progress progress("loading");
  return Model(arguments.path, OptionsOf(arguments));
}

Call::Call(Signature signature, std::vector<NamedTensor> inputs, const RunOptions& options)
    : signature_(std::move(signature)),
      inputs_(std::move(inputs)),
      given_count_(inputs_.size()),
      options_(options) {}

Call::Call(const Model& model, const CallArguments& arguments)
    : signature_(model.GetSignature(arguments.signature)), given_count_(arguments.inputs.size()) {
  std::vector<std::string> names;
  std::vector<std::string> sources;
  for (const std::string& argument : arguments.inputs) {
    const InputArgument input = Split(argument, signature_);
    names.push_back(input.name);
    sources.push_back(input.source);
  }
  if (model.is_frozen_graph() || !arguments.fetches.empty())
    signature_ = model.Cut(signature_, names, arguments.fetches);
  for (size_t i = 0; i < names.size(); ++i) {
    const TensorInfo& input = signature_.inputs[signature_.InputIndex(names[i])];
    try {
      const Input read = ReadInput(sources[i], input.dtype, input.shape, arguments.images);
      inputs_.push_back({input.key, read.tensor});
      if (!read.note.empty()) notes_[i] = read.note;
    } catch (const Error& error) {
      throw error.Within(fmt::format("the input '{}'", input.key));
    }
  }
}

std::vector<Tensor> Call::Run(Model& model, const Audience& audience) const {
  std::vector<Tensor> results(signature_.fetches.size());
  model.session().Run(signature_.feeds, signature_.Arrange(inputs_), signature_.fetches, signature_.targets,
                      results, options_, audience);
  return results;
}

std::vector<std::vector<std::string>> Call::InputRows() const {
  std::vector<std::vector<std::string>> rows;
  for (const NamedTensor& input : inputs_) {
    std::string origin = rows.size() < given_count_ ? "" : " (made up)";
    if (notes_.contains(rows.size())) origin = fmt::format(" ({})", notes_.at(rows.size()));
    rows.push_back({"input", fmt::format("{}: {} {}{}", input.name, input.tensor.dtype(),
                                         ShapeText(input.tensor.dims()), origin)});
  }
  return rows;
}

void Call::MakeUpInputsFor(FunctionRef<void()> first_run) {
  std::string first_refusal;
  for (const Dims& guess : {Dims(), Dims{1}, Dims{1, kUnknownDim}, Dims{1, kUnknownDim, kUnknownDim, 1},
                            Dims{1, kUnknownDim, kUnknownDim, 3}}) {
    MakeUpInputs(guess);
    try {
      return first_run();
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument || inputs_.size() == given_count_) throw;
      if (first_refusal.empty()) first_refusal = error.message();
    }
  }
  Fail(Code::kInvalidArgument, "{} (on made-up inputs; give real ones with --input)", first_refusal);
}

void Call::MakeUpInputs(const Dims& guessed_dims) {
  inputs_.resize(given_count_);
  std::vector<bool> is_fed(signature_.feeds.size());
  for (const NamedTensor& input : inputs_)
    is_fed[signature_.feed_indices[signature_.InputIndex(input.name)]] = true;
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): timings should be repeatable.
  for (size_t i = 0; i < signature_.inputs.size(); ++i) {
    const TensorInfo& input = signature_.inputs[i];
    if (input.default_value || is_fed[signature_.feed_indices[i]]) continue;
    is_fed[signature_.feed_indices[i]] = true;
    inputs_.push_back({input.key, MadeUp(input, guessed_dims, random)});
  }
}

}  // namespace millrace::cli
