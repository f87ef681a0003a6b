#include "loader/saved_model.h"

#include "capi/session.h"

using namespace millrace;
using namespace millrace::capi;

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* session_options,
                                         const TF_Buffer* run_options, const char* export_dir,
                                         const char* const* tags, int tags_len, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return Guard(status, [&] {
    const SessionConfig config = ConfigOf(session_options);
    const RunOptions options = run_options != nullptr ? ParseRunOptions(BytesOf(run_options)) : RunOptions();
    Require(meta_graph_def == nullptr || meta_graph_def->data == nullptr,
            "the buffer for the MetaGraphDef is not empty");
    Tags wanted;
    for (const char* tag : ArrayOf(tags, tags_len)) wanted.emplace_back(TextOf(tag));

    const SavedModel model(std::string(TextOf(export_dir)), wanted);
    auto session = std::make_unique<TF_Session>(model.Load(Deref(graph, "graph").graph, config, options));
    if (meta_graph_def != nullptr) FillBuffer(meta_graph_def, model.meta_graph_bytes());
    return session.release();
  });
}
