#include "remote/client/function_facts.h"

#include <algorithm>
#include <set>

#include "remote/client/dataflow.h"
#include "remote/rpc/threads.h"

namespace millrace::remote {
namespace {

// Attrs nest no deeper than the message that they came in.
void AddFunctionsNamed(const AttrMap& attrs, std::vector<std::string>& names) {
  const auto add = [&](const FunctionAttr& function) {
    names.push_back(function.name);
    AddFunctionsNamed(function.attrs, names);
  };
  for (const AttrMap::Entry& attr : attrs) {
    if (attr.second.kind() == AttrValue::Kind::kFunc) add(attr.second.Func());
    if (attr.second.kind() == AttrValue::Kind::kFuncs) std::ranges::for_each(attr.second.Funcs(), add);
  }
}

// Such an op takes a path or a text to print. With a resource among its inputs it would go to that anyway.
bool TouchesHost(const OpDef& op) {
  const auto takes = [&](DType dtype) {
    return std::ranges::any_of(op.inputs, [&](const ArgDef& arg) { return arg.type == dtype; });
  };
  return (op.is_stateful || op.name == "ReadFile" || op.name == "MatchingFiles") && takes(DType::kString) &&
         !takes(DType::kResource);
}

}  // namespace

std::vector<std::shared_ptr<const FunctionFacts>> FunctionFactsCache::Of(const eager::Operation& operation) {
  std::vector<std::string> names;
  if (operation.is_function()) names.push_back(operation.op_def().name);
  AddFunctionsNamed(operation.attrs(), names);
  std::vector<std::shared_ptr<const FunctionFacts>> facts;
  facts.reserve(names.size());
  for (const std::string& name : names) facts.push_back(Of(name));
  return facts;
}

std::shared_ptr<const FunctionFacts> FunctionFactsCache::Of(const std::string& function) {
  MayBlock();
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(function); found != known_.end()) return found->second;

  auto facts = std::make_shared<FunctionFacts>();
  std::set<std::string> seen;
  std::set<std::string_view> devices;
  bool is_complete = true;
  for (std::vector<std::string> names = {function}; !names.empty();) {
    const std::string name = std::move(names.back());
    names.pop_back();
    if (name.empty() || !seen.insert(name).second) continue;
    const std::shared_ptr<const FunctionDef> definition = library_.Find(name);
    // It may be added later, or be an op that only a worker knows.
    is_complete &= definition != nullptr;
    if (!definition) continue;
    facts->definitions.push_back(definition);
    for (const NodeDef& node : definition->nodes) {
      const OpDef* op = FindOpDef(node.op);
      if (op == nullptr) names.push_back(node.op);
      AddFunctionsNamed(node.attrs, names);
      devices.insert(node.device);
      facts->touches_host |= op != nullptr && TouchesHost(*op);
      facts->needs_dataflow |= NeedsDataflow(node.op);
    }
  }
  for (const std::string_view device : devices) {
    const DeviceSpec spec = ParseDeviceName(device);
    if (!spec.job.empty() || spec.task >= 0) facts->tasks_named.push_back(spec);
  }
  if (is_complete) known_.emplace(function, facts);
  return facts;
}

void FunctionFactsCache::Clear() {
  const std::lock_guard lock(mutex_);
  known_.clear();
}

}  // namespace millrace::remote
