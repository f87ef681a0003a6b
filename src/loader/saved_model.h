#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/proto_file.h"
#include "proto/saved_model_proto.h"
#include "runtime/session.h"

namespace millrace {

using Tags = std::vector<std::string>;

// A run that a model needs before it can serve: restoring its variables, or filling its tables.
struct StartupRun {
  std::vector<Output> feeds;
  std::vector<Tensor> values;
  std::vector<const Node*> targets;
};

void RunStartup(std::span<const StartupRun> runs, Session& session, RunOptions options = {});

// One meta graph of a SavedModel.
class SavedModel {
 public:
  // Takes the meta graph that has exactly `tags`, in any order. Without tags it takes the only one, or else
  // the one tagged "serve". Throws NOT_FOUND where there is no such model, and OUT_OF_RANGE or DATA_LOSS for
  // a damaged one.
  SavedModel(const std::string& folder, const std::optional<Tags>& tags);

  // Absolute, so that it outlasts a change of the working folder.
  const std::string& folder() const { return folder_; }
  const Tags& tags() const { return tags_; }
  const std::vector<Tags>& all_tags() const { return all_tags_; }
  const MetaGraphDef& meta_graph() const { return meta_graph_; }
  std::string_view meta_graph_bytes() const { return meta_graph_bytes_; }
  std::string checkpoint_prefix() const { return folder_ + "/variables/variables"; }
  bool has_checkpoint() const;

  // Adds the nodes, confined to the folder, to a graph whose mutex the caller holds.
  std::vector<StartupRun> ImportInto(Graph& graph) const;
  // Imports the nodes and starts a session on them. After a failure the graph is as it was.
  std::unique_ptr<Session> Load(const std::shared_ptr<Graph>& graph, SessionConfig config,
                                const RunOptions& options) const;

 private:
  std::string folder_;
  std::string path_;
  ProtoBytes file_;
  Tags tags_;
  std::vector<Tags> all_tags_;
  std::string_view meta_graph_bytes_;
  MetaGraphDef meta_graph_;
};

// Between a list and "serve,gpu".
Tags SplitTags(std::string_view text);
std::string JoinTags(const Tags& tags);

}  // namespace millrace
