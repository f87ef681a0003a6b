// TF_Function.

#include <unordered_set>

#include "capi/attr_values.h"
#include "capi/graph.h"
#include "graph/to_function.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

template <typename T>
std::vector<T> ToVector(std::span<const T> values) {
  return {values.begin(), values.end()};
}

std::vector<std::string> OptionalNames(const char* const* names, int count) {
  std::vector<std::string> strings;
  for (const char* name : ArrayOf(names, names != nullptr ? count : 0)) strings.emplace_back(TextOf(name));
  return strings;
}

std::vector<const Node*> AllNodesBut(const Graph& graph, std::span<const Output> inputs) {
  std::unordered_set<const Node*> skipped;
  for (const Output input : inputs) {
    graph.CheckOutput(input);
    Require(input.node->num_outputs() == 1,
            "the input '{}' comes from a node with several outputs, so the body's operations must be listed",
            input);
    skipped.insert(input.node);
  }
  std::vector<const Node*> nodes;
  std::copy_if(graph.nodes().begin(), graph.nodes().end(), std::back_inserter(nodes),
               [&](const Node* node) { return !skipped.contains(node); });
  return nodes;
}

}  // namespace

TF_Function* TF_GraphToFunction(const TF_Graph* fn_body, const char* fn_name,
                                unsigned char append_hash_to_fn_name, int num_opers,
                                const TF_Operation* const* opers, int ninputs, const TF_Output* inputs,
                                int noutputs, const TF_Output* outputs, const char* const* output_names,
                                const TF_FunctionOptions* opts, const char* description, TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(fn_body, fn_name, append_hash_to_fn_name, num_opers, opers,
                                              ninputs, inputs, noutputs, outputs, output_names, 0, nullptr,
                                              nullptr, opts, description, status);
}

TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name, int num_opers,
    const TF_Operation* const* opers, int ninputs, const TF_Output* inputs, int noutputs,
    const TF_Output* outputs, const char* const* output_names, int ncontrol_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions* /*opts*/, const char* description, TF_Status* status) {
  return WithGraph(fn_body, status, [&](Graph& graph) {
    const FunctionOutline outline{
        .name = std::string(TextOf(fn_name)),
        .body = num_opers == -1 ? AllNodesBut(graph, OutputsOf(inputs, ninputs))
                                : ToVector(NodesOf(opers, num_opers)),
        .inputs = ToVector(OutputsOf(inputs, ninputs)),
        .outputs = ToVector(OutputsOf(outputs, noutputs)),
        .control_outputs = ToVector(NodesOf(control_outputs, ncontrol_outputs)),
        .output_names = OptionalNames(output_names, noutputs),
        .control_output_names = OptionalNames(control_output_names, ncontrol_outputs)};
    FunctionDef function = GraphToFunction(graph, outline);
    if (description != nullptr) function.signature.description = description;
    if (append_hash_to_fn_name != 0)
      function.signature.name += fmt::format("_{:016x}", StringHash()(Serialize(function)));
    return new TF_Function{std::move(function)};
  });
}

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len, TF_Status* status) {
  return Guard(status, [&] { return new TF_Function{ParseFunctionDef(BytesOf(proto, proto_len))}; });
}

void TF_DeleteFunction(TF_Function* func) { delete func; }

const char* TF_FunctionName(TF_Function* func) { return func->definition.signature.name.c_str(); }

void TF_FunctionToFunctionDef(TF_Function* func, TF_Buffer* output_func_def, TF_Status* status) {
  Guard(status, [&] { FillBuffer(output_func_def, Serialize(Deref(func, "function").definition)); });
}

void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name, const void* proto,
                                  size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    Deref(func, "function").definition.attrs.Set(TextOf(attr_name), ProtoAttr(proto, proto_len));
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* func, const char* attr_name, TF_Buffer* output_attr_value,
                                  TF_Status* status) {
  Guard(status, [&] {
    const AttrValue* value = Deref(func, "function").definition.attrs.Find(TextOf(attr_name));
    Require(value != nullptr, "Function '{}' has no attr named '{}'.", TF_FunctionName(func), attr_name);
    FillBuffer(output_attr_value, Serialize(*value));
  });
}

void TF_GraphCopyFunction(TF_Graph* g, const TF_Function* func, const TF_Function* grad, TF_Status* status) {
  WithGraph(g, status, [&](Graph& graph) {
    LibraryDef library{{SerializedFunction::Of(Serialize(Deref(func, "function").definition))}, {}};
    if (grad != nullptr) {
      library.functions.push_back(SerializedFunction::Of(Serialize(grad->definition)));
      library.gradients[library.functions[0].name] = library.functions[1].name;
    }
    graph.library().Add(library);
  });
}

int TF_GraphNumFunctions(TF_Graph* g) { return static_cast<int>(g->graph->library().size()); }

int TF_GraphGetFunctions(TF_Graph* g, TF_Function** funcs, int max_func, TF_Status* status) {
  return WithGraph(g, status, [&](Graph& graph) {
    const std::span<TF_Function*> room = ArrayOf(funcs, max_func);
    std::vector<FunctionDef> functions;
    for (const SerializedFunction& function : graph.library().ToLibraryDef().functions) {
      if (functions.size() < room.size()) functions.push_back(ParseFunctionDef(function.bytes));
    }
    for (size_t i = 0; i < functions.size(); ++i) room[i] = new TF_Function{std::move(functions[i])};
    return static_cast<int>(functions.size());
  });
}
