// TF_NewWhile and its companions.

#include "graph/while_loop.h"

#include "capi/graph.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

// One placeholder for each loop variable.
std::unique_ptr<TF_Output[]> AddLoopInputs(Graph& part, std::string_view stem,
                                           std::span<const Output> initial) {
  auto inputs = std::make_unique<TF_Output[]>(initial.size());
  for (size_t i = 0; i < initial.size(); ++i) {
    NodeSpec spec{fmt::format("{}{}", stem, i), "Placeholder", {}, {{"dtype", initial[i].dtype()}}};
    inputs[i] = ToTfOutput(part.AddNode(std::move(spec))->output(0));
  }
  return inputs;
}

}  // namespace

TF_WhileParams TF_NewWhile(TF_Graph* g, TF_Output* inputs, int ninputs, TF_Status* status) {
  return WithGraph(g, status, [&](Graph& graph) {
    const std::span<const Output> initial = OutputsOf(inputs, ninputs);
    Require(!initial.empty(), "TF_NewWhile() must be passed at least one input");
    for (const Output value : initial) graph.CheckOutput(value);
    auto condition = std::make_unique<TF_Graph>();
    auto body = std::make_unique<TF_Graph>();
    condition->parent = g;
    condition->parent_inputs.assign(initial.begin(), initial.end());
    for (const TF_Graph* part : {condition.get(), body.get()})
      part->graph->library().Add(graph.library().ToLibraryDef());
    auto condition_inputs = AddLoopInputs(*condition->graph, "cond_input", initial);
    auto body_inputs = AddLoopInputs(*body->graph, "body_input", initial);
    auto body_outputs = std::make_unique<TF_Output[]>(ninputs);
    std::fill_n(body_outputs.get(), ninputs, TF_Output{nullptr, -1});
    return TF_WhileParams{ninputs,        condition.release(),   condition_inputs.release(), {nullptr, -1},
                          body.release(), body_inputs.release(), body_outputs.release(),     nullptr};
  });
}

void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs) {
  const TF_Graph* parent =
      params != nullptr && params->cond_graph != nullptr ? params->cond_graph->parent : nullptr;
  WithGraph(parent, status, [&](Graph& graph) {
    const int count = params->ninputs;
    Require(params->cond_output.oper != nullptr, "TF_WhileParams `cond_output` field isn't set");
    for (int i = 0; i < count; ++i) {
      Require(params->body_outputs[i].oper != nullptr, "TF_WhileParams `body_outputs[{}]` field isn't set",
              i);
    }
    Require(params->name != nullptr, "TF_WhileParams `name` field is null");
    const std::span<TF_Output> room = ArrayOf(outputs, count);
    const std::vector<Output> last =
        AddWhileLoop(graph, params->name, params->cond_graph->parent_inputs,
                     {*params->cond_graph->graph, OutputsOf(params->cond_inputs, count),
                      OutputsOf(&params->cond_output, 1)},
                     {*params->body_graph->graph, OutputsOf(params->body_inputs, count),
                      OutputsOf(params->body_outputs, count)});
    std::transform(last.begin(), last.end(), room.begin(), ToTfOutput);
  });
  TF_AbortWhile(params);
}

void TF_AbortWhile(const TF_WhileParams* params) {
  if (params == nullptr) return;
  delete params->cond_graph;
  delete params->body_graph;
  delete[] params->cond_inputs;
  delete[] params->body_inputs;
  delete[] params->body_outputs;
}
