#include <gtest/gtest.h>

#include "gpu/compile.h"
#include "gpu/fusion/groups.h"
#include "ir/text.h"

namespace millrace::gpu {
namespace {

// The kernels of an entry computation with these lines.
std::string Fused(std::string_view lines, bool has_vendor = false) {
  const ir::ComputationPtr computation =
      RunPasses(ir::Parse(fmt::format("ENTRY main {{{}}}", lines)), Workers(1));
  const auto is_vendors = [&](const Instruction& x) { return has_vendor && x.opcode == Opcode::kDot; };
  return ToString(FormGroups(*computation, computation->results(), is_vendors));
}

constexpr std::string_view kDenseLayer = R"(
  x = f32[64,32] parameter(0)
  w = f32[48,32] parameter(1)
  b = f32[48] parameter(2)
  skip = f32[64,48] parameter(3)
  wt = f32[32,48] transpose(w), dimensions={1,0}
  y = f32[64,48] dot(x, wt)
  bias = f32[64,48] broadcast(b), dimensions={1}
  sum = f32[64,48] add(y, bias)
  active = f32[64,48] tanh(sum)
  ROOT out = f32[64,48] add(active, skip))";

TEST(Fusion, BiasActivationAndResidualAreTheEpilogueOfAProduct) {
  EXPECT_EQ(Fused(kDenseLayer), "[dot] add tanh add*\n");
}

TEST(Fusion, TheVendorsProductStandsAloneAndTakesTheTranspose) {
  EXPECT_EQ(Fused(kDenseLayer, true), "dot\nadd tanh add*\n");
}

TEST(Fusion, SoftmaxIsOneKernel) {
  EXPECT_EQ(Fused(R"(
    x = f32[300,100] parameter(0)
    top = f32[300] reduce(x), dimensions={1}, combiner=maximum
    tops = f32[300,100] broadcast(top), dimensions={0}
    shifted = f32[300,100] subtract(x, tops)
    e = f32[300,100] exponential(shifted)
    sum = f32[300] reduce(e), dimensions={1}, combiner=add
    sums = f32[300,100] broadcast(sum), dimensions={0}
    ROOT y = f32[300,100] divide(e, sums))"),
            "300x100 reduce subtract exponential reduce divide*\n");
}

TEST(Fusion, WorkOnEachRowStaysInTheKernelAndMayBeAnOutput) {
  EXPECT_EQ(Fused(R"(
    x = f32[300,100] parameter(0)
    squares = f32[300,100] multiply(x, x)
    sum = f32[300] reduce(squares), dimensions={1}, combiner=add
    scale = f32[300] rsqrt(sum)
    scales = f32[300,100] broadcast(scale), dimensions={0}
    y = f32[300,100] multiply(x, scales)
    ROOT both = (f32[300,100], f32[300]) tuple(y, scale))"),
            "300x100 multiply reduce rsqrt* multiply*\n");
}

TEST(Fusion, ARowsTotalThatGoesDownTheColumnsIsStored) {
  EXPECT_EQ(Fused(R"(
    x = f32[200,200] parameter(0)
    sum = f32[200] reduce(x), dimensions={1}, combiner=add
    sums = f32[200,200] broadcast(sum), dimensions={1}
    ROOT y = f32[200,200] divide(x, sums))"),
            "200x200 reduce*\ndivide*\n");
}

TEST(Fusion, ALongReductionHasTwoStages) {
  EXPECT_EQ(Fused(R"(
    x = f32[1000000] parameter(0)
    e = f32[1000000] exponential(x)
    sum = f32[] reduce(e), dimensions={0}, combiner=add
    ROOT y = f32[] log(sum))"),
            "245x4096 exponential pad reduce*\n1x245 reduce log*\n");
}

TEST(Fusion, DataMovementNeedsNoKernelOfItsOwn) {
  EXPECT_EQ(Fused(R"(
    table = f32[1000,64] parameter(0)
    ids = s32[500] parameter(1)
    rows = f32[500,64] gather(table, ids), dimensions={0}
    e = f32[500,64] exponential(rows)
    ROOT y = f32[500,64] reverse(e), dimensions={1})"),
            "gather exponential reverse*\n");
}

TEST(Fusion, AProductDoesNotRepeatCostlyWorkOnItsOperands) {
  EXPECT_EQ(Fused(R"(
    x = f32[64,64] parameter(0)
    e = f32[64,64] exponential(x)
    n = f32[64,64] negate(x)
    ROOT y = f32[64,64] dot(e, n))"),
            "exponential*\nnegate [dot]*\n");
}

TEST(Fusion, StencilsDoNotGrowWithoutBound) {
  std::string lines = "x0 = f32[64] parameter(0)\n";
  for (int i = 0; i < 40; ++i) {
    lines += fmt::format(
        "r{0} = f32[64] reverse(x{0}), dimensions={{0}}\n{2}x{1} = f32[64] subtract(x{0}, r{0})\n", i, i + 1,
        i == 39 ? "ROOT " : "");
  }
  const std::string groups = Fused(lines);
  EXPECT_GE(std::count(groups.begin(), groups.end(), '\n'), 10);
}

}  // namespace
}  // namespace millrace::gpu
