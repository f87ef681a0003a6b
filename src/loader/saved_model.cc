#include "loader/saved_model.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/name_list.h"
#include "base/text.h"
#include "checkpoint/index.h"
#include "graph/import.h"
#include "loader/dependencies.h"

namespace millrace {
namespace {

std::string FindGraphFile(const std::string& folder) {
  for (const char* name : {"/saved_model.pb", "/saved_model.pbtxt"}) {
    if (FileExists(folder + name)) return folder + name;
  }
  Fail(Code::kNotFound, "Could not find SavedModel in {}: {}", folder,
       FileExists(folder) ? "that is a file, and the folder that holds saved_model.pb is needed"
                          : "there is no saved_model.pb or saved_model.pbtxt that can be read");
}

// A message that does not parse means a damaged file.
template <typename Parse>
auto Parsing(const std::string& path, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    if (error.code() == Code::kOutOfRange) throw error.Within(path + " is cut short");
    if (error.code() != Code::kInvalidArgument) throw;
    Fail(Code::kDataLoss, "{} is damaged, or is not a SavedModel: {}", path, error.message());
  }
}

const TaggedMetaGraph& Choose(const std::vector<TaggedMetaGraph>& meta_graphs,
                              const std::optional<Tags>& tags, const std::string& path) {
  if (meta_graphs.empty()) Fail(Code::kNotFound, "{} holds no meta graph", path);
  if (!tags && meta_graphs.size() == 1) return meta_graphs[0];
  const Tags wanted = tags.value_or(Tags{"serve"});
  const auto as_set = [](const Tags& list) { return std::set(list.begin(), list.end()); };
  for (const TaggedMetaGraph& meta_graph : meta_graphs) {
    if (as_set(meta_graph.tags) == as_set(wanted)) return meta_graph;
  }
  Fail(Code::kNotFound, "Could not find meta graph def matching supplied tags '{}' in {}, which has {}",
       JoinTags(wanted), path,
       ListOf(meta_graphs, [](const TaggedMetaGraph& meta_graph) { return JoinTags(meta_graph.tags); }));
}

// A TF2 model has a saver even when it has nothing to restore.
bool TouchesState(const Node* restore) {
  return std::ranges::any_of(Dependencies({&restore, 1}), [](const Node* node) {
    return node->num_outputs() > 0 &&
           (node->output(0).is_ref() || node->output(0).dtype() == DType::kResource);
  });
}

void Feed(StartupRun& run, Output tensor, const std::string& path) {
  if (std::ranges::find(run.feeds, tensor) != run.feeds.end()) return;
  run.feeds.push_back(tensor);
  run.values.push_back(Tensor::String(path));
}

const Node* GetOp(const Graph& graph, const std::string& name) {
  const Node* node = graph.FindNode(ParseTensorName(name).node);
  if (node == nullptr)
    Fail(Code::kNotFound, "the model starts by running '{}', which is not in its graph", name);
  return node;
}

std::set<std::string> FunctionNames(const Graph& graph) {
  std::set<std::string> names;
  for (const SerializedFunction& function : graph.library().ToLibraryDef().functions)
    names.insert(function.name);
  return names;
}

}  // namespace

void RunStartup(std::span<const StartupRun> runs, Session& session, RunOptions options) {
  // These paths come from the model, so they must not widen what it may touch.
  options.feeds_grant_file_access = false;
  for (const StartupRun& run : runs) session.Run(run.feeds, run.values, {}, run.targets, {}, options);
}

SavedModel::SavedModel(const std::string& folder, const std::optional<Tags>& tags)
    : folder_(AbsolutePath(folder)), path_(FindGraphFile(folder)) {
  file_ = Parsing(path_, [&] { return ReadProtoFile(path_, "SavedModel"); });
  const std::vector<TaggedMetaGraph> meta_graphs =
      Parsing(path_, [&] { return ParseSavedModel(file_.bytes); });
  for (const TaggedMetaGraph& meta_graph : meta_graphs) all_tags_.push_back(meta_graph.tags);
  const TaggedMetaGraph& chosen = Choose(meta_graphs, tags, path_);
  tags_ = chosen.tags;
  meta_graph_bytes_ = chosen.bytes;
  meta_graph_ = Parsing(path_, [&] { return ParseMetaGraphDef(meta_graph_bytes_); });
}

bool SavedModel::has_checkpoint() const { return FileExists(checkpoint::IndexPath(checkpoint_prefix())); }

std::vector<StartupRun> SavedModel::ImportInto(Graph& graph) const {
  const int first = graph.num_nodes();
  const MergedField& message = meta_graph_.graph_def;
  const std::shared_ptr<const void> owner = message.is_copy() ? nullptr : file_.owner;
  ImportGraphDef(Parsing(path_, [&] { return ParseGraphDef(message.bytes(), owner); }), graph,
                 {.validate_colocation = false});
  graph.Confine(first, folder_);

  StartupRun with_assets;
  for (const AssetFile& asset : meta_graph_.assets) {
    Feed(with_assets, graph.GetOutput(asset.tensor), folder_ + "/assets/" + asset.filename);
  }
  std::vector<StartupRun> runs;
  if (meta_graph_.saver) {
    const Node* restore = GetOp(graph, meta_graph_.saver->restore_op);
    if (has_checkpoint()) {
      StartupRun& run = runs.emplace_back(with_assets);
      Feed(run, graph.GetOutput(meta_graph_.saver->filename_tensor), checkpoint_prefix());
      run.targets = {restore};
    } else if (TouchesState(restore)) {
      Fail(Code::kNotFound, "the SavedModel has variables, but {} is missing",
           checkpoint::IndexPath(checkpoint_prefix()));
    }
  }
  for (const std::string& name : meta_graph_.init_ops) {
    const Node* init = GetOp(graph, name);
    const bool does_nothing = init->op() == "NoOp" && init->control_inputs().empty();
    if (!does_nothing) runs.emplace_back(with_assets).targets = {init};
  }
  return runs;
}

std::unique_ptr<Session> SavedModel::Load(const std::shared_ptr<Graph>& graph, SessionConfig config,
                                          const RunOptions& options) const {
  std::unique_lock lock(graph->mutex());
  const int earlier_nodes = graph->num_nodes();
  const std::set<std::string> earlier_functions = FunctionNames(*graph);
  int last_node = 0;
  try {
    const std::vector<StartupRun> runs = ImportInto(*graph);
    last_node = graph->num_nodes();
    lock.unlock();
    auto session = std::make_unique<Session>(graph, std::move(config));
    RunStartup(runs, *session, options);
    return session;
  } catch (...) {
    const bool was_unlocked = !lock.owns_lock();
    if (was_unlocked) lock.lock();
    // Nodes that another thread added meanwhile must stay, and may use the model's.
    if (was_unlocked && graph->num_nodes() != last_node) throw;
    graph->Truncate(earlier_nodes);
    for (const std::string& name : FunctionNames(*graph)) {
      if (!earlier_functions.contains(name)) graph->library().Remove(name);
    }
    throw;
  }
}

Tags SplitTags(std::string_view text) {
  Tags tags;
  while (!text.empty()) tags.emplace_back(TakeUntil(text, ','));
  return tags;
}

std::string JoinTags(const Tags& tags) {
  std::string text;
  for (const std::string& tag : tags) text += (text.empty() ? "" : ",") + tag;
  return text;
}

}  // namespace millrace
