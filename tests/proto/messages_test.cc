#include <gtest/gtest.h>

#include <random>

#include "proto/config_proto.h"
#include "proto/example.h"
#include "proto/graph_def.h"
#include "proto/saved_model_proto.h"
#include "proto/tensor_proto.h"

namespace millrace {
namespace {

using namespace std::string_literals;

std::string TensorProtoWith(DType dtype, const Dims& dims, const std::string& values) {
  WireWriter writer;
  writer.Int(1, static_cast<int>(dtype));
  WriteField(writer, 2, PartialShape(dims));
  return writer.Take() + values;
}

AttrMap OneOfEachKind() {
  const FunctionAttr function{"f", {{"T", AttrValue::OfPlaceholder("U")}}};
  return {{"int", -3},
          {"float", -0.0F},
          {"bool", false},
          {"string", "a\0b"s},
          {"type", DType::kBF16},
          {"scalar", PartialShape(Dims())},
          {"tensor", Tensor::Vector<double>({1, 2})},
          {"func", function},
          {"empty", Dims()},
          {"ints", Dims{0, -1, int64_t{1} << 40}},
          {"floats", std::vector<float>{1.5F, NAN}},
          {"bools", std::vector<bool>{true, false}},
          {"strings", std::vector<std::string>{"", "x"}},
          {"types", std::vector<DType>{DType::kString}},
          {"shapes", std::vector<PartialShape>{std::nullopt, Dims{0, -1}}},
          {"tensors", std::vector<Tensor>{Tensor::String("x")}},
          {"funcs", std::vector<FunctionAttr>{function}}};
}

TEST(TensorProto, EveryPlainDTypeRoundTrips) {
  for (int number = 1; number <= static_cast<int>(DType::kU64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!(kPlain | kQuantized).Has(dtype)) continue;
    for (const Tensor& tensor : {Tensor::FromInts(dtype, {}, Dims{-2}),
                                 Tensor::FromInts(dtype, {3, 1}, Dims{0, -1, 7}), Tensor(dtype, {0})}) {
      EXPECT_TRUE(Identical(ParseTensor(Serialize(tensor)), tensor)) << ToString(dtype);
    }
  }
}

TEST(TensorProto, ListedValuesMayBePackedOrNotAndTheLastRepeats) {
  const std::string one_then_two_three = "\x38\x01\x3a\x02\x02\x03";
  EXPECT_EQ(ParseTensor(TensorProtoWith(DType::kI8, {7}, one_then_two_three)).ToInts(),
            (Dims{1, 2, 3, 3, 3, 3, 3}));
  EXPECT_EQ(ParseTensor(TensorProtoWith(DType::kI32, {2}, one_then_two_three)).ToInts(), (Dims{1, 2}));
  EXPECT_EQ(ParseTensor(TensorProtoWith(DType::kF32, {2}, "\x2d\x00\x00\x80\x3f"s)).ToInts(), (Dims{1, 1}));
  EXPECT_EQ(ParseTensor(TensorProtoWith(DType::kF64, {2}, "")).ToInts(), (Dims{0, 0}));
  EXPECT_EQ(Summarize(ParseTensor(TensorProtoWith(DType::kString, {3}, "\x42\x01x\x42\x01y"))), "[x y y]");
}

TEST(TensorProto, ContentMustFitTheShape) {
  EXPECT_EQ(Summarize(ParseTensor(TensorProtoWith(DType::kString, {2}, "\x22\x05\x02\x01xyz"))), "[xy z]");
  EXPECT_THROW(ParseTensor(TensorProtoWith(DType::kString, {2}, "\x22\x05\x02\x02xyz")), Error);
  EXPECT_THROW(ParseTensor(TensorProtoWith(DType::kI32, {1}, "\x22\x03xyz")), Error);
  EXPECT_THROW(ParseTensor(TensorProtoWith(DType::kI32, {-1}, "")), Error);
}

TEST(Wire, GroupsAndReservedNumbersAreUnknownFields) {
  const std::string group = "\xa3\x06\x08\x07\x13\x12\x01x\x14\xa4\x06";
  WireWriter reserved;
  reserved.Bytes(19'500, "x");
  const std::string name = "\x0a\x01n";
  EXPECT_EQ(ParseNodeDef(group + reserved.Take() + name + group).name, "n");
  EXPECT_THROW(ParseNodeDef(name + group.substr(0, 9)), Error);
  EXPECT_THROW(ParseNodeDef(name + "\x13\x1c"), Error);
  EXPECT_THROW(ParseNodeDef(std::string(1000, '\x13')), Error);
}

TEST(Wire, JoinedMessagesMerge) {
  const GraphDef joined = ParseGraphDef(Serialize(GraphDef{.versions = {.producer = 27}}) +
                                        Serialize(GraphDef{.versions = {.min_consumer = 12}}));
  EXPECT_EQ(joined.versions.producer, 27);
  EXPECT_EQ(joined.versions.min_consumer, 12);
  EXPECT_EQ(ParseTensor(TensorProtoWith(DType::kI32, {2}, "") + TensorProtoWith(DType::kI32, {3}, "")).dims(),
            (Dims{2, 3}));
}

std::string Field(uint32_t field, const std::string& bytes) {
  WireWriter writer;
  writer.Bytes(field, bytes);
  return writer.Take();
}

TEST(Wire, JoinedAttrValuesMergeUntilTheKindChanges) {
  const auto joined = [](const std::vector<AttrValue>& values) {
    std::string bytes;
    for (const AttrValue& value : values) bytes += Serialize(value) + Field(99, "unknown");
    return ParseAttrValue(bytes);
  };
  EXPECT_EQ(joined({Dims{1}, Dims{2}, Dims{3}}).Ints(), (Dims{1, 2, 3}));
  EXPECT_EQ(joined({Dims{1}, 5, Dims{2}, Dims{3}}).Ints(), (Dims{2, 3}));
  EXPECT_EQ(joined({Dims{1}, Dims{2}, 5}).Int(), 5);
  EXPECT_EQ(joined({PartialShape(Dims{2}), PartialShape(Dims{3})}).Shape(), (Dims{2, 3}));
  EXPECT_EQ(ToString(joined({FunctionAttr{"f", {{"a", 1}}}, FunctionAttr{"", {{"b", 2}}}})), "f[a=1, b=2]");
  const std::string tensor = Field(8, TensorProtoWith(DType::kI32, {2}, "\x38\x01")) + Field(8, "\x38\x02");
  EXPECT_EQ(ParseAttrValue(tensor).AsTensor().ToInts(), (Dims{1, 2}));
}

TEST(Wire, JoinedFunctionsMergeTheirSignatures) {
  const std::string bytes = Serialize(FunctionDef{{.name = "old", .inputs = {{.name = "x"}}}}) +
                            Serialize(FunctionDef{{.name = "new", .inputs = {{.name = "y"}}}});
  const OpDef signature = ParseFunctionDef(bytes).signature;
  EXPECT_EQ(signature.name, "new");
  EXPECT_EQ(signature.inputs.size(), 2);
  EXPECT_EQ(SerializedFunction::Of(bytes).name, "new");
}

TEST(Wire, JoinedMetaGraphsMergeAndTheLaterEntryOfAMapCounts) {
  const auto input = [](const std::string& tensor) {
    return Field(1, Field(1, "x") + Field(2, Field(1, tensor)));
  };
  const std::string bytes = Field(1, Field(4, "serve")) + Field(2, Serialize(GraphDef{{{"a"}}})) +
                            Field(3, Field(3, "restore")) + Field(1, Field(4, "gpu")) +
                            Field(2, Serialize(GraphDef{{{"b"}}})) + Field(3, Field(1, "file:0")) +
                            Field(5, Field(1, "call") + Field(2, input("a:0") + input("b:0")));
  EXPECT_EQ(ParseSavedModel(Field(2, bytes)).at(0).tags, (std::vector<std::string>{"serve", "gpu"}));
  const MetaGraphDef meta_graph = ParseMetaGraphDef(bytes);
  EXPECT_EQ(ParseGraphDef(meta_graph.graph_def.bytes()).nodes.size(), 2);
  const SaverDef saver = meta_graph.saver.value_or(SaverDef());
  EXPECT_EQ(saver.restore_op + " " + saver.filename_tensor, "restore file:0");
  const std::vector<TensorInfo>& inputs = meta_graph.signatures.at("call").inputs;
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].tensor, "b:0");
}

TEST(Example, AFeatureWithSeveralListsHoldsTheFirst) {
  const std::string bytes = Field(3, "\x08\x07") + Field(3, "\x08\x01\x08\x02");
  const Feature feature(bytes);
  const Tensor values(DType::kI64, {feature.size()});
  feature.CopyTo(values, 0);
  EXPECT_EQ(values.ToInts(), Dims{7});
}

TEST(AttrValue, AHugeFilledTensorIsNotDecodedUnasked) {
  const std::string proto = TensorProtoWith(DType::kI32, {int64_t{1} << 50}, "\x38\x01");
  const AttrValue value = AttrValue::OfTensorProto(proto);
  EXPECT_EQ(value.TensorDims(), Dims{int64_t{1} << 50});
  EXPECT_EQ(value.TensorProto(), proto);
  EXPECT_THROW(value.AsTensor(), Error);
}

TEST(AttrValue, EachKindRoundTripsAndEqualsOnlyItself) {
  const AttrMap attrs = OneOfEachKind();
  for (const auto& [name, value] : attrs) {
    const AttrValue copy = ParseAttrValue(Serialize(value));
    EXPECT_EQ(copy.Hash(), value.Hash()) << name;
    for (const auto& [other_name, other] : attrs) EXPECT_EQ(copy == other, name == other_name) << name;
  }
  EXPECT_TRUE(attrs.Get("empty").Shapes().empty());
  EXPECT_THROW(attrs.Get("ints").Floats(), Error);
  EXPECT_THROW(attrs.Get("absent"), Error);
}

TEST(AttrValue, NestingIsLimited) {
  AttrValue value = 1;
  for (int depth = 0; depth < kMaxMessageDepth; ++depth) value = FunctionAttr{"f", {{"a", value}}};
  EXPECT_THROW(ParseAttrValue(Serialize(value)), Error);
}

TEST(AttrMap, TheLastOfARepeatedNameCounts) {
  EXPECT_EQ(ToString(AttrMap{{"b", 1}, {"a", 2}, {"b", 3}}), "[a=2, b=3]");
}

TEST(OpSchemas, EveryOneDecodesAndAcceptsItsOwnDefaults) {
  for (const std::string_view name : AllOpNames()) {
    const OpDef& op = GetOpDef(name);
    ASSERT_EQ(op.name, name);
    EXPECT_EQ(Serialize(ParseOpDef(Serialize(op))), Serialize(op));
    for (const AttrDef& attr : op.attrs) {
      if (!attr.has_default()) continue;
      EXPECT_NO_THROW(ValidateAttr(attr, attr.default_value)) << name << " " << attr.name;
    }
  }
  for (const char* name : {"", "A", "MatMu", "MatMul ", "zzz"}) EXPECT_EQ(FindOpDef(name), nullptr);
}

TEST(OpSchemas, ListArgumentsFlatten) {
  const OpDef& op = GetOpDef("DynamicStitch");
  const AttrMap attrs = {{"N", 2}, {"T", DType::kF64}};
  EXPECT_EQ(InputTypes(op, attrs), (ArgTypes{{DType::kI32}, {DType::kI32}, {DType::kF64}, {DType::kF64}}));
  EXPECT_EQ(InputRange(op, attrs, "data").first, 2);
  EXPECT_EQ(OutputTypes(GetOpDef("Assign"), attrs), (ArgTypes{{DType::kF64, true}}));
}

TEST(TensorName, OnlyDigitsAfterAColonAreAnIndex) {
  for (const char* text : {"a/b", "a:12", "^a", "a:b", "a:", "a:-1", "a:99999999999"}) {
    EXPECT_EQ(ToString(ParseTensorName(text)), text);
  }
  EXPECT_EQ(ParseTensorName("a:b:3").node, "a:b");
}

TEST(SessionConfig, RoundTrips) {
  const SessionConfig config = ParseSessionConfig(Serialize(SessionConfig{3, -1, {{"CPU", 2}}, true, 50}));
  EXPECT_EQ(std::tuple(config.intra_op_threads, config.inter_op_threads, config.cpu_count(),
                       config.allow_soft_placement, config.operation_timeout_ms),
            std::tuple(3, -1, 2, true, 50));
}

TEST(GraphDef, RoundTripsAndSurvivesDamage) {
  const NodeDef node{"n", "Op", {"a:1", "^b"}, "/cpu:0", OneOfEachKind(), "\x3a\x01x"};
  const FunctionDef function{GetOpDef("Conv2D"), {node},     {{"y", "n:z:0"}},
                             {{"c", "n"}},       {{"k", 1}}, {{0, {{"k", 2}}}}};
  const std::string function_bytes = Serialize(function);
  EXPECT_EQ(Serialize(ParseFunctionDef(function_bytes)), function_bytes);
  const std::string bytes =
      Serialize(GraphDef{{node}, {5, 2, {3}}, {{SerializedFunction::Of(function_bytes)}, {{"f", "g"}}}});
  EXPECT_EQ(Serialize(ParseGraphDef(bytes)), bytes);

  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = bytes;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      for (const SerializedFunction& each : ParseGraphDef(damaged).library.functions)
        ParseFunctionDef(each.bytes);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace millrace
