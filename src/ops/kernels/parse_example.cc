// The ops that parse Example and SequenceExample. Their spellings differ in where the keys are given and in
// the prefix of their arguments' names.

#include "ops/kernels/elements.h"
#include "ops/kernels/feature_columns.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

using Names = std::vector<std::string_view>;

// The arguments that describe the features of an Example, a context, or the feature lists.
struct Section {
  const char* sparse_keys;
  const char* dense_keys;
  const char* ragged_keys;
  const char* sparse_types;
  const char* dense_types;
  const char* ragged_types;
  const char* split_types;
  const char* dense_shapes;
  const char* dense_defaults;
  const char* first_output;
};

constexpr Section kExample = {"sparse_keys",    "dense_keys",         "ragged_keys",        "sparse_types",
                              "Tdense",         "ragged_value_types", "ragged_split_types", "dense_shapes",
                              "dense_defaults", "sparse_indices"};
constexpr Section kContext = {
    "context_sparse_keys",        "context_dense_keys",   "context_ragged_keys",
    "context_sparse_types",       "Tcontext_dense",       "context_ragged_value_types",
    "context_ragged_split_types", "context_dense_shapes", "context_dense_defaults",
    "context_sparse_indices"};
constexpr Section kLists = {
    "feature_list_sparse_keys",        "feature_list_dense_keys",   "feature_list_ragged_keys",
    "feature_list_sparse_types",       "feature_list_dense_types",  "feature_list_ragged_value_types",
    "feature_list_ragged_split_types", "feature_list_dense_shapes", nullptr,
    "feature_list_sparse_indices"};

// Appends the strings of an attr, of an input, or of a list of inputs, whichever the op has by that name.
void AppendStrings(const HostContext& op, const char* name, Names& strings) {
  if (const AttrValue* attr = op.attrs().Find(name)) {
    strings.insert(strings.end(), attr->Strings().begin(), attr->Strings().end());
  } else if (op.has_input(name)) {
    const ArgRange range = op.InputIndices(name);
    for (int i = range.first; i < range.last; ++i) {
      Require(op.Input(i).rank() <= 1, "{} must be a vector, got shape {}", name, op.Input(i).dims());
      for (const TString& text : op.Input(i).values<TString>()) strings.push_back(text);
    }
  }
}

std::span<const DType> TypesOf(const NodeView& op, const char* name) {
  const AttrValue* attr = op.attrs().Find(name);
  return attr != nullptr ? attr->Types() : std::span<const DType>();
}

// A section's features are numbered sparse first, then dense, then ragged, and its outputs come in that
// order.
struct Layout {
  Layout(const NodeView& op, const Section& section)
      : sparse(TypesOf(op, section.sparse_types)),
        dense(TypesOf(op, section.dense_types)),
        ragged(TypesOf(op, section.ragged_types)),
        splits(TypesOf(op, section.split_types)),
        shapes(op.attr(section.dense_shapes).Shapes()),
        first_output(op.OutputIndices(section.first_output).first) {
    // The outputs are counted by attrs of their own.
    const int sparse_outputs = op.OutputIndices(section.first_output).last - first_output;
    Require(sparse_outputs == std::ssize(sparse), "{} sparse features need as many {}, got {}",
            sparse_outputs, section.sparse_types, sparse.size());
    if (const AttrValue* lists = op.attrs().Find("Nfeature_list_dense");
        lists != nullptr && &section == &kLists) {
      Require(lists->Int() == std::ssize(dense), "{} dense feature lists need as many {}, got {}",
              lists->Int(), section.dense_types, dense.size());
    }
    Require(shapes.size() == dense.size() && splits.size() == ragged.size(),
            "{} dense and {} ragged features need as many shapes and split types, got {} and {}",
            dense.size(), ragged.size(), shapes.size(), splits.size());
    for (const PartialShape& shape : shapes) {
      Require(shape && (shape->empty() || IsFullyKnown(shape->from(1))),
              "only the first size of a dense feature may be unknown, got {}", shape);
    }
  }

