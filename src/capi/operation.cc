// Reading a node's edges.

#include "capi/graph.h"
#include "capi/tensor.h"
#include "graph/export.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

// 0, which is no dtype, for an index out of range.
TF_DataType TypeAt(const ArgTypes& types, int index) {
  return ToDataType(index >= 0 && index < std::ssize(types) ? EncodeRefType(types[index]) : DType::kInvalid);
}

// Visits the first `most` edges that leave one output, and counts them all.
int VisitConsumers(const Node& node, int output_index, int most,
                   FunctionRef<void(int, const Consumer&)> visit) {
  return Guard(nullptr, [&] {
    const std::lock_guard lock(node.graph().mutex());
    int count = 0;
    for (const Consumer& edge : node.graph().Consumers(node)) {
      if (edge.output_index == output_index && count++ < most) visit(count - 1, edge);
    }
    return count;
  });
}

}  // namespace

const char* TF_OperationName(TF_Operation* oper) { return ToNode(oper)->name().c_str(); }
const char* TF_OperationOpType(TF_Operation* oper) { return ToNode(oper)->op().c_str(); }
const char* TF_OperationDevice(TF_Operation* oper) { return ToNode(oper)->device().c_str(); }

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* output_node_def, TF_Status* status) {
  Guard(status, [&] { FillBuffer(output_node_def, Serialize(ToNodeDef(NodeOf(oper)))); });
}

int TF_OperationNumInputs(TF_Operation* oper) { return ToNode(oper)->num_inputs(); }
int TF_OperationNumOutputs(TF_Operation* oper) { return ToNode(oper)->num_outputs(); }
TF_DataType TF_OperationInputType(TF_Input oper_in) {
  return TypeAt(ToNode(oper_in.oper)->input_types(), oper_in.index);
}
TF_DataType TF_OperationOutputType(TF_Output oper_out) {
  return TypeAt(ToNode(oper_out.oper)->output_types(), oper_out.index);
}

int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  return Guard(
      status,
      [&] { return InputRange(NodeOf(oper).op_def(), NodeOf(oper).attrs(), TextOf(arg_name)).size(); }, -1);
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  return Guard(
      status,
      [&] { return OutputRange(NodeOf(oper).op_def(), NodeOf(oper).attrs(), TextOf(arg_name)).size(); }, -1);
}

TF_Output TF_OperationInput(TF_Input oper_in) {
  const Node& node = *ToNode(oper_in.oper);
  if (oper_in.index < 0 || oper_in.index >= node.num_inputs()) return {nullptr, -1};
  return ToTfOutput(node.input(oper_in.index));
}

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs) {
  for (int i = 0; i < std::min(max_inputs, TF_OperationNumInputs(oper)); ++i)
    inputs[i] = TF_OperationInput({oper, i});
}

int TF_OperationOutputNumConsumers(TF_Output oper_out) {
  return TF_OperationOutputConsumers(oper_out, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input* consumers, int max_consumers) {
  return VisitConsumers(*ToNode(oper_out.oper), oper_out.index, max_consumers,
                        [&](int i, const Consumer& edge) {
                          consumers[i] = {ToOperation(edge.node), edge.input_index};
                        });
}

int TF_OperationNumControlInputs(TF_Operation* oper) {
  return TF_OperationGetControlInputs(oper, nullptr, 0);
}

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** control_inputs, int max_control_inputs) {
  const std::vector<Node*>& sources = ToNode(oper)->control_inputs();
  const int count = static_cast<int>(sources.size());
  for (int i = 0; i < std::min(count, max_control_inputs); ++i) control_inputs[i] = ToOperation(sources[i]);
  return count;
}

int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** control_outputs,
                                  int max_control_outputs) {
  return VisitConsumers(*ToNode(oper), Consumer::kControl, max_control_outputs,
                        [&](int i, const Consumer& edge) { control_outputs[i] = ToOperation(edge.node); });
}
