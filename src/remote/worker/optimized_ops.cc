#include "remote/worker/optimized_ops.h"

#include <algorithm>

namespace millrace::remote {
namespace {

// oneDNN's ops are named after the plain ones, such as _MklMatMul, or the fused, such as
// _MklNativeFusedConv2D.
void RestoreName(NodeDef& node) {
  const OpDef* op = FindOpDef(node.op);
  if (op == nullptr || !node.op.starts_with("_Mkl")) return;
  const std::string name =
      node.op.substr(std::string_view(node.op.starts_with("_MklNative") ? "_MklNative" : "_Mkl").size());
  for (const OpDef* plain : {FindOpDef(name), FindOpDef("_" + name)}) {
    if (plain != nullptr && std::ranges::equal(op->inputs, plain->inputs, {}, &ArgDef::name, &ArgDef::name))
      node.op = plain->name;
  }
}

// The node itself becomes a Cast that changes nothing, since that names its output as the composition does.
void Decompose(NodeDef& node, std::vector<NodeDef>& added) {
  const AttrValue dtype = node.attrs.Get("T");
  for (const std::string& op : node.attrs.Get("op_names").Strings()) {
    const OpDef& unary = GetOpDef(op);
    Require(unary.outputs.size() == 1, "{} cannot be part of a composition of unary ops", op);
    const NodeDef& link = added.emplace_back(NodeDef{fmt::format("{}/{}_{}", node.name, op, added.size()),
                                                     op,
                                                     std::move(node.inputs),
                                                     node.device,
                                                     {{"T", dtype}}});
    node.inputs = {fmt::format("{}:{}:0", link.name, unary.outputs[0].name)};
  }
  node.op = "Cast";
  node.attrs = {{"SrcT", dtype}, {"DstT", dtype}};
}

}  // namespace

void RestorePlainOps(FunctionDef& function) {
  std::vector<NodeDef> added;
  for (NodeDef& node : function.nodes) {
    if (node.op == "_UnaryOpsComposition") Decompose(node, added);
    RestoreName(node);
  }
  function.nodes.insert(function.nodes.end(), added.begin(), added.end());
}

}  // namespace millrace::remote