  int SparseOutput(int feature, int part) const {
    return first_output + part * static_cast<int>(sparse.size()) + feature;
  }
  int DenseOutput(int feature) const { return SparseOutput(feature, 3); }

  std::span<const DType> sparse, dense, ragged, splits;
  std::span<const PartialShape> shapes;
  int first_output;
};

class SectionParser {
 public:
  SectionParser(const HostContext& op, const Section& section)
      : op_(op),
        section_(section),
        layout_(op, section),
        serialized_(op.Input(0)),
        has_steps_(&section == &kLists),
        names_(Keys()),
        table_(serialized_, names_, has_steps_ ? ForEachFeatureList : ForEachFeature, op.run().workers) {}

  void SetOutputs() const {
    for (int i = 0; i < std::ssize(layout_.sparse); ++i) SetSparse(i);
    int next = layout_.DenseOutput(0);
    next = has_steps_ ? SetDenseLists(next) : SetDense(next);
    const int count = static_cast<int>(layout_.ragged.size());
    for (int i = 0; i < count; ++i) {
      const FeatureColumn column = Column(names_.size() - count + i, layout_.ragged[i]);
      const DType dtype = layout_.splits[i];
      op_.SetOutput(next + i, column.Values());
      op_.SetOutput(next + count + i,
                    OuterSplits(has_steps_ ? column.step_splits() : column.row_splits(), dtype));
      if (has_steps_) op_.SetOutput(next + 2 * count + i, IntVector(column.row_splits(), dtype));
    }
  }

 private:
  Names Keys() const {
    Names names;
    const auto append = [&](const char* keys, size_t count) {
      const size_t before = names.size();
      AppendStrings(op_, keys, names);
      Require(names.size() - before == count, "{} must name {} features, got {}", keys, count,
              names.size() - before);
    };
    append(section_.sparse_keys, layout_.sparse.size());
    append(section_.dense_keys, layout_.dense.size());
    append(section_.ragged_keys, layout_.ragged.size());
    return names;
  }

  FeatureColumn Column(size_t which, DType dtype) const {
    const auto make = has_steps_ ? FeatureColumn::OfFeatureLists : FeatureColumn::OfFeatures;
    return make(names_[which], dtype, table_.messages(which));
  }

  bool is_batch() const { return serialized_.rank() == 1; }
  Tensor Unbatched(const Tensor& batch) const { return is_batch() ? batch : batch.Row(0); }

  // One example has no batch to split. TensorFlow then gives no splits, or for a sequence only the length.
  Tensor OuterSplits(const Dims& splits, DType dtype) const {
    const Tensor all = IntVector(splits, dtype);
    return is_batch() ? all : &section_ == &kExample ? all.Rows(0, 0) : all.Row(1);
  }

  void SetSparse(int feature) const {
    const FeatureColumn column = Column(feature, layout_.sparse[feature]);
    const SparseTensor sparse = has_steps_ ? column.SparseSteps() : column.Sparse();
    Tensor indices = sparse.indices();
    if (!is_batch()) {
      indices = Tensor(DType::kI64, {sparse.size(), sparse.rank() - 1});
      int64_t* next = indices.data<int64_t>();
      for (int64_t i = 0; i < sparse.size(); ++i) {
        next = std::copy(sparse.index(i).begin() + 1, sparse.index(i).end(), next);
      }
    }
    op_.SetOutput(layout_.SparseOutput(feature, 0), indices);
    op_.SetOutput(layout_.SparseOutput(feature, 1), sparse.values());
    op_.SetOutput(layout_.SparseOutput(feature, 2), IntVector(sparse.dims().from(is_batch() ? 0 : 1)));
  }

  // These two return the index of the output after theirs.
  int SetDense(int next) const {
    const int defaults = op_.InputIndices(section_.dense_defaults).first;
    for (int i = 0; i < std::ssize(layout_.dense); ++i) {
      const FeatureColumn column = Column(layout_.sparse.size() + i, layout_.dense[i]);
      op_.SetOutput(next++, Unbatched(column.Dense(*layout_.shapes[i], op_.Input(defaults + i))));
    }
    return next;
  }

