#include "ir/text.h"

#include <gtest/gtest.h>

#include "ir/verifier.h"
#include "support/errors.h"
#include "support/random.h"
#include "support/random_computation.h"

namespace millrace::ir {
namespace {

using namespace millrace::testing;

::testing::AssertionResult IsRefused(std::string_view text, std::string_view message) {
  return IsInvalid(message, [&] { Parse(text); });
}

TEST(Text, ReadsWhatXlaPrints) {
  const ComputationPtr computation = Parse(R"(
    HloModule example, entry_computation_layout={(f32[2]{0}, f32[2]{0})->pred[2]{0}}
    ENTRY %main.4 (a: f32[2], b: f32[2]) -> pred[2] {  // A comment.
      %b = f32[2]{0} parameter(1)
      %a = f32[2]{0} parameter(0), metadata={op_name="a" source_line=3}
      ROOT %c = pred[2]{0} compare(f32[2]{0} %a, /*index=1*/ f32[2]{0} %b), direction=GT
    })");
  EXPECT_EQ(Print(*computation, {.origins = false}),
            "ENTRY main {\n"
            "  parameter.0 = f32[2] parameter(0)\n"
            "  parameter.1 = f32[2] parameter(1)\n"
            "  ROOT compare.2 = pred[2] compare(parameter.1, parameter.0), direction=LT\n"
            "}\n");
}

TEST(Text, RandomComputationsPrintTheSameAgain) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const std::string text = Print(*RandomComputation(seed, {.most_elements = 30}).computation);
    ASSERT_EQ(Print(*Parse(text)), text);
  }
}

TEST(Text, ElidesLongLiteralsOnRequest) {
  const std::string text = Print(*Parse("main { x = s32[3] constant({1, 2, 3}) }"), {.most_elements = 2});
  EXPECT_NE(text.find("constant({...})"), std::string::npos);
  EXPECT_TRUE(IsRefused(text, "without its elements"));
}

TEST(Text, ErrorsGiveLineAndColumn) {
  EXPECT_TRUE(IsRefused("", "line 1, column 1: expected a computation"));
  EXPECT_TRUE(IsRefused("m {\n x = f32[] frob()\n}", "line 2, column 12: expected an opcode, got \"frob\""));
  EXPECT_TRUE(IsRefused("m {\n x = f32[] abs(y)\n}", "line 2, column 16: expected a name defined above"));
  EXPECT_TRUE(
      IsRefused("m { x = f32[2] parameter(0)\n y = f32[3] abs(x) }", "line 2, column 6: the type is f32[2]"));
  EXPECT_TRUE(IsRefused("m { x = f32[2] parameter(0)\n y = f32[3] reshape(x) }",
                        "line 2, column 13: cannot reshape"));
  EXPECT_TRUE(IsRefused("m { x = f32[2] iota() }", "needs the attribute iota_dimension"));
  EXPECT_TRUE(IsRefused("m { x = f32[] parameter(0), index=1 }", "an attribute of parameter"));
  EXPECT_TRUE(IsRefused("m { x = f32[] parameter(1) }", "expected parameter 0"));
  EXPECT_TRUE(IsRefused("m { x = s8[] constant(300) }", "a number that int8 holds"));
  EXPECT_TRUE(IsRefused("m { x = f32[1000000000000] constant({1}) }", "expected 1000000000000 items"));
  EXPECT_TRUE(IsRefused("m { x = string[] constant(\"a) }", "never ends"));
  EXPECT_TRUE(IsRefused("m { x = f32[] constant(" + std::string(100000, '{'), "nested too deeply"));
}

TEST(Text, DamagedTextIsAnErrorOrSound) {
  Random random(1);
  int refused = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const std::string text = Print(*RandomComputation(seed, {.steps = 4, .most_elements = 8}).computation);
    for (int attempt = 0; attempt < 30; ++attempt) {
      std::string damaged = text;
      damaged.replace(random.Between(0, std::ssize(text) - 1), random.Between(0, 3),
                      random.OneOf({"", "-1", "0", "9223372036854775807", "{", ")", ",", "\"", "x", "_"}));
      try {
        Verify(*Parse(damaged));
      } catch (const Error& error) {
        ASSERT_TRUE(error.message().starts_with("line ")) << error.message();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Verifier, NamesTheFaultyInstruction) {
  const auto verify = [](Instruction faulty) {
    Computation computation;
    faulty.operands.push_back(
        computation.Append(computation.New({.opcode = Opcode::kParameter, .type = {DType::kBool, {2}}})));
    computation.Append(computation.New(std::move(faulty)));
    Verify(computation);
  };
  const Instruction stranger = {.type = {DType::kBool, {2}}, .id = 0};
  EXPECT_TRUE(IsInvalid("instruction 1 (not): its type is", [&] {
    verify({Opcode::kNot, {DType::kBool, {3}}});
  }));
  EXPECT_TRUE(IsInvalid("not known", [&] { verify({Opcode::kReshape, {DType::kBool, {kUnknownDim}}}); }));
  EXPECT_TRUE(IsInvalid("come before", [&] { verify({Opcode::kAnd, stranger.type, {&stranger}}); }));
  EXPECT_TRUE(IsInvalid("details", [&] {
    verify({.opcode = Opcode::kCheck, .attributes = {.code = Code::kInternal, .message = "{} {}"}});
  }));
}

TEST(Verifier, BoundsNestedCalls) {
  const auto nested = [](int depth, std::string_view branches) {
    std::string text = "c0 { i = s32[] parameter(0) }";
    for (int level = 0; level < depth; ++level) {
      text += fmt::format(
          "c{} {{ i = s32[] parameter(0)  t = (s32[]) conditional(i, i), branch_computations={{{}}}"
          "  r = s32[] get-tuple-element(t), index=0 }}",
          level + 1, fmt::format(fmt::runtime(branches), level));
    }
    return text;
  };
  EXPECT_NO_THROW(Parse(nested(100, "c{0}")));
  EXPECT_TRUE(IsRefused(nested(200, "c{0}"), "deep"));
  EXPECT_TRUE(IsRefused(nested(60, "c{0}, c{0}"), "calls reach"));
}

}  // namespace
}  // namespace millrace::ir
