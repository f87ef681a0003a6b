#include <gtest/gtest.h>

#include "passes/rules.h"
#include "support/expect_rewrite.h"

namespace millrace::passes {
namespace {

using namespace millrace::testing;

constexpr auto kSink = FirstOf<MergeViews, SinkTransposes>;

ir::ComputationPtr OptimizeFully(const ir::ComputationPtr& computation) { return Optimize(computation); }

TEST(MergeViews, InverseTransposesDisappear) {
  ExpectRewrite(MergeViews, R"(
    before {
      image = f32[2,3,5] parameter(0)
      planar = f32[5,2,3] transpose(image), dimensions={2,0,1}
      restored = f32[2,3,5] transpose(planar), dimensions={1,2,0}
    })",
                "after { image = f32[2,3,5] parameter(0) }");
}

TEST(MergeViews, MovingAnAxisOfOneIsAReshape) {
  ExpectRewrite(MergeViews,
                "before { x = f32[2,1,3] parameter(0)  y = f32[1,2,3] transpose(x), dimensions={1,0,2} }",
                "after { x = f32[2,1,3] parameter(0)  y = f32[1,2,3] reshape(x) }");
  ExpectNoRewrite(MergeViews,
                  "main { x = f32[2,1,3] parameter(0)  y = f32[3,1,2] transpose(x), dimensions={2,1,0} }");
}

TEST(MergeViews, BroadcastsSwallowTheirNeighbours) {
  ExpectRewrite(MergeViews, R"(
    before {
      x = f32[3] parameter(0)
      column = f32[3,1] reshape(x)
      wide = f32[3,4] broadcast(column), dimensions={0,1}
      turned = f32[4,3] transpose(wide), dimensions={1,0}
      split = f32[2,2,3] reshape(turned)
    })",
                "after { x = f32[3] parameter(0)  y = f32[2,2,3] broadcast(x), dimensions={2} }");
  ExpectNoRewrite(MergeViews, R"(
    tile { x = f32[3] parameter(0)  wide = f32[4,3] broadcast(x), dimensions={1}  y = f32[12] reshape(wide) })");
}

TEST(MergeSlices, SlicesReachThroughPadsAndSlices) {
  const auto slices = [](int start) {
    return fmt::format(R"(
      before {{
        x = f32[9] parameter(0)
        fill = f32[] constant(7)
        padded = f32[12] pad(x, fill), padding=2_1
        part = f32[4] slice(padded), slice={{[{}:{}:2]}}
      }})",
                       start, start + 7);
  };
  ExpectRewrite(MergeSlices, slices(3),
                "after { x = f32[9] parameter(0)  part = f32[4] slice(x), slice={[1:8:2]} }");
  ExpectNoRewrite(MergeSlices, slices(1));
  ExpectRewrite(MergeSlices, R"(
    before { x = f32[20] parameter(0)  y = f32[9] slice(x), slice={[1:18:2]}  z = f32[2] slice(y), slice={[2:6:3]} })",
                "after { x = f32[20] parameter(0)  z = f32[2] slice(x), slice={[5:12:6]} }");
}

TEST(MergeSlices, ASliceFindsItsPart) {
  const auto slice = [](int start) {
    return fmt::format(R"(
      before {{
        a = f32[2] parameter(0)
        b = f32[3] parameter(1)
        both = f32[5] concatenate(a, b), dimensions={{0}}
        part = f32[3] slice(both), slice={{[{}:{}]}}
      }})",
                       start, start + 3);
  };
  ExpectRewrite(MergeSlices, slice(2), "after { a = f32[2] parameter(0)  b = f32[3] parameter(1) }");
  ExpectNoRewrite(MergeSlices, slice(1));
}

TEST(MergeSlices, NeighboursRejoin) {
  const auto join = [](std::string_view parts) {
    return fmt::format(R"(
      before {{
        x = f32[5] parameter(0)
        head = f32[2] slice(x), slice={{[0:2]}}
        tail = f32[3] slice(x), slice={{[2:5]}}
        y = f32[5] concatenate({}), dimensions={{0}}
      }})",
                       parts);
  };
  ExpectRewrite(MergeSlices, join("head, tail"), "after { x = f32[5] parameter(0) }");
  ExpectNoRewrite(MergeSlices, join("tail, head"));
}

TEST(SimplifyIndexing, KnownIndicesMakeSlices) {
  const auto gather = [](std::string_view indices) {
    return fmt::format(
        "main {{ x = f32[4] parameter(0)  i = s32[2] constant({})  y = f32[2] gather(x, i), dimensions={{0}} "
        "}}",
        indices);
  };
  const std::string tail = "after { x = f32[4] parameter(0)  y = f32[2] slice(x), slice={[2:4]} }";
  ExpectRewrite(SimplifyIndexing, gather("{2, 3}"), tail);
  ExpectNoRewrite(SimplifyIndexing, gather("{3, 4}"));
  ExpectNoRewrite(SimplifyIndexing, gather("{0, 2}"));
  ExpectRewrite(SimplifyIndexing,
                "before { x = f32[4] parameter(0)  i = s32[] constant(9)  y = f32[2] dynamic-slice(x, i) }",
                tail);
}

