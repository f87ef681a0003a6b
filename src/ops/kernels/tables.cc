// Hash tables. The older spellings declare a handle as a reference to a string, but pass the same resource.

#include "base/files.h"
#include "base/text.h"
#include "ops/file_access.h"
#include "ops/host_context.h"
#include "ops/kernels/resource_name.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/state/lookup_table.h"
#include "ops/text/scanning.h"

namespace millrace::ops {
namespace {

LookupTable::Options OptionsOf(const HostContext& op) {
  const PartialShape value_shape = op.attr_or("value_shape", PartialShape(Dims())).Shape();
  Require(value_shape && value_shape->size() <= 1 && IsFullyKnown(*value_shape),
          "value_shape must be that of a scalar or a vector, got {}", value_shape);
  LookupTable::Options options{.key_dtype = op.attr("key_dtype").Type(),
                               .value_dtype = op.attr("value_dtype").Type(),
                               .value_dims = *value_shape,
                               .is_mutable = op.op_name().find("Mutable") != std::string::npos};
  if (op.has_input("empty_key")) {
    options.empty_key = op.Input("empty_key").Clone();
    if (op.has_input("deleted_key")) options.deleted_key = op.Input("deleted_key").Clone();
    options.least_buckets = op.attr("initial_num_buckets").Int();
    options.max_load = op.attr("max_load_factor").Float();
  }
  return options;
}

Tensor AnonymousTable(HostContext& op) {
  return Tensor::Holding(DType::kResource, std::make_shared<LookupTable>(OptionsOf(op)));
}

Tensor NamedTable(HostContext& op) {
  const std::string name = ResourceName(op);
  if (name.empty()) return AnonymousTable(op);
  const LookupTable::Options options = OptionsOf(op);
  const std::shared_ptr<LookupTable> table = op.run().resources.FindOrCreate<LookupTable>(
      op.attr("container").String(), name, [&] { return std::make_shared<LookupTable>(options); });
  Require(
      table->options().key_dtype == options.key_dtype && table->options().value_dtype == options.value_dtype,
      "the table '{}' maps {} to {}, not {} to {}", name, table->options().key_dtype,
      table->options().value_dtype, options.key_dtype, options.value_dtype);
  return Tensor::Holding(DType::kResource, table);
}

// An old handle is declared as two strings: a container and a name.
void HandleShape(ShapeContext& op) {
  op.Output(0).shape = op.Output(0).dtype == DType::kResource ? Dims() : Dims{2};
}

std::shared_ptr<LookupTable> TableOf(const HostContext& op) { return ObjectOf<LookupTable>(op.Input(0)); }

std::shared_ptr<LookupTable> StaticTableOf(const HostContext& op) {
  std::shared_ptr<LookupTable> table = TableOf(op);
  Require(!table->options().is_mutable, "a mutable table has no initialiser; insert or import into it");
  return table;
}

// A table copies its values, but the copy of a variant shares the tensors within it.
Tensor ToStore(const HostContext& op, const Tensor& values) {
  return values.dtype() == DType::kVariant ? op.run().Keep(values) : values;
}

Tensor Find(HostContext& op) { return TableOf(op)->Find(op.Input(1), op.Input(2)); }
Tensor Size(HostContext& op) { return Tensor::Scalar(TableOf(op)->size()); }
void Insert(HostContext& op) { TableOf(op)->Insert(op.Input(1), ToStore(op, op.Input(2))); }
void Remove(HostContext& op) { TableOf(op)->Remove(op.Input(1)); }
void Import(HostContext& op) { TableOf(op)->Import(op.Input(1), ToStore(op, op.Input(2))); }
void Initialize(HostContext& op) { StaticTableOf(op)->Import(op.Input(1, 1), ToStore(op, op.Input(2, 1))); }

std::vector<Tensor> Export(HostContext& op) {
  std::vector<Tensor> contents = TableOf(op)->Export();
  Require(contents[0].dtype() == op.output_dtype(0) && contents[1].dtype() == op.output_dtype(1),
          "the table maps {} to {}, not {} to {}", contents[0].dtype(), contents[1].dtype(),
          op.output_dtype(0), op.output_dtype(1));
  return contents;
}

// The keys or the values of a table, as they are taken from the lines of a file.
class FileColumn {
 public:
  FileColumn(const HostContext& op, const char* index_attr, DType dtype, int64_t lines)
      : index_(op.attr(index_attr).Int()),
        offset_(op.attr("offset").Int()),
        delimiter_(op.attr("delimiter").String()),
        elements_(dtype, {lines}) {
    Require(delimiter_.size() == 1, "the delimiter must be one byte, got '{}'", delimiter_);
    Require(index_ != kLineNumber || dtype == DType::kI64, "line numbers are int64, but the table needs {}",
            dtype);
  }

