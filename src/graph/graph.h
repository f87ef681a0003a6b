#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "graph/function_library.h"
#include "proto/graph_def.h"

namespace millrace {

class Graph;
class GraphShapes;
class Node;

// One output of a node. It has the layout of TF_Output.
struct Output {
  Node* node = nullptr;
  int index = 0;

  DType dtype() const;
  bool is_ref() const;

  friend bool operator==(const Output& a, const Output& b) = default;
};

struct OutputHash {
  size_t operator()(const Output& output) const {
    return HashMix(reinterpret_cast<uintptr_t>(output.node), output.index);
  }
};

// "name:index".
std::string ToString(const Output& output);

// An edge, seen from its source. Both indices are kControl on a control edge.
struct Consumer {
  static constexpr int kControl = TensorName::kControl;

  Node* node;
  int input_index;
  int output_index;
};

// What Graph::AddNode needs. An input whose node is null is a back edge that SetInput closes later.
struct NodeSpec {
  std::string name;
  std::string op;
  std::vector<Output> inputs;
  AttrMap attrs;
  std::vector<Node*> control_inputs;
  std::string device;
  std::string other_fields;
};

// Nodes change only through their graph.
class Node {
 public:
  Graph& graph() const { return *graph_; }
  // Dense, in order of creation. Only back edges and mutations make an input's id exceed its consumer's.
  int id() const { return id_; }
  const std::string& name() const { return spec_.name; }
  const std::string& op() const { return spec_.op; }
  // The op's schema, or the signature of the function that the op names.
  const OpDef& op_def() const { return *op_def_; }
  bool op_is_function() const { return function_ != nullptr; }
  // With the defaults filled in.
  const AttrMap& attrs() const { return spec_.attrs; }
  const std::string& device() const { return spec_.device; }
  const NodeSpec& spec() const { return spec_; }

  const std::vector<Output>& inputs() const { return spec_.inputs; }
  const std::vector<Node*>& control_inputs() const { return spec_.control_inputs; }
  int num_inputs() const { return static_cast<int>(spec_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(output_types_.size()); }
  Output input(int index) const { return spec_.inputs[index]; }
  Output output(int index) const { return {const_cast<Node*>(this), index}; }
  const ArgTypes& input_types() const { return input_types_; }
  const ArgTypes& output_types() const { return output_types_; }

  // These include the Ref spellings.
  bool IsMerge() const { return op() == "Merge" || op() == "RefMerge"; }
  bool IsSwitch() const { return op() == "Switch" || op() == "RefSwitch"; }
  bool IsEnter() const { return op() == "Enter" || op() == "RefEnter"; }
  bool IsExit() const { return op() == "Exit" || op() == "RefExit"; }
  bool IsNextIteration() const { return op() == "NextIteration" || op() == "RefNextIteration"; }

 private:
  friend class Graph;

  Graph* graph_ = nullptr;
  int id_ = 0;
  const OpDef* op_def_ = nullptr;
  std::shared_ptr<const FunctionDef> function_;
  NodeSpec spec_;
  ArgTypes input_types_;
  ArgTypes output_types_;
};

inline DType Output::dtype() const { return node->output_types()[index].dtype; }
inline bool Output::is_ref() const { return node->output_types()[index].is_ref; }

// Nodes keep their addresses for as long as the graph lives. No method locks: whoever reads or changes a
// graph that another thread may change holds mutex(). A method that throws leaves the graph as it was.
class Graph {
 public:
  Graph();
  // Borrows a library that outlives the graph, as a function's body does.
  explicit Graph(FunctionLibrary& library);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  std::mutex& mutex() const { return mutex_; }
  // Changes when an existing node or edge does, but not when a node is added. Needs no lock.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }
  // Needs no lock.
  FunctionLibrary& library() const { return *library_; }
  // What is known of each output's shape and value; see graph/shapes.h.
  GraphShapes& shapes() const;

  const VersionDef& versions() const { return versions_; }
  void set_versions(VersionDef versions) { versions_ = std::move(versions); }

  // Records that the nodes from id `first` to the newest came from the SavedModel in `folder`.
  void Confine(int first, std::string folder) { models_.push_back({first, num_nodes(), std::move(folder)}); }
  // The folder that confines the node's file access. It is empty for a node that the client made or imported.
  std::string ModelFolderOf(const Node& node) const {
    for (const Model& model : models_) {
      if (node.id() >= model.first && node.id() < model.last) return model.folder;
    }
    return {};
  }

  int num_nodes() const { return static_cast<int>(nodes_.size()); }
  // By id.
  const std::vector<Node*>& nodes() const { return nodes_; }
  Node* node(int id) const { return nodes_[id]; }
  Node* FindNode(std::string_view name) const;
  // "name" or "name:index". Throws NOT_FOUND.
  Output GetOutput(std::string_view name) const;
  // These throw unless it is one of this graph's.
  void CheckNode(const Node* node) const;
  void CheckOutput(Output output) const;
  // `stem` if no node has that name, and otherwise a free one of "stem_1", "stem_2", ...
  std::string UniqueName(std::string_view stem);
  // The edges that leave `node`. The first call indexes the whole graph.
  const std::vector<Consumer>& Consumers(const Node& node) const;

  // Fills in default attrs, and checks the name, the attrs and the inputs against the op's schema.
  // An op that is neither TensorFlow's nor a function of the library is NOT_FOUND.
  Node* AddNode(NodeSpec spec);
  // Undoes the additions that followed the first `count` nodes. No older node may refer to them.
  void Truncate(int count);

  void SetInput(Node& node, int index, Output source);
  void AddControlInput(Node& node, Node& source);
  void ClearControlInputs(Node& node);
  // Appends `appended_inputs` too, for attrs that lengthen the last argument. Outputs may only be added.
  void SetAttrs(Node& node, AttrMap attrs, std::span<const Output> appended_inputs = {});
  void SetDevice(Node& node, std::string device);
  void SetOtherFields(Node& node, std::string fields);

 private:
  struct Model {
    int first;
    int last;
    std::string folder;
  };

  void CheckInput(const Node& node, int index, Output source) const;
  void Resolve(Node& node) const;
  void IndexEdges(Node& node) const;
  void UnindexEdges(const Node& node) const;
  void Mutate(Node& node, FunctionRef<void()> change);

  mutable std::mutex mutex_;
  std::atomic<uint64_t> version_ = 0;
  std::unique_ptr<FunctionLibrary> own_library_;
  FunctionLibrary* library_;
  VersionDef versions_ = {.producer = kGraphDefVersion};
  std::vector<std::unique_ptr<Node>> storage_;
  std::vector<Node*> nodes_;
  std::unordered_map<std::string_view, Node*> by_name_;
  StringMap<int> last_suffix_;
  std::vector<Model> models_;
  mutable bool edges_indexed_ = false;
  mutable std::vector<std::vector<Consumer>> consumers_;
  mutable std::unique_ptr<GraphShapes> shapes_;
};

}  // namespace millrace

template <>
struct fmt::formatter<millrace::Output> : millrace::ToStringFormatter {};
