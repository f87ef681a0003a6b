#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "proto/merged_field.h"
#include "proto/wire.h"

namespace millrace {

// One input or output of a signature.
struct TensorInfo {
  // The signature's name for it. The parts of a sparse tensor are KEY.indices, KEY.values and
  // KEY.dense_shape, and those of any other composite KEY.0, KEY.1 and so on.
  std::string key;
  // The graph's name for it, such as "serving_default_x:0".
  std::string tensor;
  DType dtype = DType::kInvalid;
  PartialShape shape;
  // What an input is when the caller leaves it out; no tensor where it must be given.
  Tensor default_value;
};

// Inputs and outputs are in the order of their keys.
struct SignatureDef {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

struct SaverDef {
  std::string filename_tensor;
  std::string restore_op;
};

struct AssetFile {
  std::string tensor;
  std::string filename;
};

// What a load needs of a MetaGraphDef. The object graph and most collections are never parsed.
struct MetaGraphDef {
  // May point into the message's bytes.
  MergedField graph_def;
  std::map<std::string, SignatureDef> signatures;
  std::optional<SaverDef> saver;
  std::vector<AssetFile> assets;
  // What runs after the variables are restored, by whichever of its three conventions the model uses.
  std::vector<std::string> init_ops;
};

MetaGraphDef ParseMetaGraphDef(WireReader reader);

// One MetaGraphDef of a SavedModel, of which only the tags have been read.
struct TaggedMetaGraph {
  std::vector<std::string> tags;
  std::string_view bytes;
};

// Throws OUT_OF_RANGE where the last field runs past the end of the bytes.
std::vector<TaggedMetaGraph> ParseSavedModel(std::string_view file);

}  // namespace millrace
