#include "proto/saved_model_proto.h"

#include <algorithm>

#include "proto/tensor_proto.h"

namespace millrace {
namespace {

namespace saved_model_field {
enum : uint32_t { kMetaGraphs = 2 };
}

namespace meta_graph_field {
enum : uint32_t {
  kInfo = 1,
  kGraph = 2,
  kSaver = 3,
  kCollections = 4,
  kSignatures = 5,
  kAssets = 6,
  kInfoTags = 4
};
}

namespace saver_field {
enum : uint32_t { kFilenameTensor = 1, kRestoreOp = 3 };
}

namespace collection_field {
enum : uint32_t { kNodes = 1, kAnys = 5, kListValue = 1, kAnyValue = 2 };
}

namespace signature_field {
enum : uint32_t { kInputs = 1, kOutputs = 2, kDefaults = 4 };
}

namespace info_field {
enum : uint32_t { kName = 1, kDType = 2, kShape = 3, kSparse = 4, kComposite = 5, kCompositeParts = 2 };
}

namespace sparse_field {
enum : uint32_t { kValues = 1, kIndices = 2, kDenseShape = 3 };
}

namespace asset_field {
enum : uint32_t { kTensorInfo = 1, kFilename = 2 };
}

constexpr const char* kInitSignature = "__saved_model_init_op";
constexpr const char* kTrainSignature = "__saved_model_train_op";

std::vector<std::string_view> AllOf(WireReader reader, uint32_t field) {
  std::vector<std::string_view> values;
  while (reader.Next()) {
    if (reader.field() == field) values.push_back(reader.Bytes());
  }
  return values;
}

// A singular string or message, which is empty where it is absent.
std::string_view OneOf(WireReader reader, uint32_t field) {
  const std::vector<std::string_view> values = AllOf(reader, field);
  return values.empty() ? std::string_view() : values.back();
}

bool IsCutShort(std::string_view message) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) reader.skip();
    return false;
  } catch (const protozero::exception& error) {
    return dynamic_cast<const protozero::end_of_buffer_exception*>(&error) != nullptr;
  }
}

void AppendSparseParts(const TensorInfo& whole, std::string_view sparse, std::vector<TensorInfo>& infos) {
  const int64_t rank = whole.shape ? std::ssize(*whole.shape) : kUnknownDim;
  const auto append = [&](const char* part, uint32_t field, DType dtype, const Dims& dims) {
    infos.push_back({whole.key + part, std::string(OneOf(sparse, field)), dtype, dims});
  };
  append(".indices", sparse_field::kIndices, DType::kI64, {kUnknownDim, rank});
  append(".values", sparse_field::kValues, whole.dtype, {kUnknownDim});
  append(".dense_shape", sparse_field::kDenseShape, DType::kI64, {rank});
}

void AppendTensorInfo(std::string_view key, WireReader reader, std::vector<TensorInfo>& infos) {
  TensorInfo info{.key = std::string(key)};
  std::string_view sparse;
  int parts = 0;
  while (reader.Next()) {
    switch (reader.field()) {
      case info_field::kName: info.tensor = reader.Bytes(); break;
      case info_field::kDType: info.dtype = static_cast<DType>(reader.Int32()); break;
      case info_field::kShape: info.shape = ParseShape(reader.Message()); break;
      case info_field::kSparse: sparse = reader.Bytes(); break;
      case info_field::kComposite:
        for (WireReader composite = reader.Message(); composite.Next();) {
          if (composite.field() != info_field::kCompositeParts) continue;
          AppendTensorInfo(fmt::format("{}.{}", key, parts++), composite.Message(), infos);
        }
        break;
      default: break;
    }
  }
  if (!sparse.empty()) return AppendSparseParts(info, sparse, infos);
  if (parts == 0) infos.push_back(std::move(info));
}

