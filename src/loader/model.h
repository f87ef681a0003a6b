#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/saved_model.h"
#include "loader/signature.h"

namespace millrace {

struct ModelOptions {
  // For a SavedModel; see its constructor.
  std::optional<Tags> tags;
  SessionConfig config;
  // Whether to restore the variables and fill the tables. A model that is only described needs neither.
  bool start = true;
};

struct WeightSizes {
  int64_t variable_bytes = 0;
  int64_t constant_bytes = 0;

  int64_t total() const { return CheckedSum(variable_bytes, constant_bytes); }
};

// A model that is called by signature and input name. Once made, it is safe from many threads.
class Model {
 public:
  // `path` is a SavedModel's folder, its saved_model.pb or saved_model.pbtxt, or a frozen graph.
  explicit Model(const std::string& path, const ModelOptions& options = {});

  bool is_frozen_graph() const { return !saved_; }
  // Null for a frozen graph.
  const SavedModel* saved_model() const { return saved_ ? &*saved_ : nullptr; }
  const Graph& graph() const { return *graph_; }
  Session& session() { return session_; }

  // In the order of their names. A graph that has none gets one from its likely inputs and outputs.
  const std::vector<Signature>& signatures() const { return signatures_; }
  bool has_own_signatures() const { return saved_ && !saved_->meta_graph().signatures.empty(); }
  // The empty name means "serving_default", or the only signature. Throws NOT_FOUND, listing them.
  const Signature& GetSignature(std::string_view name) const;
  // See CutSignature.
  Signature Cut(const Signature& base, std::span<const std::string> inputs,
                std::span<const std::string> outputs) const;

  WeightSizes weight_sizes() const;
  // The ops without a kernel that starting the model, or calling it by that signature, could reach.
  std::vector<std::string> UnsupportedOps(const Signature& signature) const;

  // Computes the outputs that are named or, where none is, all of the signature's in order.
  std::vector<Tensor> Run(const Signature& signature, std::span<const NamedTensor> inputs,
                          std::span<const std::string_view> outputs = {});

 private:
  void ImportSavedModel(const std::string& folder, const std::optional<Tags>& tags);
  void ImportFrozenGraph(const std::string& path);

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Session session_;
  std::optional<SavedModel> saved_;
  std::vector<StartupRun> startup_;
  std::vector<Signature> signatures_;
};

}  // namespace millrace
