#include <nlohmann/json.hpp>
#include <set>

#include "base/name_list.h"
#include "cli/call.h"
#include "cli/printing.h"

namespace millrace::cli {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::string> AllUnsupportedOps(const Model& model) {
  std::set<std::string> ops;
  for (const Signature& signature : model.signatures()) {
    for (const std::string& op : model.UnsupportedOps(signature)) ops.insert(op);
  }
  return {ops.begin(), ops.end()};
}

Json ToJson(const std::vector<TensorInfo>& infos) {
  Json tensors = Json::object();
  for (const TensorInfo& info : infos) {
    const Json shape = info.shape ? Json(std::vector(info.shape->begin(), info.shape->end())) : Json();
    tensors[info.key] = {{"tensor", info.tensor}, {"dtype", ToString(info.dtype)}, {"shape", shape}};
  }
  return tensors;
}

void PrintJson(const Model& model) {
  Json json = {{"kind", model.is_frozen_graph() ? "frozen_graph" : "saved_model"}};
  if (const SavedModel* saved = model.saved_model()) {
    json["tags"] = saved->tags();
    json["tag_sets"] = saved->all_tags();
  }
  const WeightSizes weights = model.weight_sizes();
  json["weight_bytes"] = weights.total();
  json["variable_bytes"] = weights.variable_bytes;
  json["constant_bytes"] = weights.constant_bytes;
  json["unsupported_ops"] = AllUnsupportedOps(model);
  for (const Signature& signature : model.signatures()) {
    json["signatures"][signature.name] = {{"inputs", ToJson(signature.inputs)},
                                          {"outputs", ToJson(signature.outputs)},
                                          {"unsupported_ops", model.UnsupportedOps(signature)}};
  }
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void PrintSignature(const Model& model, const Signature& signature) {
  const std::vector<std::string> unsupported = model.UnsupportedOps(signature);
  std::vector<std::vector<std::string>> rows;
  const auto add_rows = [&](const char* role, const std::vector<TensorInfo>& infos) {
    for (const TensorInfo& info : infos) {
      rows.push_back({role, info.key, ToString(info.dtype), ShapeText(info.shape), info.tensor});
      if (info.default_value) rows.back().push_back("default " + Summarize(info.default_value));
    }
  };
  add_rows("input", signature.inputs);
  add_rows("output", signature.outputs);
  for (const Node* target : signature.targets) rows.push_back({"runs", target->name()});
  fmt::print("\n{}\n", model.has_own_signatures() ? "signature " + Printable(signature.name)
                                                  : "likely inputs and outputs");
  PrintTable(rows, "  ");
  if (!unsupported.empty()) fmt::print("  cannot run: it needs {}\n", Printable(ListOf(unsupported)));
}

void PrintText(const Model& model) {
  std::vector<std::vector<std::string>> rows = {
      {"kind", model.is_frozen_graph() ? "frozen graph" : "SavedModel"}};
  if (const SavedModel* saved = model.saved_model()) {
    rows.push_back({"tags", JoinTags(saved->tags())});
    if (saved->all_tags().size() > 1)
      rows.back().back() += " (--tags takes " + ListOf(saved->all_tags(), JoinTags) + ")";
  }
  const WeightSizes weights = model.weight_sizes();
  rows.push_back(
      {"weights", fmt::format("{} ({} in variables, {} in constants)", BytesText(weights.total()),
                              BytesText(weights.variable_bytes), BytesText(weights.constant_bytes))});
  rows.push_back({"unsupported ops", ListOf(AllUnsupportedOps(model))});
  PrintTable(rows);
  for (const Signature& signature : model.signatures()) PrintSignature(model, signature);
}

}  // namespace

void Show(const ShowArguments& arguments) {
  ModelOptions options = OptionsOf(arguments.model);
  options.start = false;
  const Model model(arguments.model.path, options);
  arguments.json ? PrintJson(model) : PrintText(model);
}

}  // namespace millrace::cli