SignatureDef ParseSignature(WireReader reader) {
  SignatureDef signature;
  std::map<std::string_view, std::string_view> defaults;
  while (reader.Next()) {
    const uint32_t field = reader.field();
    if (field != signature_field::kInputs && field != signature_field::kOutputs &&
        field != signature_field::kDefaults) {
      continue;
    }
    const WireReader::Entry entry = reader.MapEntry();
    if (field == signature_field::kInputs) AppendTensorInfo(entry.key, entry.value, signature.inputs);
    if (field == signature_field::kOutputs) AppendTensorInfo(entry.key, entry.value, signature.outputs);
    if (field == signature_field::kDefaults) defaults[entry.key] = entry.value.rest();
  }
  for (TensorInfo& input : signature.inputs) {
    if (defaults.contains(input.key)) input.default_value = ParseTensor(defaults[input.key]);
  }
  for (std::vector<TensorInfo>* infos : {&signature.inputs, &signature.outputs}) {
    std::sort(infos->begin(), infos->end(),
              [](const TensorInfo& a, const TensorInfo& b) { return a.key < b.key; });
  }
  return signature;
}

SaverDef ParseSaver(std::string_view bytes) {
  return {std::string(OneOf(bytes, saver_field::kFilenameTensor)),
          std::string(OneOf(bytes, saver_field::kRestoreOp))};
}

AssetFile ParseAsset(std::string_view bytes) {
  return {std::string(OneOf(OneOf(bytes, asset_field::kTensorInfo), info_field::kName)),
          std::string(OneOf(bytes, asset_field::kFilename))};
}

using Collections = std::map<std::string_view, std::string_view>;

std::vector<std::string_view> Collected(Collections& collections, std::string_view name, uint32_t kind) {
  return AllOf(OneOf(collections[name], kind), collection_field::kListValue);
}

std::vector<std::string> InitOps(const MetaGraphDef& meta_graph, Collections& collections) {
  if (const auto found = meta_graph.signatures.find(kInitSignature); found != meta_graph.signatures.end()) {
    std::vector<std::string> ops;
    for (const TensorInfo& output : found->second.outputs) ops.push_back(output.tensor);
    return ops;
  }
  std::vector<std::string_view> ops = Collected(collections, "saved_model_main_op", collection_field::kNodes);
  if (ops.empty()) ops = Collected(collections, "legacy_init_op", collection_field::kNodes);
  return {ops.begin(), ops.end()};
}

}  // namespace

MetaGraphDef ParseMetaGraphDef(WireReader reader) {
  MetaGraphDef meta_graph;
  Collections collections;
  while (reader.Next()) {
    switch (reader.field()) {
      case meta_graph_field::kGraph: meta_graph.graph_def = reader.Bytes(); break;
      case meta_graph_field::kSaver: meta_graph.saver = ParseSaver(reader.Bytes()); break;
      case meta_graph_field::kAssets: meta_graph.assets.push_back(ParseAsset(reader.Bytes())); break;
      case meta_graph_field::kCollections: {
        const WireReader::Entry entry = reader.MapEntry();
        collections[entry.key] = entry.value.rest();
        break;
      }
      case meta_graph_field::kSignatures: {
        const WireReader::Entry entry = reader.MapEntry();
        meta_graph.signatures[std::string(entry.key)] = ParseSignature(entry.value);
        break;
      }
      default: break;
    }
  }
  if (meta_graph.saver && meta_graph.saver->restore_op.empty()) meta_graph.saver.reset();
  if (meta_graph.assets.empty()) {
    for (const std::string_view any : Collected(collections, "saved_model_assets", collection_field::kAnys)) {
      meta_graph.assets.push_back(ParseAsset(OneOf(any, collection_field::kAnyValue)));
    }
  }
  meta_graph.init_ops = InitOps(meta_graph, collections);
  // These two name ops; they are not ways to call the model.
  meta_graph.signatures.erase(kInitSignature);
  meta_graph.signatures.erase(kTrainSignature);
  return meta_graph;
}

std::vector<TaggedMetaGraph> ParseSavedModel(std::string_view file) {
  if (IsCutShort(file)) Fail(Code::kOutOfRange, "it ends in the middle of a field");
  std::vector<TaggedMetaGraph> meta_graphs;
  for (const std::string_view bytes : AllOf(file, saved_model_field::kMetaGraphs)) {
    const std::vector<std::string_view> tags =
        AllOf(OneOf(bytes, meta_graph_field::kInfo), meta_graph_field::kInfoTags);
    meta_graphs.push_back({{tags.begin(), tags.end()}, bytes});
  }
  return meta_graphs;
}

}  // namespace millrace
