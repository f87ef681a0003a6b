#include "graph/function_body.h"

#include <gtest/gtest.h>

#include "graph/export.h"
#include "graph/shapes.h"

namespace millrace {
namespace {

const AttrMap kFloat = {{"T", DType::kF32}};

FunctionDef FloatFunction(std::string name, std::vector<NodeDef> nodes, std::string result) {
  return {{std::move(name), {{"x", DType::kF32}}, {{"y", DType::kF32}}},
          std::move(nodes),
          {{"y", std::move(result)}}};
}

std::vector<std::string> InputsOf(const FunctionBody& body, std::string_view name) {
  return ToNodeDef(*body.graph.FindNode(name)).inputs;
}

TEST(FunctionBody, ListsExpandAndEachSetOfAttrsIsMadeOnce) {
  const AttrValue dtype = AttrValue::OfPlaceholder("T");
  const AttrValue count = AttrValue::OfPlaceholder("N");
  const ArgDef list{.name = "xs", .type_attr = "T", .number_attr = "N"};
  FunctionLibrary library;
  library.Add(FunctionDef{{"f", {list}, {list}, {{"T", "type"}, {"N", "int", 2}}},
                          {{"parts", "Unpack", {"whole:output:0"}, "", {{"T", dtype}, {"num", count}}},
                           {"whole", "Pack", {"xs"}, "", {{"T", dtype}, {"N", count}}}},
                          {{"xs", "parts:output"}}});
  const auto body = library.Instantiate("f", {{"T", DType::kI32}, {"N", 3}});
  EXPECT_EQ(InputsOf(*body, "whole"), (std::vector<std::string>{"xs", "xs_1", "xs_2"}));
  EXPECT_EQ(body->results.back(), body->graph.GetOutput("parts:2"));
  EXPECT_EQ(library.Instantiate("f", {{"T", DType::kI32}, {"N", 3}, {"unrelated", 1}}), body);
  EXPECT_EQ(library.Instantiate("f", kFloat)->arguments.size(), 2);
  EXPECT_THROW(library.Instantiate("f"), Error);
}

TEST(FunctionBody, BackEdgesClose) {
  FunctionLibrary library;
  library.Add(FloatFunction("f",
                            {{"next", "NextIteration", {"merge:output:0"}, "", kFloat},
                             {"merge", "Merge", {"x", "next:output:0"}, "", {{"T", DType::kF32}, {"N", 2}}}},
                            "merge:output:0"));
  EXPECT_EQ(InputsOf(*library.Instantiate("f"), "merge"), (std::vector<std::string>{"x", "next"}));
}

TEST(FunctionBody, BadReferencesAreErrors) {
  for (const char* input : {"z", "x:1", "n", "n:y:0", "m:wrong:0", "m:y:1", "^z", ""}) {
    FunctionLibrary library;
    library.Add(
        FloatFunction("f", {{"m", "Neg", {"x"}, "", kFloat}, {"n", "Neg", {input}, "", kFloat}}, "n:y:0"));
    EXPECT_THROW(library.Instantiate("f"), Error) << input;
  }
}

TEST(FunctionLibrary, ADamagedFunctionFailsOnlyWhenAskedFor) {
  FunctionLibrary library;
  library.Add(LibraryDef{{SerializedFunction::Of(Serialize(FloatFunction("f", {}, "x")) + "\xff")}});
  EXPECT_TRUE(library.Contains("f"));
  EXPECT_THROW(library.Find("f"), Error);
}

TEST(GraphShapes, RecursionThatDoublesAtEachLevelEnds) {
  Graph graph;
  graph.library().Add(FloatFunction("f", {{"a", "f", {"x"}}, {"b", "f", {"a:y:0"}}}, "b:y:0"));
  const Node* x =
      graph.AddNode({"x", "Placeholder", {}, {{"dtype", DType::kF32}, {"shape", PartialShape(Dims{2})}}});
  const Node* call = AddCheckedNode(graph, {"call", "f", {x->output(0)}});
  EXPECT_FALSE(graph.shapes().Of(call->output(0)).shape);
}

}  // namespace
}  // namespace millrace