  const Tensor& elements() const { return elements_; }

  void Read(std::string_view line, int64_t number) const {
    if (index_ == kLineNumber) {
      elements_.data<int64_t>()[number] = CheckedSum(number, offset_);
      return;
    }
    const std::string_view field = index_ == kWholeLine ? line : Field(line, number);
    Require(ParseElement(field, elements_, number), "'{}' in line {} is not a valid {}", field, number + 1,
            elements_.dtype());
  }

 private:
  static constexpr int64_t kLineNumber = -1;
  static constexpr int64_t kWholeLine = -2;

  std::string_view Field(std::string_view line, int64_t number) const {
    for (int64_t column = 0; column < index_; ++column) {
      const size_t end = line.find(delimiter_);
      Require(end != std::string_view::npos, "line {} has {} columns, but needs {}", number + 1, column + 1,
              index_ + 1);
      line.remove_prefix(end + 1);
    }
    return line.substr(0, line.find(delimiter_));
  }

  int64_t index_;
  int64_t offset_;
  std::string_view delimiter_;
  Tensor elements_;
};

// Lines may end in "\r\n", and the last in nothing. A byte order mark stays part of the first word, since a
// model that TensorFlow trained has seen it so.
void InitializeFromTextFile(HostContext& op) {
  const std::shared_ptr<LookupTable> table = StaticTableOf(op);
  const std::string path(op.Input("filename", 0).item<TString>().view());
  Require(!path.empty(), "the filename is empty");
  if (table->is_initialized()) return;
  std::string contents = ReadFile(AllowedPath(op, path));
  std::erase(contents, '\r');
  if (contents.empty()) Fail(Code::kOutOfRange, "the vocabulary {} is empty", path);
  const int64_t found = std::count(contents.begin(), contents.end() - 1, '\n') + 1;
  const int64_t lines = op.attr("vocab_size").Int() < 0 ? found : op.attr("vocab_size").Int();
  Require(lines <= found, "vocab_size is {}, but {} has only {} lines", lines, path, found);

  const FileColumn keys(op, "key_index", table->options().key_dtype, lines);
  const FileColumn values(op, "value_index", table->options().value_dtype, lines);
  std::string_view rest = contents;
  try {
    for (int64_t number = 0; number < lines; ++number) {
      const std::string_view line = TakeUntil(rest, '\n');
      Require(!line.empty(), "line {} is empty", number + 1);
      keys.Read(line, number);
      values.Read(line, number);
    }
    table->Import(keys.elements(), values.elements());
  } catch (const Error& error) {
    throw error.Within(path);
  }
}

void FindShape(ShapeContext& op) {
  const InferredValue& table = op.Input(0);
  const PartialShape& keys = op.Input(1).shape;
  if (table.handle_dtype != DType::kInvalid && table.handle_shape && keys) {
    op.Output(0).shape = *keys + *table.handle_shape;
  }
}

// Tells FindShape the shape of a value. Only for a table whose keys are scalars.
void ScalarKeyedHandleShape(ShapeContext& op) {
  HandleShape(op);
  op.Output(0).handle_dtype = op.attr("value_dtype").Type();
  op.Output(0).handle_shape = op.attr_or("value_shape", PartialShape(Dims())).Shape();
}

const Registration kOps([](Registry& r) {
  r.Host({"HashTable", "HashTableV2", "MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors",
          "MutableHashTableOfTensorsV2"},
         NamedTable)
      .Fixed(IsNamed)
      .Shape(ScalarKeyedHandleShape);
  r.Host({"MutableDenseHashTable", "MutableDenseHashTableV2"}, NamedTable).Shape(HandleShape);
  r.Host({"AnonymousHashTable", "AnonymousMutableHashTable", "AnonymousMutableHashTableOfTensors"},
         AnonymousTable)
      .Shape(ScalarKeyedHandleShape);
  r.Host("AnonymousMutableDenseHashTable", AnonymousTable).Shape(HandleShape);
  r.Host({"LookupTableFind", "LookupTableFindV2"}, Find).Shape(FindShape);
  r.Host({"LookupTableSize", "LookupTableSizeV2"}, Size).Shape(ScalarShape);
  r.Host({"LookupTableInsert", "LookupTableInsertV2"}, Insert);
  r.Host("LookupTableRemoveV2", Remove);
  r.Host({"LookupTableImport", "LookupTableImportV2"}, Import);
  r.Host({"LookupTableExport", "LookupTableExportV2"}, Export);
  r.Host({"InitializeTable", "InitializeTableV2"}, Initialize);
  r.Host({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"}, InitializeFromTextFile);
});

}  // namespace
}  // namespace millrace::ops
