#include "graph/import.h"

#include <set>
#include <unordered_set>

#include "graph/node_order.h"
#include "proto/versions.h"

namespace millrace {
namespace {

// Up to this version, a Placeholder's empty shape meant an unknown one.
constexpr int kLastVersionWithoutScalarPlaceholders = 21;

// A graph is as old as its oldest part.
VersionDef MergeVersions(VersionDef versions, const VersionDef& imported) {
  versions.producer = std::min(versions.producer, imported.producer);
  versions.min_consumer = std::max(versions.min_consumer, imported.min_consumer);
  std::set<int> bad(versions.bad_consumers.begin(), versions.bad_consumers.end());
  bad.insert(imported.bad_consumers.begin(), imported.bad_consumers.end());
  versions.bad_consumers.assign(bad.begin(), bad.end());
  return versions;
}

void Modernize(NodeSpec& node, int producer) {
  const OpDef* op = FindOpDef(node.op);
  if (op != nullptr && op->deprecated_since != 0 && producer >= op->deprecated_since) {
    Fail(Code::kUnimplemented, "Op {} is not available in GraphDef version {}: it was removed in version {}",
         node.op, producer, op->deprecated_since);
  }
  if (producer <= kLastVersionWithoutScalarPlaceholders && node.op == "Placeholder") {
    const AttrValue* shape = node.attrs.Find("shape");
    if (shape != nullptr && *shape == AttrValue(PartialShape(Dims())))
      node.attrs.Set("shape", PartialShape());
  }
  // Graphs that were optimised before this attr existed give all the extra arguments the type T.
  if (node.op == "_FusedConv2D" && node.attrs.Find("TArgs") == nullptr) {
    const int count = ArgLength({.name = "args", .number_attr = "num_args"}, node.attrs);
    node.attrs.Set("TArgs", std::vector<DType>(count, node.attrs.Get("T").Type()));
  }
}

// A name is taken too if existing nodes lie in a scope of that name.
std::unordered_set<std::string_view> NamesAndScopes(const Graph& graph) {
  std::unordered_set<std::string_view> taken;
  for (const Node* node : graph.nodes()) {
    std::string_view name = node->name();
    while (taken.insert(name).second) name = name.substr(0, name.rfind('/'));
  }
  return taken;
}

class Importer {
 public:
  Importer(GraphDef& definition, Graph& graph, const ImportOptions& options)
      : nodes_(definition.nodes),
        producer_(definition.versions.producer),
        graph_(graph),
        options_(options),
        index_(IndexByName(nodes_)),
        made_(nodes_.size()),
        follows_dependencies_(nodes_.size()) {}

  ImportResults Run() {
    CheckInputMap();
    ChooseNames();
    const auto source_of = [&](std::string_view input) {
      const TensorName name = ParseTensorName(input);
      return FindMapped(name) != nullptr ? -1 : PositionOf(name.node);
    };
    for (const int position : DependencyOrder(nodes_, source_of)) AddNode(position);
    for (const BackEdge& edge : back_edges_) {
      graph_.SetInput(*made_[edge.target], edge.index, OutputOf(edge.source));
    }
    return Results();
  }

 private:
  struct BackEdge {
    TensorName source;
    int target;
    int index;
  };

  int PositionOf(std::string_view name) const {
    const auto found = index_.find(name);
    return found != index_.end() ? found->second : -1;
  }

  const Output* FindMapped(const TensorName& name) const {
    if (options_.input_map.empty()) return nullptr;
    const auto found = options_.input_map.find({std::string(name.node), name.index});
    return found != options_.input_map.end() ? &found->second : nullptr;
  }

  Output OutputOf(const TensorName& name) const {
    Node* node = made_[PositionOf(name.node)];
    Require(name.index < node->num_outputs(), "'{}' names an output of a node that has {}", ToString(name),
            node->num_outputs());
    return {node, name.index};
  }

  void CheckInputMap() const {
    for (const auto& [name, output] : options_.input_map) {
      Require(output.node != nullptr && &output.node->graph() == &graph_,
              "the input map replaces '{}' by a node that is not in the graph", name.first);
      Require((name.second == TensorName::kControl) == (output.index == TensorName::kControl),
              "the input map pairs a control edge with a data edge, for '{}'", name.first);
    }
  }

  void ChooseNames() {
    std::unordered_set<std::string_view> scopes;
    if (options_.uniquify_names || options_.uniquify_prefix) scopes = NamesAndScopes(graph_);
    StringMap<bool> chosen;
    const auto free_name = [&](const std::string& stem) {
      for (int suffix = 1;; ++suffix) {
        std::string name = fmt::format("{}_{}", stem, suffix);
        if (!scopes.contains(name) && !index_.contains(name) && chosen.emplace(name, true).second)
          return name;
      }
    };
    prefix_ = options_.prefix;
    if (prefix_.ends_with('/')) prefix_.pop_back();
    if (options_.uniquify_prefix && !prefix_.empty() && scopes.contains(prefix_))
      prefix_ = free_name(prefix_);
    if (!prefix_.empty()) prefix_ += '/';
    for (const NodeDef& node : nodes_) {
      std::string name = prefix_ + node.name;
      names_.push_back(options_.uniquify_names && scopes.contains(name) ? free_name(name) : std::move(name));
    }
  }