  int SetDenseLists(int next) const {
    const int count = static_cast<int>(layout_.dense.size());
    for (int i = 0; i < count; ++i) {
      const size_t which = layout_.sparse.size() + i;
      const FeatureColumn column = Column(which, layout_.dense[i]);
      const Tensor lengths(DType::kI64, serialized_.dims());
      for (int64_t example = 0; example < lengths.size(); ++example) {
        Require(table_.messages(which)[example].data() != nullptr || MayBeMissing(i, names_[which]),
                "the feature list '{}' is required but could not be found in example {}", names_[which],
                example);
        lengths.data<int64_t>()[example] = column.step_splits()[example + 1] - column.step_splits()[example];
      }
      op_.SetOutput(next + i, Unbatched(column.DenseSteps(*layout_.shapes[i])));
      if (next + count + i < op_.num_outputs()) op_.SetOutput(next + count + i, lengths);
    }
    return next + 2 * count;
  }

  bool MayBeMissing(int feature, std::string_view name) const {
    constexpr const char* kArgument = "feature_list_dense_missing_assumed_empty";
    if (op_.has_input(kArgument) && op_.Input(kArgument).dtype() == DType::kBool) {
      return op_.Input(kArgument).IntAt(feature) != 0;
    }
    Names optional;
    AppendStrings(op_, kArgument, optional);
    return std::find(optional.begin(), optional.end(), name) != optional.end();
  }

  const HostContext& op_;
  const Section& section_;
  Layout layout_;
  const Tensor& serialized_;
  bool has_steps_;
  Names names_;
  FeatureTable table_;
};

void RequireSerializedRank(const NodeView& op, const Dims& dims) {
  const bool takes_either = op.op_name().ends_with("V2");
  const bool takes_one = op.op_name().starts_with("ParseSingle");
  Require(takes_either ? dims.size() <= 1 : dims.size() == (takes_one ? 0 : 1),
          "serialized must be {}, got shape {}",
          takes_either ? "a scalar or a vector" : (takes_one ? "a scalar" : "a vector"), dims);
}

void ParseExample(HostContext& op) {
  RequireSerializedRank(op, op.Input(0).dims());
  SectionParser(op, kExample).SetOutputs();
}

void ParseSequenceExample(HostContext& op) {
  RequireSerializedRank(op, op.Input(0).dims());
  SectionParser(op, kContext).SetOutputs();
  SectionParser(op, kLists).SetOutputs();
}

void SetShapes(const ShapeContext& op, const Section& section) {
  if (!op.Input(0).shape) return;
  RequireSerializedRank(op, *op.Input(0).shape);
  const Layout layout(op, section);
  const Dims leading = *op.Input(0).shape + (&section == &kLists ? Dims{kUnknownDim} : Dims());
  for (int i = 0; i < std::ssize(layout.sparse); ++i) {
    SetSparseShapes(op, std::ssize(leading) + 1, layout.SparseOutput(i, 0), layout.SparseOutput(i, 1),
                    layout.SparseOutput(i, 2));
  }
  for (int i = 0; i < std::ssize(layout.dense); ++i) {
    op.Output(layout.DenseOutput(i)).shape = leading + *layout.shapes[i];
  }
}

void ExampleShapes(ShapeContext& op) { SetShapes(op, kExample); }

void SequenceExampleShapes(ShapeContext& op) {
  SetShapes(op, kContext);
  SetShapes(op, kLists);
}

const Registration kOps([](Registry& r) {
  r.Host({"ParseExample", "ParseExampleV2", "ParseSingleExample"}, ParseExample).Shape(ExampleShapes);
  r.Host({"ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample"},
         ParseSequenceExample)
      .Shape(SequenceExampleShapes);
});

}  // namespace
}  // namespace millrace::ops
