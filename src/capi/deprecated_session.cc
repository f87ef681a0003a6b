// Sessions that own their graph and take tensors by name.

#include "capi/session.h"
#include "graph/import.h"

using namespace millrace;
using namespace millrace::capi;

struct TF_DeprecatedSession : TF_Session {
  using TF_Session::TF_Session;
};

namespace {

Graph& GraphOf(TF_DeprecatedSession* session) { return *Deref(session, "session").session->graph(); }

// What a run's names stand for.
struct Named {
  Named(TF_DeprecatedSession* session, std::span<const char*> input_names,
        std::span<const char*> output_names, std::span<const char*> target_names) {
    const Graph& graph = GraphOf(session);
    const std::lock_guard lock(graph.mutex());
    const auto find = [&](const char* name) {
      const TensorName parsed = ParseTensorName(TextOf(name));
      const Node* node = graph.FindNode(parsed.node);
      Require(node != nullptr, "the graph has no tensor named '{}'", name);
      return TF_Output{ToOperation(node), parsed.index};
    };
    std::transform(input_names.begin(), input_names.end(), std::back_inserter(inputs), find);
    std::transform(output_names.begin(), output_names.end(), std::back_inserter(outputs), find);
    for (const char* name : target_names) {
      targets.push_back(ToOperation(graph.FindNode(ParseTensorName(TextOf(name)).node)));
      if (targets.back() == nullptr) Fail(Code::kNotFound, "the graph has no node named '{}'", name);
    }
  }

  std::vector<TF_Output> inputs;
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> targets;
};

void ClearOutputs(TF_Tensor** outputs, int count) {
  std::fill_n(ArrayOf(outputs, count).begin(), count, nullptr);
}

}  // namespace

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status, [&] {
    return new TF_DeprecatedSession(std::make_shared<Session>(std::make_shared<Graph>(), ConfigOf(options)));
  });
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  TF_CloseSession(session, status);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  Guard(status, [&] { delete session; });
}

TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status) {
  return TF_SessionListDevices(session, status);
}

void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto, size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    GraphDef definition = ParseGraphDef(BytesOf(proto, proto_len));
    Graph& graph = GraphOf(session);
    const std::lock_guard lock(graph.mutex());
    ImportOptions options{.validate_colocation = false};
    for (const NodeDef& node : definition.nodes) {
      for (const std::string& input : node.inputs) {
        const TensorName name = ParseTensorName(input);
        Node* earlier = graph.FindNode(name.node);
        if (earlier != nullptr)
          options.input_map[ImportedName(name.node, name.index)] = {earlier, name.index};
      }
    }
    ImportGraphDef(std::move(definition), graph, options);
  });
}

void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names,
            TF_Tensor** inputs, int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs,
            const char** target_oper_names, int ntargets, TF_Buffer* run_metadata, TF_Status* status) {
  Guard(status, [&] {
    ClearOutputs(outputs, noutputs);
    const Named named(session, ArrayOf(input_names, ninputs), ArrayOf(output_names, noutputs),
                      ArrayOf(target_oper_names, ntargets));
    TF_SessionRun(session, run_options, named.inputs.data(), inputs, ninputs, named.outputs.data(), outputs,
                  noutputs, named.targets.data(), ntargets, run_metadata, status);
  });
}

void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names, int ninputs,
                  const char** output_names, int noutputs, const char** target_oper_names, int ntargets,
                  const char** handle, TF_Status* status) {
  Guard(status, [&] {
    Deref(handle, "handle") = nullptr;
    const Named named(session, ArrayOf(input_names, ninputs), ArrayOf(output_names, noutputs),
                      ArrayOf(target_oper_names, ntargets));
    TF_SessionPRunSetup(session, named.inputs.data(), ninputs, named.outputs.data(), noutputs,
                        named.targets.data(), ntargets, handle, status);
  });
}

void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** input_names, TF_Tensor** inputs,
             int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs,
             const char** target_oper_names, int ntargets, TF_Status* status) {
  Guard(status, [&] {
    ClearOutputs(outputs, noutputs);
    const Named named(session, ArrayOf(input_names, ninputs), ArrayOf(output_names, noutputs),
                      ArrayOf(target_oper_names, ntargets));
    TF_SessionPRun(session, handle, named.inputs.data(), inputs, ninputs, named.outputs.data(), outputs,
                   noutputs, named.targets.data(), ntargets, status);
  });
}
