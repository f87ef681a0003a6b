#include "loader/model.h"

#include <set>

#include "base/files.h"
#include "base/name_list.h"
#include "checkpoint/index.h"
#include "debug/check_numerics.h"
#include "graph/import.h"

namespace millrace {
namespace {

constexpr const char* kDefaultSignature = "serving_default";

bool IsSavedModelFile(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name == "saved_model.pb" || name == "saved_model.pbtxt";
}

// Strings are left out: they are names and messages, not weights.
int64_t ConstantBytes(const std::string& op, const AttrMap& attrs) {
  if (op != "Const" || attrs.Get("dtype").Type() == DType::kString) return 0;
  return CheckedProduct(ElementCount(attrs.Get("value").TensorDims()),
                        ElementSize(attrs.Get("dtype").Type()));
}

}  // namespace

Model::Model(const std::string& path, const ModelOptions& options) : session_(graph_, options.config) {
  if (!FileExists(path)) {
    ImportSavedModel(path, options.tags);
  } else if (IsSavedModelFile(path)) {
    ImportSavedModel(ParentFolder(path), options.tags);
  } else {
    Require(!options.tags, "{} is a frozen graph, which has no tags", path);
    ImportFrozenGraph(path);
  }
  if (!has_own_signatures()) signatures_.push_back(GuessSignature(kDefaultSignature, *graph_));
  if (options.start) RunStartup(startup_, session_);
  debug::CheckNumericsIfAsked(session_.engine());
}

void Model::ImportSavedModel(const std::string& folder, const std::optional<Tags>& tags) {
  startup_ = saved_.emplace(folder, tags).ImportInto(*graph_);
  for (const auto& [name, definition] : saved_->meta_graph().signatures) {
    try {
      signatures_.push_back(BindSignature(name, definition, *graph_));
    } catch (const Error& error) {
      throw error.Within(fmt::format("in the signature '{}'", name));
    }
  }
}

void Model::ImportFrozenGraph(const std::string& path) {
  GraphDef definition;
  try {
    const ProtoBytes file = ReadProtoFile(path, "GraphDef");
    definition = ParseGraphDef(file.bytes, file.owner);
    Require(!definition.nodes.empty(), "it holds no nodes");
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument && error.code() != Code::kOutOfRange) throw;
    throw error.Within(fmt::format(
        "{} is damaged, or is neither a frozen graph (binary, or text in a .pbtxt) nor a saved_model.pb",
        path));
  }
  // Freezing drops the variables that nodes were colocated with.
  ImportGraphDef(std::move(definition), *graph_, {.validate_colocation = false});
  // The folder around a lone file is not the model's, so nothing but the file itself is.
  graph_->Confine(0, AbsolutePath(path));
}

const Signature& Model::GetSignature(std::string_view name) const {
  if (name.empty() && signatures_.size() == 1) return signatures_[0];
  if (name.empty()) name = kDefaultSignature;
  for (const Signature& signature : signatures_) {
    if (signature.name == name) return signature;
  }
  Fail(Code::kNotFound, "the model has no signature '{}'; it has {}", name,
       ListOf(signatures_, &Signature::name));
}

Signature Model::Cut(const Signature& base, std::span<const std::string> inputs,
                     std::span<const std::string> outputs) const {
  const std::lock_guard lock(graph_->mutex());
  return CutSignature(base, inputs, outputs, *graph_);
}

WeightSizes Model::weight_sizes() const {
  WeightSizes sizes;
  const auto add_constant = [&](const std::string& op, const AttrMap& attrs) {
    sizes.constant_bytes = CheckedSum(sizes.constant_bytes, ConstantBytes(op, attrs));
  };
  for (const Node* node : graph_->nodes()) add_constant(node->op(), node->attrs());
  for (const SerializedFunction& function : graph_->library().ToLibraryDef().functions) {
    for (const NodeDef& node : ParseFunctionDef(function.bytes).nodes) add_constant(node.op, node.attrs);
  }
  if (saved_ && saved_->has_checkpoint()) {
    for (const auto& [key, entry] : checkpoint::ReadIndex(saved_->checkpoint_prefix()).entries) {
      if (key != "_CHECKPOINTABLE_OBJECT_GRAPH")
        sizes.variable_bytes = CheckedSum(sizes.variable_bytes, entry.size);
    }
  }
  return sizes;
}

std::vector<std::string> Model::UnsupportedOps(const Signature& signature) const {
  std::set<std::string> ops;
  const auto add = [&](const std::vector<std::string>& found) { ops.insert(found.begin(), found.end()); };
  add(millrace::UnsupportedOps(*graph_, signature.feeds, signature.fetches, signature.targets));
  for (const StartupRun& run : startup_) add(millrace::UnsupportedOps(*graph_, run.feeds, {}, run.targets));
  return {ops.begin(), ops.end()};
}

std::vector<Tensor> Model::Run(const Signature& signature, std::span<const NamedTensor> inputs,
                               std::span<const std::string_view> outputs) {
  std::vector<Output> named;
  for (const std::string_view output : outputs)
    named.push_back(signature.fetches[signature.OutputIndex(output)]);
  const std::vector<Output>& fetches = outputs.empty() ? signature.fetches : named;
  std::vector<Tensor> results(fetches.size());
  session_.Run(signature.feeds, signature.Arrange(inputs), fetches, signature.targets, results);
  return results;
}

}  // namespace millrace
