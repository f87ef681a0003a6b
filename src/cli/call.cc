#include "cli/call.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/files.h"
#include "base/name_list.h"
#include "cli/npy.h"
#include "cli/printing.h"

namespace millrace::cli {
namespace {

// A long double holds every 64-bit integer exactly, which a double does not.
long double ValueAt(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kU64) return tensor.data<uint64_t>()[index];
  if (tensor.dtype() == DType::kI64) return tensor.data<int64_t>()[index];
  return tensor.DoubleAt(index);
}

struct InputArgument {
  std::string name;
  std::string path;
};

InputArgument Split(const std::string& argument, const Signature& signature) {
  const size_t equals = argument.find('=');
  if (equals != std::string::npos && !FileExists(argument))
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

Tensor Converted(const Tensor& given, DType dtype) {
  if (given.dtype() == dtype) return given;
  const DType stored = StorageType(dtype);
  Require(kPlain.Has(given.dtype()) && kPlain.Has(stored) && (IsComplex(dtype) || !IsComplex(given.dtype())),
          "it takes {}, but the file holds {}", dtype, given.dtype());
  const Tensor converted = given.ConvertedTo(stored);
  const bool may_round = kInexact.Has(given.dtype()) && kInexact.Has(dtype);
  for (int64_t i = 0; i < given.size(); ++i) {
    const long double before = ValueAt(given, i);
    const long double after = ValueAt(converted, i);
    if (may_round ? std::isinf(before) == std::isinf(after) : before == after) continue;
    Fail(Code::kInvalidArgument, "it takes {}, which cannot hold the {} value {} at position {}", dtype,
         given.dtype(), ElementToString(given, i), i);
  }
  return converted.Bitcast(dtype, given.dims());
}

ModelOptions OptionsOf(const ModelArguments& arguments) {
  return {.tags = arguments.tags ? std::optional(SplitTags(*arguments.tags)) : std::nullopt,
          .config = {.intra_op_threads = arguments.threads, .device = arguments.device}};
}

Call::Call(const Model& model, const CallArguments& arguments)
    : signature_(model.GetSignature(arguments.signature)), given_count_(arguments.inputs.size()) {
  std::vector<std::string> names;
  std::vector<std::string> paths;
  for (const std::string& argument : arguments.inputs) {
    const InputArgument input = Split(argument, signature_);
    names.push_back(input.name);
    paths.push_back(input.path);
  }
  if (model.is_frozen_graph() || !arguments.fetches.empty())
    signature_ = model.Cut(signature_, names, arguments.fetches);
  for (size_t i = 0; i < names.size(); ++i) {
    const TensorInfo& input = signature_.inputs[signature_.InputIndex(names[i])];
    try {
      inputs_.push_back({input.key, Converted(ReadNpy(paths[i]), input.dtype)});
    } catch (const Error& error) {
      throw error.Within(fmt::format("the input '{}'", input.key));
    }
  }
}

void Call::Run(Model& model, const Audience& audience) const {
  std::vector<Tensor> results(signature_.fetches.size());
  model.session().Run(signature_.feeds, signature_.Arrange(inputs_), signature_.fetches, signature_.targets,
                      results, {}, audience);
}

std::vector<std::vector<std::string>> Call::InputRows() const {
  std::vector<std::vector<std::string>> rows;
  for (const NamedTensor& input : inputs_) {
    const char* origin = rows.size() < given_count_ ? "" : " (made up)";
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
