// Importing a GraphDef.

#include "graph/import.h"

#include "capi/graph.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace millrace;
using namespace millrace::capi;

struct TF_ImportGraphDefOptions {
  ImportOptions options;
};

struct TF_ImportGraphDefResults {
  ImportResults results;
  std::vector<const char*> missing_names;
  std::vector<int> missing_indices;
};

namespace {

ImportResults Import(Graph& graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options) {
  GraphDef definition;
  try {
    definition = ParseGraphDef(BytesOf(graph_def));
  } catch (const Error& error) {
    throw error.Within("Invalid GraphDef");
  }
  return ImportGraphDef(std::move(definition), graph,
                        options != nullptr ? options->options : ImportOptions());
}

}  // namespace

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() {
  return new (std::nothrow) TF_ImportGraphDefOptions;
}
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* opts) { delete opts; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* opts, const char* prefix) {
  Guard(nullptr, [&] { opts->options.prefix = TextOf(prefix); });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* opts, const char* device) {
  Guard(nullptr, [&] { opts->options.default_device = TextOf(device); });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* opts, unsigned char uniquify_names) {
  opts->options.uniquify_names = uniquify_names != 0;
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* opts,
                                               unsigned char uniquify_prefix) {
  opts->options.uniquify_prefix = uniquify_prefix != 0;
}

void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* opts,
                                                              unsigned char enable) {
  opts->options.validate_colocation = enable != 0;
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* opts, const char* src_name,
                                             int src_index, TF_Output dst) {
  Guard(nullptr, [&] { opts->options.input_map[ImportedName(TextOf(src_name), src_index)] = ToOutput(dst); });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* opts, const char* src_name,
                                                    TF_Operation* dst) {
  TF_ImportGraphDefOptionsAddInputMapping(opts, src_name, TensorName::kControl, {dst, TensorName::kControl});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* opts, TF_Operation* oper) {
  Guard(nullptr, [&] { opts->options.control_dependencies.push_back(ToNode(oper)); });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* opts, const char* oper_name,
                                             int index) {
  Guard(nullptr, [&] { opts->options.return_outputs.emplace_back(TextOf(oper_name), index); });
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* opts, const char* oper_name) {
  Guard(nullptr, [&] { opts->options.return_nodes.emplace_back(TextOf(oper_name)); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* opts) {
  return static_cast<int>(opts->options.return_outputs.size());
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* opts) {
  return static_cast<int>(opts->options.return_nodes.size());
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) { Import(g, graph_def, options); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* return_outputs, int num_return_outputs,
                                             TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    const std::span<TF_Output> room = ArrayOf(return_outputs, num_return_outputs);
    const size_t wanted = Deref(options, "options").options.return_outputs.size();
    Require(room.size() == wanted, "Expected 'num_return_outputs' to be {}, got {}", wanted, room.size());
    const std::vector<Output> outputs = Import(g, graph_def, options).outputs;
    std::transform(outputs.begin(), outputs.end(), room.begin(), ToTfOutput);
  });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph, const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return WithGraph(graph, status, [&](Graph& g) {
    auto made = std::make_unique<TF_ImportGraphDefResults>();
    made->results = Import(g, graph_def, options);
    for (const auto& [name, index] : made->results.missing_unused_inputs) {
      made->missing_names.push_back(name.c_str());
      made->missing_indices.push_back(index);
    }
    return made.release();
  });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph* /*graph*/, const TF_Buffer* /*graph_def*/, const TF_ImportGraphDefOptions* /*options*/,
    TF_Status* status) {
  SetStatus(status, Code::kUnimplemented,
            "a C++ GraphDef cannot be read; serialize it for TF_GraphImportGraphDefWithResults");
  return nullptr;
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* num_outputs,
                                           TF_Output** outputs) {
  *num_outputs = static_cast<int>(results->results.outputs.size());
  *outputs = reinterpret_cast<TF_Output*>(results->results.outputs.data());
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* num_opers,
                                              TF_Operation*** opers) {
  *num_opers = static_cast<int>(results->results.nodes.size());
  *opers = reinterpret_cast<TF_Operation**>(results->results.nodes.data());
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* num_missing_unused_input_mappings,
                                                        const char*** src_names, int** src_indexes) {
  *num_missing_unused_input_mappings = static_cast<int>(results->missing_names.size());
  *src_names = results->missing_names.data();
  *src_indexes = results->missing_indices.data();
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }
