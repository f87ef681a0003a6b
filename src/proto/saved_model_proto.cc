#include "proto/saved_model_proto.h"

#include <algorithm>
#include <utility>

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

// A repeated field's values, or the pieces of a singular message, which protobuf merges.
using Occurrences = std::vector<std::string_view>;

Occurrences AllOf(const Occurrences& message, uint32_t field) {
  Occurrences values;
  for (const std::string_view piece : message) {
    for (WireReader reader(piece); reader.Next();) {
      if (reader.field() == field) values.push_back(reader.Bytes());
    }
  }
  return values;
}

// A singular string, which is empty where it is absent.
std::string TextOf(const Occurrences& message, uint32_t field) {
  const Occurrences values = AllOf(message, field);
  return values.empty() ? "" : std::string(values.back());
}

bool IsCutShort(std::string_view message) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) reader.skip();
    return false;
  } catch (const protozero::exception& error) {
    return dynamic_cast<const protozero::end_of_buffer_exception*>(&error) != nullptr;
  }
}

void AppendSparseParts(const TensorInfo& whole, const Occurrences& sparse, std::vector<TensorInfo>& infos) {
  const int64_t rank = whole.shape ? std::ssize(*whole.shape) : kUnknownDim;
  const auto append = [&](const char* part, uint32_t field, DType dtype, const Dims& dims) {
    infos.push_back({whole.key + part, TextOf(sparse, field), dtype, dims});
  };
  append(".indices", sparse_field::kIndices, DType::kI64, {kUnknownDim, rank});
  append(".values", sparse_field::kValues, whole.dtype, {kUnknownDim});
  append(".dense_shape", sparse_field::kDenseShape, DType::kI64, {rank});
}

void AppendTensorInfo(std::string_view key, WireReader reader, std::vector<TensorInfo>& infos) {
  TensorInfo info{.key = std::string(key)};
  std::optional<MergedField> shape;
  // A name, a sparse tensor or a composite one: whichever comes last.
  uint32_t kind = info_field::kName;
  std::vector<WireReader> pieces;
  while (reader.Next()) {
    const uint32_t field = reader.field();
    if (field == info_field::kDType) info.dtype = static_cast<DType>(reader.Int32());
    if (field == info_field::kShape) (shape ? *shape : shape.emplace()).Add(reader.Bytes());
    if (field != info_field::kName && field != info_field::kSparse && field != info_field::kComposite)
      continue;
    if (std::exchange(kind, field) != field) pieces.clear();
    pieces.push_back(reader.Message());
  }
  if (shape) info.shape = ParseShape(shape->bytes());
  if (kind == info_field::kSparse) {
    Occurrences sparse;
    for (const WireReader& piece : pieces) sparse.push_back(piece.rest());
    return AppendSparseParts(info, sparse, infos);
  }
  int parts = 0;
  for (WireReader& piece : pieces) {
    if (kind == info_field::kName) info.tensor = piece.rest();
    while (kind == info_field::kComposite && piece.Next()) {
      if (piece.field() == info_field::kCompositeParts)
        AppendTensorInfo(fmt::format("{}.{}", key, parts++), piece.Message(), infos);
    }
  }
  if (parts == 0) infos.push_back(std::move(info));
}

// A map's serialized values. Of two entries with one key, the later counts.
using Map = std::map<std::string_view, std::string_view>;

Map MapOf(WireReader reader, uint32_t field) {
  Map map;
  while (reader.Next()) {
    if (reader.field() != field) continue;
    const WireReader::Entry entry = reader.MapEntry();
    map[entry.key] = entry.value.rest();
  }
  return map;
}

SignatureDef ParseSignature(std::string_view bytes) {
  SignatureDef signature;
  for (const auto& [key, info] : MapOf(bytes, signature_field::kInputs))
    AppendTensorInfo(key, info, signature.inputs);
  for (const auto& [key, info] : MapOf(bytes, signature_field::kOutputs))
    AppendTensorInfo(key, info, signature.outputs);
  Map defaults = MapOf(bytes, signature_field::kDefaults);
  for (TensorInfo& input : signature.inputs) {
    if (defaults.contains(input.key)) input.default_value = ParseTensor(defaults[input.key]);
  }
  for (std::vector<TensorInfo>* infos : {&signature.inputs, &signature.outputs}) {
    std::sort(infos->begin(), infos->end(),
              [](const TensorInfo& a, const TensorInfo& b) { return a.key < b.key; });
  }
  return signature;
}

std::optional<SaverDef> ParseSaver(const Occurrences& message) {
  SaverDef saver = {TextOf(message, saver_field::kFilenameTensor), TextOf(message, saver_field::kRestoreOp)};
  return saver.restore_op.empty() ? std::nullopt : std::optional(std::move(saver));
}

AssetFile ParseAsset(std::string_view bytes) {
  return {TextOf(AllOf({bytes}, asset_field::kTensorInfo), info_field::kName),
          TextOf({bytes}, asset_field::kFilename)};
}

Occurrences Collected(Map& collections, std::string_view name, uint32_t kind) {
  return AllOf(AllOf({collections[name]}, kind), collection_field::kListValue);
}

std::vector<std::string> InitOps(const MetaGraphDef& meta_graph, Map& collections) {
  if (const auto found = meta_graph.signatures.find(kInitSignature); found != meta_graph.signatures.end()) {
    std::vector<std::string> ops;
    for (const TensorInfo& output : found->second.outputs) ops.push_back(output.tensor);
    return ops;
  }
  Occurrences ops = Collected(collections, "saved_model_main_op", collection_field::kNodes);
  if (ops.empty()) ops = Collected(collections, "legacy_init_op", collection_field::kNodes);
  return {ops.begin(), ops.end()};
}

}  // namespace

MetaGraphDef ParseMetaGraphDef(WireReader reader) {
  MetaGraphDef meta_graph;
  const Occurrences message = {reader.rest()};
  for (const std::string_view piece : AllOf(message, meta_graph_field::kGraph))
    meta_graph.graph_def.Add(piece);
  meta_graph.saver = ParseSaver(AllOf(message, meta_graph_field::kSaver));
  for (const auto& [name, signature] : MapOf(reader, meta_graph_field::kSignatures))
    meta_graph.signatures[std::string(name)] = ParseSignature(signature);
  for (const std::string_view asset : AllOf(message, meta_graph_field::kAssets))
    meta_graph.assets.push_back(ParseAsset(asset));
  Map collections = MapOf(reader, meta_graph_field::kCollections);
  if (meta_graph.assets.empty()) {
    for (const std::string_view any : Collected(collections, "saved_model_assets", collection_field::kAnys)) {
      meta_graph.assets.push_back(ParseAsset(TextOf({any}, collection_field::kAnyValue)));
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
  for (const std::string_view bytes : AllOf({file}, saved_model_field::kMetaGraphs)) {
    const Occurrences tags = AllOf(AllOf({bytes}, meta_graph_field::kInfo), meta_graph_field::kInfoTags);
    meta_graphs.push_back({{tags.begin(), tags.end()}, bytes});
  }
  return meta_graphs;
}

}  // namespace millrace
