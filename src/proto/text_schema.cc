#include "proto/text_schema.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/ascii.h"
#include "proto/op_def.h"

namespace millrace {
namespace {

// Each message's name, then its fields as name=number:type. A map is a repeated message of a key and a value.
constexpr std::string_view kMessages = R"(
SavedModel saved_model_schema_version=1:int meta_graphs=2:MetaGraphDef
MetaGraphDef meta_info_def=1:MetaInfoDef graph_def=2:GraphDef saver_def=3:SaverDef
  collection_def=4:CollectionEntry signature_def=5:SignatureEntry asset_file_def=6:AssetFileDef
  object_graph_def=7:skip
MetaInfoDef meta_graph_version=1:bytes stripped_op_list=2:skip any_info=3:skip tags=4:bytes
  tensorflow_version=5:bytes tensorflow_git_version=6:bytes stripped_default_attrs=7:bool
  function_aliases=8:StringEntry
SaverDef filename_tensor_name=1:bytes save_tensor_name=2:bytes restore_op_name=3:bytes max_to_keep=4:int
  sharded=5:bool keep_checkpoint_every_n_hours=6:float version=7:enum
CollectionEntry key=1:bytes value=2:CollectionDef
CollectionDef node_list=1:BytesList bytes_list=2:BytesList int64_list=3:IntList float_list=4:FloatList
  any_list=5:AnyList
BytesList value=1:bytes
IntList value=1:int
FloatList value=1:float
AnyList value=1:Any
Any type_url=1:bytes value=2:bytes
SignatureEntry key=1:bytes value=2:SignatureDef
SignatureDef inputs=1:TensorInfoEntry outputs=2:TensorInfoEntry method_name=3:bytes defaults=4:TensorEntry
TensorInfoEntry key=1:bytes value=2:TensorInfo
TensorInfo name=1:bytes dtype=2:enum tensor_shape=3:Shape coo_sparse=4:CooSparse
  composite_tensor=5:Composite
CooSparse values_tensor_name=1:bytes indices_tensor_name=2:bytes dense_shape_tensor_name=3:bytes
Composite type_spec=1:skip components=2:TensorInfo
AssetFileDef tensor_info=1:TensorInfo filename=2:bytes
GraphDef node=1:NodeDef library=2:Library version=3:int versions=4:VersionDef debug_info=5:skip
VersionDef producer=1:int min_consumer=2:int bad_consumers=3:int
NodeDef name=1:bytes op=2:bytes input=3:bytes device=4:bytes attr=5:AttrEntry experimental_debug_info=6:skip
  experimental_type=7:skip
AttrEntry key=1:bytes value=2:AttrValue
AttrValue list=1:AttrList s=2:bytes i=3:int f=4:float b=5:bool type=6:enum shape=7:Shape tensor=8:Tensor
  placeholder=9:bytes func=10:NameAttrList
AttrList s=2:bytes i=3:int f=4:float b=5:bool type=6:enum shape=7:Shape tensor=8:Tensor func=9:NameAttrList
NameAttrList name=1:bytes attr=2:AttrEntry
Shape dim=2:Dim unknown_rank=3:bool
Dim size=1:int name=2:bytes
TensorEntry key=1:bytes value=2:Tensor
Tensor dtype=1:enum tensor_shape=2:Shape version_number=3:int tensor_content=4:bytes float_val=5:float
  double_val=6:double int_val=7:int string_val=8:bytes scomplex_val=9:float int64_val=10:int
  bool_val=11:bool dcomplex_val=12:double half_val=13:int resource_handle_val=14:Resource
  variant_val=15:Variant uint32_val=16:int uint64_val=17:int float8_val=18:bytes
Resource device=1:bytes container=2:bytes name=3:bytes hash_code=4:int maybe_type_name=5:bytes
  dtypes_and_shapes=6:DTypeAndShape
DTypeAndShape dtype=1:enum shape=2:Shape
Variant type_name=1:bytes metadata=2:bytes tensors=3:Tensor
Library function=1:FunctionDef gradient=2:GradientDef registered_gradients=3:skip
GradientDef function_name=1:bytes gradient_func=2:bytes
FunctionDef signature=1:OpDef node_def=3:NodeDef ret=4:StringEntry attr=5:AttrEntry
  control_ret=6:StringEntry arg_attr=7:ArgAttrsEntry resource_arg_unique_id=8:skip
StringEntry key=1:bytes value=2:bytes
ArgAttrsEntry key=1:int value=2:ArgAttrs
ArgAttrs attr=1:AttrEntry
OpDef name=1:bytes input_arg=2:ArgDef output_arg=3:ArgDef attr=4:AttrDef summary=5:bytes description=6:bytes
  deprecation=8:skip is_aggregate=16:bool is_stateful=17:bool is_commutative=18:bool
  allows_uninitialized_input=19:bool control_output=20:bytes is_distributed_communication=21:bool
ArgDef name=1:bytes description=2:bytes type=3:enum type_attr=4:bytes number_attr=5:bytes
  type_list_attr=6:bytes handle_data=7:DTypeAndShape is_ref=16:bool experimental_full_type=17:skip
AttrDef name=1:bytes type=2:bytes default_value=3:AttrValue description=4:bytes has_minimum=5:bool
  minimum=6:int allowed_values=7:AttrValue
ServerDef cluster=1:ClusterDef job_name=2:bytes task_index=3:int default_session_config=4:ConfigProto
  protocol=5:bytes port=6:int cluster_device_filters=7:skip replica=8:int
ClusterDef job=1:JobDef
JobDef name=1:bytes tasks=2:TaskEntry
TaskEntry key=1:int value=2:bytes
ConfigProto device_count=1:CountEntry intra_op_parallelism_threads=2:int inter_op_parallelism_threads=5:int
  allow_soft_placement=7:bool log_device_placement=8:bool operation_timeout_in_ms=11:int
  isolate_session_state=15:bool
CountEntry key=1:bytes value=2:int
ApiDefs op=1:ApiDef
ApiDef graph_op_name=1:bytes visibility=2:enum endpoint=3:Endpoint in_arg=4:ApiArg out_arg=5:ApiArg
  attr=6:ApiAttr summary=7:bytes description=8:bytes description_prefix=9:bytes description_suffix=10:bytes
  arg_order=11:bytes deprecation_message=12:skip deprecation_version=13:skip
Endpoint name=1:bytes deprecated=3:bool deprecation_version=4:int
ApiArg name=1:bytes rename_to=2:bytes description=3:bytes
ApiAttr name=1:bytes rename_to=2:bytes default_value=3:AttrValue description=4:bytes
)";

using Fields = std::map<std::pair<std::string_view, std::string_view>, TextField>;

Fields ReadFields() {
  Fields fields;
  std::string_view message;
  for (size_t start = 0, end = 0; (start = kMessages.find_first_not_of(" \n", end)) != kMessages.npos;) {
    end = kMessages.find_first_of(" \n", start);
    const std::string_view word = kMessages.substr(start, end - start);
    const size_t equals = word.find('=');
    if (equals == word.npos) {
      message = word;
      continue;
    }
    TextField& field = fields[{message, word.substr(0, equals)}];
    std::from_chars(word.data() + equals + 1, word.data() + word.size(), field.number);
    field.type = word.substr(word.find(':') + 1);
  }
  return fields;
}

std::map<std::string, int, std::less<>> ListEnumValues() {
  constexpr int kLastDType = 30;
  std::map<std::string, int, std::less<>> values = {
      {"LEGACY", 0},  {"V1", 1},   {"V2", 2},    {"DEFAULT_VISIBILITY", 0},
      {"VISIBLE", 1}, {"SKIP", 2}, {"HIDDEN", 3}};
  for (int number = 0; number <= kLastDType; ++number) {
    const auto dtype = static_cast<DType>(number);
    const std::string name = dtype == DType::kF32   ? "float"
                             : dtype == DType::kF64 ? "double"
                             : dtype == DType::kF16 ? "half"
                                                    : ToString(dtype);
    values["DT_" + AsciiUpper(name)] = number;
    values["DT_" + AsciiUpper(name) + "_REF"] = static_cast<int>(EncodeRefType({dtype, true}));
  }
  return values;
}

}  // namespace

// The tables are never destroyed, since other threads may still load models while the process exits.

std::optional<TextField> FindTextField(std::string_view message, std::string_view name) {
  static const Fields& fields = *new Fields(ReadFields());
  const auto found = fields.find({message, name});
  return found != fields.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<int> FindEnumValue(std::string_view name) {
  static const auto& values = *new auto(ListEnumValues());
  const auto found = values.find(name);
  return found != values.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace millrace