  void RenameColocations(NodeSpec& spec) const {
    const AttrValue* attr = spec.attrs.Find(kColocationAttr);
    if (attr == nullptr || attr->kind() != AttrValue::Kind::kStrings) return;
    std::vector<std::string> groups = attr->Strings();
    for (std::string& group : groups) {
      if (!group.starts_with(kColocationPrefix)) continue;
      const int position = PositionOf(std::string_view(group).substr(kColocationPrefix.size()));
      Require(position >= 0 || !options_.validate_colocation,
              "Node '{}' expects to be colocated with unknown node '{}'", spec.name, group);
      if (position >= 0) group = std::string(kColocationPrefix) + names_[position];
    }
    spec.attrs.Set(kColocationAttr, std::move(groups));
  }

  // Two copies of a loop must not share a frame.
  void RenameFrame(NodeSpec& spec, const std::string& old_name) {
    if (spec.op != "Enter" && spec.op != "RefEnter") return;
    const std::string& frame = spec.attrs.Get("frame_name").String();
    const bool was_uniquified = spec.name != prefix_ + old_name;
    spec.attrs.Set("frame_name",
                   frames_.try_emplace(frame, was_uniquified ? spec.name : prefix_ + frame).first->second);
  }

  void AddInput(int position, const std::string& input, NodeSpec& spec) {
    const TensorName name = ParseTensorName(input);
    const bool is_control = name.index == TensorName::kControl;
    Require(is_control || spec.control_inputs.empty(),
            "Node '{}': Control dependencies must come after regular dependencies", spec.name);
    Output source;
    if (const Output* mapped = FindMapped(name)) {
      source = *mapped;
      used_mappings_.insert(mapped);
    } else {
      const int from = PositionOf(name.node);
      Require(from >= 0, "Node '{}': Unknown input node '{}'", spec.name, input);
      if (made_[from] == nullptr) {
        back_edges_.push_back({name, position, static_cast<int>(spec.inputs.size())});
      } else {
        source = OutputOf(name);
        if (follows_dependencies_[from]) follows_dependencies_[position] = true;
      }
    }
    if (is_control) {
      spec.control_inputs.push_back(source.node);
    } else {
      spec.inputs.push_back(source);
    }
  }

  void AddNode(int position) {
    NodeDef& node = nodes_[position];
    NodeSpec spec{.name = names_[position],
                  .op = node.op,
                  .attrs = std::move(node.attrs),
                  .device = node.device.empty() ? options_.default_device : node.device,
                  .other_fields = std::move(node.other_fields)};
    Require(IsValidNodeName(spec.name), "Node '{}': Node name contains invalid characters", spec.name);
    Modernize(spec, producer_);
    RenameColocations(spec);
    RenameFrame(spec, node.name);
    for (const std::string& input : node.inputs) AddInput(position, input, spec);
    if (!follows_dependencies_[position]) {
      const std::vector<Node*>& dependencies = options_.control_dependencies;
      spec.control_inputs.insert(spec.control_inputs.end(), dependencies.begin(), dependencies.end());
      follows_dependencies_[position] = true;
    }
    made_[position] = graph_.AddNode(std::move(spec));
  }

  ImportResults Results() const {
    ImportResults results;
    for (const auto& [node, index] : options_.return_outputs) {
      const Output* mapped = FindMapped({node, index});
      Require(mapped != nullptr || (PositionOf(node) >= 0 && index >= TensorName::kControl),
              "Requested return tensor '{}:{}' not found in graph def", node, index);
      results.outputs.push_back(mapped != nullptr ? *mapped : OutputOf({node, index}));
    }
    for (const std::string& name : options_.return_nodes) {
      Require(PositionOf(name) >= 0, "Requested return node '{}' not found in graph def", name);
      results.nodes.push_back(made_[PositionOf(name)]);
    }
    for (const auto& [name, output] : options_.input_map) {
      const int position = PositionOf(name.first);
      const bool exists = position >= 0 && name.second < made_[position]->num_outputs();
      if (!exists && !used_mappings_.contains(&output)) results.missing_unused_inputs.push_back(name);
    }
    return results;
  }

  std::vector<NodeDef>& nodes_;
  const int producer_;
  Graph& graph_;
  const ImportOptions& options_;
  const NodeIndex index_;
  std::string prefix_;
  std::vector<std::string> names_;
  StringMap<std::string> frames_;
  std::vector<Node*> made_;
  // Whether a node already runs after the options' control dependencies.
  std::vector<bool> follows_dependencies_;
  std::vector<BackEdge> back_edges_;
  std::unordered_set<const Output*> used_mappings_;
};

}  // namespace

bool IsValidNodeName(std::string_view name) {
  const auto may_start = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' || c == '_';
  };
  const auto may_follow = [&](char c) { return may_start(c) || c == '/' || c == '-' || c == '>'; };
  return !name.empty() && may_start(name[0]) && std::all_of(name.begin(), name.end(), may_follow);
}

ImportResults ImportGraphDef(GraphDef definition, Graph& graph, const ImportOptions& options) {
  RequireReadable(definition.versions, kGraphDefVersion, "the GraphDef");
  graph.library().Add(definition.library);
  const int nodes_before = graph.num_nodes();
  try {
    ImportResults results = Importer(definition, graph, options).Run();
    graph.set_versions(MergeVersions(graph.versions(), definition.versions));
    return results;
  } catch (...) {
    graph.Truncate(nodes_before);
    throw;
  }
}

}  // namespace millrace
