// A graph as a whole, its shapes, and changes to its nodes.

#include "capi/graph.h"

#include "capi/attr_values.h"
#include "graph/export.h"
#include "graph/shapes.h"
#include "proto/handle_data.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

bool IsWhile(const Node& node) { return node.op() == "While" || node.op() == "StatelessWhile"; }

// Clients lengthen a While's T before they add the inputs, and TF_AddWhileInputHack does both at once.
bool AnnouncesLoopVariables(const Node& node, std::string_view attr, const AttrValue& value) {
  return IsWhile(node) && attr == "T" && value.list_size() > node.inputs().size();
}

// Whether `node` is computed from `source`, other than through a loop's back edge.
bool DependsOn(const Node& node, const Node& source) {
  std::vector<bool> seen(node.graph().num_nodes());
  for (std::vector<const Node*> pending = {&node}; !pending.empty();) {
    const Node* next = pending.back();
    pending.pop_back();
    if (next == &source) return true;
    if (seen[next->id()]) continue;
    seen[next->id()] = true;
    for (const Output input : next->inputs()) {
      if (!next->IsMerge() || !input.node->IsNextIteration()) pending.push_back(input.node);
    }
    pending.insert(pending.end(), next->control_inputs().begin(), next->control_inputs().end());
  }
  return false;
}

}  // namespace

TF_Graph* TF_NewGraph() {
  return Guard(nullptr, [] { return new TF_Graph; });
}

void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* oper_name) {
  return WithGraph(graph, nullptr, [&](Graph& g) { return ToOperation(g.FindNode(TextOf(oper_name))); });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* pos) {
  return WithGraph(graph, nullptr, [&](Graph& g) {
    return Deref(pos, "position") < g.nodes().size() ? ToOperation(g.nodes()[(*pos)++]) : nullptr;
  });
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output_graph_def, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) { FillBuffer(output_graph_def, Serialize(ToGraphDef(g))); });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* output_op_def, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    const auto function = g.library().Find(TextOf(op_name));
    FillBuffer(output_op_def, Serialize(function != nullptr ? function->signature : GetOpDef(op_name)));
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* output_version_def, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) { FillBuffer(output_version_def, Serialize(g.versions())); });
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  const auto rank = [&](Graph& g) {
    const PartialShape& shape = g.shapes().Of(ToOutput(output)).shape;
    return shape ? static_cast<int>(shape->size()) : -1;
  };
  return WithGraph(graph, status, rank, -1);
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    const PartialShape& shape = g.shapes().Of(ToOutput(output)).shape;
    const int rank = shape ? static_cast<int>(shape->size()) : -1;
    Require(num_dims == rank, "Expected rank is {} but actual rank is {}", num_dims, rank);
    if (shape) std::copy(shape->begin(), shape->end(), ArrayOf(dims, num_dims).begin());
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int num_dims,
                            TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) { g.shapes().Refine(ToOutput(output), ShapeOf(dims, num_dims)); });
}

TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output) {
  return WithGraph(graph, nullptr, [&](Graph& g) {
    const InferredValue& value = g.shapes().Of(ToOutput(output));
    if (value.handle_dtype == DType::kInvalid) return static_cast<TF_Buffer*>(nullptr);
    return NewBuffer(Serialize(HandleData{value.handle_dtype, value.handle_shape}));
  });
}

void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto, size_t proto_len,
                              TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    const HandleData handle = ParseHandleData(BytesOf(proto, proto_len));
    g.shapes().SetHandle(ToOutput(output), handle.dtype, handle.shape);
  });
}

void TF_SetRequireShapeInferenceFns(TF_Graph* /*graph*/, bool /*require*/) {}

void TF_UpdateEdge(TF_Graph* graph, TF_Output new_src, TF_Input dst, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    const Output source = ToOutput(new_src);
    Node& node = NodeOf(dst.oper);
    g.CheckNode(&node);
    const PartialShape shape = g.shapes().Of(source).shape;
    const bool closes_loop = node.IsMerge() && source.node->IsNextIteration();
    if (!closes_loop && dst.index >= 0 && dst.index < node.num_inputs()) {
      const PartialShape& before = g.shapes().Of(node.input(dst.index)).shape;
      Require(AreCompatible(shape, before), "Cannot update edge, incompatible shapes: {} and {}.", shape,
              before);
      Require(!DependsOn(*source.node, node), "'{}' cannot read '{}', which depends on it", node.name(),
              source);
    }
    g.SetInput(node, dst.index, source);
  });
}

void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* op, TF_Operation* input) {
  WithGraph(graph, nullptr, [&](Graph& g) { g.AddControlInput(NodeOf(op), NodeOf(input)); });
}

void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* op) {
  WithGraph(graph, nullptr, [&](Graph& g) { g.ClearControlInputs(NodeOf(op)); });
}

void TF_SetAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Buffer* attr_value_proto,
                TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    AttrValue value = ParseAttrValue(BytesOf(attr_value_proto));
    if (AnnouncesLoopVariables(NodeOf(op), TextOf(attr_name), value)) return;
    AttrMap attrs = NodeOf(op).attrs();
    attrs.Set(attr_name, std::move(value));
    g.SetAttrs(NodeOf(op), std::move(attrs));
  });
}

void TF_ClearAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    AttrMap attrs = NodeOf(op).attrs();
    attrs.Erase(TextOf(attr_name));
    g.SetAttrs(NodeOf(op), std::move(attrs));
  });
}

void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* op, const char* device) {
  WithGraph(graph, nullptr, [&](Graph& g) { g.SetDevice(NodeOf(op), std::string(TextOf(device))); });
}

void TF_SetFullType(TF_Graph* graph, TF_Operation* op, const TF_Buffer* full_type_proto) {
  WithGraph(graph, nullptr, [&](Graph& g) {
    g.SetOtherFields(NodeOf(op), WithFullType(NodeOf(op).spec().other_fields, BytesOf(full_type_proto)));
  });
}

void TF_AddWhileInputHack(TF_Graph* graph, TF_Output new_src, TF_Operation* dst, TF_Status* status) {
  WithGraph(graph, status, [&](Graph& g) {
    Node& loop = NodeOf(dst);
    const Output source = ToOutput(new_src);
    g.CheckOutput(source);
    Require(IsWhile(loop), "'{}' is a {}, not a While", loop.name(), loop.op());
    std::vector<DType> dtypes = loop.attrs().Get("T").Types();
    dtypes.push_back(source.dtype());
    AttrMap attrs = loop.attrs();
    attrs.Set("T", std::move(dtypes));
    g.SetAttrs(loop, std::move(attrs), {&source, 1});
  });
}