TEST(SinkTransposes, ChannelsFirstWorkCancels) {
  ExpectRewrite(kSink, R"(
    before {
      image = f32[2,3,4] parameter(0)
      bias = f32[4] parameter(1)
      fill = f32[] parameter(2)
      planar = f32[2,4,3] transpose(image), dimensions={0,2,1}
      wide = f32[2,4,3] broadcast(bias), dimensions={1}
      sum = f32[2,4,3] add(planar, wide)
      both = f32[2,8,3] concatenate(sum, planar), dimensions={1}
      padded = f32[2,8,5] pad(both, fill), padding=0_0x0_0x1_1
      most = f32[8,5] reduce(padded), dimensions={0}, combiner=maximum
      back = f32[5,8] transpose(most), dimensions={1,0}
    })",
                R"(
    after {
      image = f32[2,3,4] parameter(0)
      bias = f32[4] parameter(1)
      fill = f32[] parameter(2)
      wide = f32[2,3,4] broadcast(bias), dimensions={2}
      sum = f32[2,3,4] add(image, wide)
      both = f32[2,3,8] concatenate(sum, image), dimensions={2}
      padded = f32[2,5,8] pad(both, fill), padding=0_0x1_1x0_0
      most = f32[5,8] reduce(padded), dimensions={0}, combiner=maximum
    })");
}

TEST(SinkTransposes, StopsWhereItWouldAddOne) {
  ExpectNoRewrite(kSink, R"(
    main { x = f32[3,3] parameter(0)  t = f32[3,3] transpose(x), dimensions={1,0}  y = f32[3,3] add(t, x) })");
}

std::string PaddedConvolution(std::string_view fill) {
  return fmt::format(R"(
    before {{
      planar = f32[2,3,5] parameter(0)
      kernel = f32[2,3,1] constant({{{{{{1}}, {{2}}, {{3}}}}, {{{{4}}, {{5}}, {{6}}}}}})
      fill = f32[] constant({})
      padded = f32[2,3,8] pad(planar, fill), padding=0_0x0_0x1_2
      image = f32[2,8,3] transpose(padded), dimensions={{0,2,1}}
      y = f32[2,7,1] convolution(image, kernel), window={{size=2}}
    }})",
                     fill);
}

TEST(AbsorbPadding, ZerosJoinTheWindow) {
  ExpectRewrite(AbsorbPadding, PaddedConvolution("0"), R"(
    after {
      planar = f32[2,3,5] parameter(0)
      kernel = f32[2,3,1] constant({{{1}, {2}, {3}}, {{4}, {5}, {6}}})
      image = f32[2,5,3] transpose(planar), dimensions={0,2,1}
      y = f32[2,7,1] convolution(image, kernel), window={size=2 pad=1_2}
    })");
  ExpectNoRewrite(AbsorbPadding, PaddedConvolution("1"));
}

TEST(AbsorbPadding, ZerosAreUnseenByAMaximumOnlyAfterARectifier) {
  const auto pool = [](std::string_view activation) {
    return fmt::format(R"(
      before {{
        x = f32[6] parameter(0)
        zero = f32[] constant(0)
        zeros = f32[6] broadcast(zero), dimensions={{}}
        active = f32[6] {}(x, zeros)
        padded = f32[8] pad(active, zero), padding=1_1
        y = f32[3] reduce-window(padded), window={{size=3 stride=2}}, combiner=maximum
      }})",
                       activation);
  };
  ExpectRewrite(AbsorbPadding, pool("maximum"), R"(
    after {
      x = f32[6] parameter(0)
      zero = f32[] constant(0)
      zeros = f32[6] broadcast(zero), dimensions={}
      active = f32[6] maximum(x, zeros)
      y = f32[3] reduce-window(active), window={size=3 stride=2 pad=1_1}, combiner=maximum
    })");
  ExpectNoRewrite(AbsorbPadding, pool("minimum"));
}

TEST(DilateConvolutions, SpaceToBatchAndBackIsOneConvolution) {
  for (const int batch : {1, 2}) {
    for (const int channels : {1, 4}) {
      const std::string parameters = fmt::format(
          "x = s32[{0},5,7,{1}] parameter(0)  kernel = s32[3,3,{1},5] parameter(1)", batch, channels);
      ExpectRewrite(OptimizeFully,
                    fmt::format(R"(
        before {{
          {0}
          zero = s32[] constant(0)
          padded = s32[{1},10,15,{2}] pad(x, zero), padding=0_0x2_3x3_5x0_0
          split = s32[{1},5,2,5,3,{2}] reshape(padded)
          moved = s32[2,3,{1},5,5,{2}] transpose(split), dimensions={{2,4,0,1,3,5}}
          batch = s32[{3},5,5,{2}] reshape(moved)
          convolved = s32[{3},3,3,5] convolution(batch, kernel), window={{size=3x3}}
          blocks = s32[2,3,{1},3,3,5] reshape(convolved)
          back = s32[{1},3,2,3,3,5] transpose(blocks), dimensions={{2,3,0,4,1,5}}
          space = s32[{1},6,9,5] reshape(back)
          y = s32[{1},5,7,5] slice(space), slice={{[0:{1}], [0:5], [0:7], [0:5]}}
        }})",
                                parameters, batch, channels, 6 * batch),
                    fmt::format(R"(
        after {{
          {}
          y = s32[{},5,7,5] convolution(x, kernel), window={{size=3x3 pad=2_2x3_3 rhs_dilate=2x3}}
        }})",
                                parameters, batch));
    }
  }
}

TEST(DilateConvolutions, LeavesTiles) {
  ExpectNoRewrite(DilateConvolutions, R"(
    main {
      x = f32[2,3,4,5] parameter(0)
      kernel = f32[2,5,1] parameter(1)
      moved = f32[3,2,4,5] transpose(x), dimensions={1,0,2,3}
      batch = f32[6,4,5] reshape(moved)
      y = f32[6,3,1] convolution(batch, kernel), window={size=2}
    })");
}

}  // namespace
}  // namespace millrace::passes
