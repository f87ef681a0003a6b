#include <gtest/gtest.h>

#include <numbers>

#include "cpu/compile.h"
#include "cpu/harness.h"
#include "support/random.h"
#include "support/tensors.h"

// Sizes and shapes of IR that random computations seldom reach.

namespace millrace::testing {
namespace {

using ir::Value;
using ir::Values;

Tensor Floats(const Dims& dims, DType dtype = DType::kF32) {
  return Random(ElementCount(dims)).Elements({dtype, dims});
}

TEST(Copy, TransposesAndReversesEveryElementSize) {
  for (const DType dtype :
       {DType::kU8, DType::kI16, DType::kF32, DType::kI64, DType::kC128, DType::kString}) {
    for (const Dims& dims :
         {Dims{3, 67, 131}, Dims{150, 33, 2}, Dims{17, 3, 256}, Dims{2, 70, 3}, Dims{5, 6, 11}}) {
      ExpectAgreement(
          {Floats(dims, dtype)},
          [](const Values& x) {
            return Values{Transpose(x[0], {0, 2, 1}), Transpose(x[0], {2, 1, 0}), Transpose(x[0], {1, 0, 2}),
                          Reverse(x[0], {0, 2}), Reverse(x[0], {1})};
          },
          0);
    }
  }
}

TEST(Copy, PermutesManyTinyArrays) {
  ExpectAgreement(
      {Floats({2, 2500, 3, 2, 2}, DType::kF64)},
      [](const Values& x) {
        return Values{Transpose(x[0], {0, 1, 2, 4, 3}), Transpose(x[0], {0, 1, 4, 3, 2}),
                      Transpose(x[0], {3, 0, 1, 4, 2})};
      },
      0);
}

TEST(Reduce, TakesAnyAxesOfLargeArrays) {
  for (const Dims& dims : {Dims{3, 9001, 2}, Dims{40, 2, 1100}, Dims{2, 3, 8200}, Dims{900, 4, 3}}) {
    ExpectAgreement(
        {Floats(dims)},
        [](const Values& x) {
          Values results;
          for (const Dims& axes : {Dims{0}, Dims{1}, Dims{2}, Dims{0, 2}, Dims{0, 1}, Dims{0, 1, 2}}) {
            results.push_back(ReduceSum(Abs(x[0]), axes));
            results.push_back(ReduceMax(x[0], axes));
          }
          return results;
        },
        1e-6);
  }
}

TEST(Reduce, TakesRowsOfEveryShortLength) {
  Random random(3);
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32, DType::kI64}) {
    for (int64_t length = 2; length <= 17; ++length) {
      ExpectAgreement(
          {random.Integers({DType::kI32, {19, length}}, -99, 99).ConvertedTo(dtype)},
          [](const Values& x) {
            return Values{ReduceSum(x[0], {1}), ReduceMax(x[0], {1}), ReduceMin(x[0], {1})};
          },
          0);
    }
  }
}

TEST(Reduce, TakesTheMiddleAxisOfPlanesOfEveryWidth) {
  using enum ir::Combiner;
  Random random(7);
  for (const Dims& dims :
       {Dims{150, 7, 2}, Dims{9, 64, 3}, Dims{30, 10, 5}, Dims{3, 200, 9}, Dims{5, 6, 17}}) {
    ExpectAgreement(
        {random.Integers({DType::kI32, dims}, -9, 9), random.Elements({DType::kF32, dims}, true)},
        [](const Values& x) {
          Values results = {Reduce(x[0] > 8, kOr, {1}), Reduce(x[0] < 9, kAnd, {1}), ReduceMax(x[1], {1}),
                            ReduceMin(Cast(x[1], DType::kF64), {1})};
          for (const DType dtype :
               {DType::kF32, DType::kF64, DType::kI32, DType::kI64, DType::kU8, DType::kU16}) {
            for (const ir::Combiner combiner : {kAdd, kMaximum, kMinimum})
              results.push_back(Reduce(Cast(x[0], dtype), combiner, {1}));
            results.push_back(
                Reduce(Cast(IsFloat(dtype) ? Sign(x[0] | 1) : x[0] | 1, dtype), kMultiply, {1}));
          }
          for (const DType part : {DType::kF32, DType::kF64})
            results.push_back(ReduceSum(Complex(Cast(x[0], part), Cast(x[0] * x[0], part)), {1}));
          return results;
        },
        0);
  }
}

TEST(Reduce, TakesNarrowIntegersComplexNumbersAndProducts) {
  Random random(4);
  for (const int64_t length : {2, 3, 5, 16, 37, 1100}) {
    for (const DType dtype : {DType::kU8, DType::kI8, DType::kI16, DType::kU16, DType::kU32, DType::kU64}) {
      ExpectAgreement({random.Elements({dtype, {3, length}}, true)}, [](const Values& x) {
        return Values{ReduceSum(x[0], {1}), ReduceMax(x[0], {1}), ReduceMin(x[0], {1})};
      });
    }
    for (const DType dtype : {DType::kI32, DType::kI64, DType::kU32}) {
      ExpectAgreement({random.Elements({dtype, {3, length}})},
                      [](const Values& x) { return Values{Reduce(x[0] | 1, ir::Combiner::kMultiply, {1})}; });
    }
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      ExpectAgreement({Floats({3, length}, dtype)}, [](const Values& x) {
        const Value near_one = Sin(x[0]) * 0.01 + 1;
        return Values{Reduce(near_one, ir::Combiner::kMultiply, {1}),
                      Reduce(Complex(near_one, Cos(x[0]) * 0.01), ir::Combiner::kMultiply, {1}),
                      ReduceSum(Complex(near_one, Abs(x[0])), {1})};
      });
    }
  }
}

TEST(Program, DoesEveryIntegerOperationOnEveryWidth) {
  using enum ir::Opcode;
  const Tensor values =
      Literal("s64[20]",
              "{0, 1, -1, 2, 7, -7, 8, 16, 31, 32, 63, 64, 127, -128, 32767, -32768, 2147483647, "
              "-2147483648, 1000000007, -9223372036854775808}");
  for (const DType dtype : {DType::kI8, DType::kU8, DType::kI16, DType::kU16, DType::kI32, DType::kU32,
                            DType::kI64, DType::kU64}) {
    ExpectAgreement(
        {values.ConvertedTo(dtype)},
        [](const Values& x) {
          const Value column = ExpandDims(x[0], 1);
          Values results = {Select(column < x[0], column, x[0]),
                            Cast(x[0], DType::kU32),
                            Cast(x[0], DType::kI64),
                            ShiftLeft(x[0], 13) | ShiftRightLogical(x[0], 19),
                            ShiftRightLogical(x[0], 0) | ShiftLeft(x[0], 32),
                            ShiftLeft(x[0], x[0]) | ShiftRightLogical(x[0], 32 - x[0])};
          for (const ir::Opcode opcode : {kAbs, kNegate, kSign, kNot, kPopcount})
            results.push_back(Unary(opcode, x[0]));
          for (const ir::Opcode opcode : {kAdd, kSubtract, kMultiply, kDivide, kRemainder, kMaximum, kMinimum,
                                          kAnd, kOr, kXor, kShiftLeft, kShiftRightArithmetic,
                                          kShiftRightLogical, kEqual, kNotEqual, kLess, kLessEqual}) {
            results.push_back(Binary(opcode, column, x[0]));
          }
          return results;
        },
        0);
  }
}

TEST(Program, DividesWideIntegersOnEitherSideOfWhatFloat64Holds) {
  std::vector<int64_t> values = {1, -1, 3, -3, 7, 10, -1000003, 999999999989};
  for (const int bits : {25, 49, 50, 51, 52, 53, 62}) {
    for (const int64_t step : {-1, 0, 1}) {
      for (const int64_t sign : {1, -1}) values.push_back(sign * ((int64_t{1} << bits) + step));
    }
  }
  for (const DType dtype : {DType::kI64, DType::kU64}) {
    ExpectAgreement(
        {Tensor::Vector<int64_t>(values).ConvertedTo(dtype)},
        [](const Values& x) {
          // Each pair fills whole vectors, so that no neighbour decides its path.
          const Value a = BroadcastTo(Reshape(x[0], {x[0].size(), 1, 1}), {x[0].size(), x[0].size(), 8});
          return Values{a / ExpandDims(x[0], 1), a % ExpandDims(x[0], 1)};
        },
        0);
  }
}

TEST(Program, ReadsARepeatedOperandOnceForManyTiles) {
  for (const int64_t channels : {3, 24, 1000, 1001}) {
    ExpectAgreement({Floats({30000 / channels, channels}), Floats({channels}), Floats({2, 1, channels})},
                    [](const Values& x) {
                      return Values{Maximum(x[0] * x[1] + x[2], x[1]), ReduceMax(x[0] * x[1], {1})};
                    });
  }
}

TEST(Program, ReadsTheRowsOfAStencilWhereTheyLie) {
  for (const int64_t width : {256, 301, 2500}) {
    ExpectAgreement({Floats({12, width + 1}), Floats({10, width})}, [&](const Values& x) {
      const auto shifted = [&](int64_t down, int64_t across) {
        return Slice(x[0], {down, across}, {10, width});
      };
      return Values{Reverse(shifted(0, 0), {0}) * shifted(2, 1) + shifted(1, 0) - -x[1]};
    });
  }
}

TEST(Program, ReadsTheRowsOfAGatherWhereTheyLie) {
  Random random(5);
  for (const int64_t width : {1, 3, 70, 2500}) {
    ExpectAgreement(
        {Floats({2, 9, width}), random.Integers({DType::kI32, {20000 / width}}, -2, 11)},
        [&](const Values& x) {
          const Value mixed =
              MatMul(Gather(SliceAxis(x[0], 2, 0, 1), x[1], 1), x[0].builder().Constant(Floats({1, width})));
          return Values{Gather(x[0], x[1], 1) * 2 + Gather(x[0], 8 - x[1], 1),
                        ReduceMax(Gather(x[0], x[1], 1), {1}), ReduceMax(Gather(x[0], x[1], 1), {2}),
                        Sin(mixed) * Gather(x[0], x[1], 1)};
        },
        1e-4);
  }
}

TEST(Scatter, JoinsShortRowsInOrder) {
  using enum ir::Combiner;
  Random random(6);
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32, DType::kI64}) {
    for (const int64_t width : {1, 3}) {
      ExpectAgreement(
          {Floats({7, width}, dtype), random.Integers({width == 1 ? DType::kI32 : DType::kI64, {40}}, -2, 9),
           Floats({40, width}, dtype)},
          [](const Values& x) {
            Values results;
            for (const ir::Combiner combiner : {kAdd, kMaximum, kMinimum, kReplace})
              results.push_back(Scatter(x[0], x[1], x[2], combiner));
            return results;
          },
          0);
    }
  }
}

TEST(Reduce, LongSumsKeepTheirSmallTerms) {
  constexpr int64_t kCount = 30'000'000;
  const std::vector<Tensor> tenth = {Tensor::Scalar(0.1F)};
  const auto sums = LowerAndRun(Trace(tenth,
                                      [](const Values& x) {
                                        return Values{ReduceSum(BroadcastTo(x[0], {kCount}), {0}),
                                                      ReduceSum(BroadcastTo(x[0], {kCount / 3, 3}), {0})};
                                      }),
                                tenth);
  EXPECT_NEAR(sums[0].DoubleAt(0), kCount / 10.0, 3);
  EXPECT_NEAR(sums[1].DoubleAt(2), kCount / 30.0, 1);
}

TEST(Program, NormalisesRowsOfAnyLength) {
  for (const int64_t length : {2, 3, 4, 7, 16, 100, 1500, 9000}) {
    ExpectAgreement({Floats({20000 / length, length}), Floats({length})}, [&](const Values& x) {
      const Value centred = x[0] - ReduceSum(x[0], {1}, true) / length;
      return Values{centred * Rsqrt(ReduceSum(centred * centred, {1}, true) / length + 1) * x[1]};
    });
  }
}

TEST(Fft, TakesAnyLength) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const int64_t length : {1, 2, 3, 8, 30, 49, 61, 67, 73, 97, 128, 134, 140, 149, 210}) {
      ExpectAgreement(
          {Floats({length > 100  ? 1
                   : length > 30 ? 9
                                 : 15,
                   length},
                  dtype)},
          [&](const Values& x) {
            const Value z = Complex(x[0], Reverse(x[0], {1}));
            return Values{Fft(x[0], ir::FftKind::kReal), Fft(z, ir::FftKind::kForward),
                          Fft(z, ir::FftKind::kInverse),
                          Fft(SliceAxis(z, 1, 0, length / 2 + 1), ir::FftKind::kInverseReal, length)};
          },
          dtype == DType::kF32 ? 3e-5 : 1e-12);
    }
  }
}

// The interpreter's time is the square of the length, so the passes are held to the back end without them.
TEST(Fft, ALongTransformIsTheSameInShortOnes) {
  for (const Dims& dims : {Dims{65536}, Dims{2, 1, 4 * 27 * 25 * 13}, Dims{4 * 9001}}) {
    const std::vector<Tensor> signal = {Floats(dims, DType::kF64)};
    const auto both_ways = Trace(signal, [](const Values& x) {
      const Value z = Complex(x[0], Sin(x[0]));
      return Values{Fft(z, ir::FftKind::kForward), Fft(z, ir::FftKind::kInverse)};
    });
    const std::vector<Tensor> whole = LowerAndRun(both_ways, signal, 3);
    const std::vector<Tensor> split = Execute(*cpu::Compile(both_ways, {Workers(3)}), *both_ways, signal);
    for (const int i : {0, 1}) EXPECT_TRUE(TensorsAgree(split[i], whole[i], {1e-10, 1e-10}));
  }
}

TEST(Fft, FindsAToneInALongSignalOfPrimeLength) {
  constexpr int64_t kLength = 20011;
  constexpr int64_t kBin = 17000;
  const std::vector<Tensor> tone = {Tensor(DType::kC128, {kLength})};
  for (int64_t i = 0; i < kLength; ++i) {
    tone[0].data<Complex128>()[i] =
        std::polar(1.0 / kLength, 2 * std::numbers::pi * static_cast<double>(i * kBin % kLength) / kLength);
  }
  const Tensor expected = Tensor::Zeros(DType::kC128, {kLength});
  expected.data<Complex128>()[kBin] = 1;
  const auto transform =
      Trace(tone, [](const Values& x) { return Values{Fft(x[0], ir::FftKind::kForward)}; });
  ForEachTarget([&] {
    EXPECT_TRUE(TensorsAgree(LowerAndRun(transform, tone, 3)[0], expected, {1e-12, 1e-12}));
  });
}

TEST(Fft, TakesAnyAxis) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    ExpectAgreement(
        {Floats({6, 8, 13}, dtype)},
        [](const Values& x) {
          Value z = Complex(x[0], Reverse(x[0], {1}));
          Values results = {Fft(MoveAxis(z, 1, 2), ir::FftKind::kInverse)};
          for (const int axis : {2, 1, 0})
            z = MoveAxis(Fft(MoveAxis(z, axis, 2), ir::FftKind::kForward), 2, axis);
          results.insert(results.end(), {z, Abs(results[0])});
          return results;
        },
        dtype == DType::kF32 ? 1e-4 : 1e-12);
  }
}

TEST(Philox, CarriesThroughEveryWordOfTheCounter) {
  for (const uint32_t second : {7U, UINT32_MAX}) {
    ExpectAgreement({Tensor::Vector<uint32_t>({1, UINT32_MAX}),
                     Tensor::Vector<uint32_t>({UINT32_MAX - 20, second, UINT32_MAX, 3})},
                    [](const Values& x) { return Values{Philox(x[0], x[1], 4099)}; });
  }
}

TEST(TopK, RanksLongRowsWithTiesAndNans) {
  Random random(2);
  for (const Tensor& rows : {random.Elements({DType::kF32, {4, 900}}, true), Floats({3, 2000}),
                             random.Integers({DType::kI32, {4, 900}}, -9, 9)}) {
    ExpectAgreement({rows}, [](const Values& x) {
      return Values{TopK(x[0], 1), TopK(x[0], 5), TopK(x[0], 600)};
    });
  }
}

TEST(TopK, SharesOneLongRowAmongThreads) {
  ExpectAgreement({Floats({1, 70001})}, [](const Values& x) {
    return Values{TopK(x[0], 1), TopK(Sign(x[0]), 1), TopK(Reverse(x[0], {1}), 1)};
  });
}

TEST(Convolution, RunsAnInvertedBottleneckWithAProgramAfterEachStage) {
  // The wide array is larger than any L2, so that on one thread the three run as a chain.
  const std::vector<Tensor> image = {Floats({1, 90, 101, 3})};
  const auto block = [&](bool shows_stages) {
    return Trace(image, [&](const Values& x) {
      const auto swish = [](Value y) { return y * Logistic(y); };
      ir::Builder& b = x[0].builder();
      const Value wide = swish(Convolve(x[0], b.Constant(Floats({1, 1, 3, 60})), ir::Window(2)));
      const Value filtered = swish(Convolve(wide, b.Constant(Floats({3, 3, 1, 60})),
                                            ir::Window(2, {.pad_low = 1, .pad_high = 1}), 60) *
                                   0.1);
      const Value out = Tanh(Convolve(filtered, b.Constant(Floats({1, 1, 60, 3})), ir::Window(2)) + x[0]);
      return shows_stages ? Values{out, wide, filtered} : Values{out};
    });
  };
  const Tensor staged = LowerAndRun(block(true), image)[0];
  for (const int threads : {1, 2})
    EXPECT_TRUE(TensorsAgree(LowerAndRun(block(false), image, threads)[0], staged, {}));
}

TEST(Convolution, TakesAFactorForEachImageAndChannel) {
  ExpectAgreement({Floats({2, 5, 7, 12}), Floats({2, 1, 1, 12})}, [](const Values& x) {
    return Values{Convolve(x[0] * x[1], x[0].builder().Constant(Floats({1, 1, 12, 9})), ir::Window(2))};
  });
}

TEST(Convolution, WithBatchAndChannelsSwappedIsAFilterGradient) {
  ExpectAgreement({Floats({3, 9, 8, 5}), Floats({3, 4, 4, 6})}, [](const Values& x) {
    const ir::Window window = {{.pad_low = 1, .pad_high = -1, .window_dilation = 2},
                               {.stride = 2, .pad_high = 1}};
    const Value gradient = Convolve(Transpose(x[0], {3, 1, 2, 0}), Transpose(x[1], {1, 2, 0, 3}), window);
    return Values{gradient, -Transpose(gradient, {1, 2, 0, 3})};
  });
}

TEST(Convolution, WithEachChannelsBatchAsAGroupIsADepthwiseFilterGradient) {
  for (const int64_t multiplier : {1, 3}) {
    ExpectAgreement(
        {Floats({3, 9, 8, 11}), Floats({3, 4, 4, 11 * multiplier})},
        [](const Values& x) {
          const ir::Window window = {{.pad_low = 1, .pad_high = -1, .window_dilation = 2},
                                     {.stride = 2, .pad_high = 1}};
          const Value grouped = Reshape(Transpose(x[0], {1, 2, 3, 0}), {1, 9, 8, 33});
          return Values{Convolve(grouped, Transpose(x[1], {1, 2, 0, 3}), window, 11) * 2};
        },
        1e-4);
  }
}

TEST(Product, MultipliesThinComplexMatrices) {
  for (const DType dtype : {DType::kC64, DType::kC128}) {
    for (const int64_t columns : {1, 3, 9, 150}) {
      ExpectAgreement(
          {Floats({columns == 3 ? 5 : 7, 103}, dtype), Floats({103, columns}, dtype),
           Floats({columns, 103}, dtype)},
          [](const Values& x) {
            return Values{MatMul(x[0], x[1]), MatMul(x[0], Transpose(x[2], {1, 0})) + MatMul(x[0], -x[1])};
          },
          1e-4);
    }
  }
}

TEST(Product, WrapsAroundInAll64Bits) {
  for (const int64_t columns : {1, 3, 21}) {
    ExpectAgreement({Floats({7, 37}, DType::kI64), Floats({37, columns}, DType::kI64)}, [](const Values& x) {
      constexpr int64_t kLarge = 0x1234567987654321;
      return Values{MatMul(x[0] * kLarge, x[1] * kLarge)};
    });
  }
}

TEST(Product, MultipliesManyTinyMatrices) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32, DType::kI64}) {
    for (const auto& [rows, depth, columns] : {std::tuple(4, 4, 4), {3, 3, 1}, {9, 2, 7}, {1, 5, 3}}) {
      ExpectAgreement(
          {Floats({150, rows, depth}, dtype), Floats({150, depth, columns}, dtype),
           Floats({150, rows, columns}, dtype)},
          [](const Values& x) { return Values{Abs(MatMul(x[0], x[1]) + x[2])}; }, 1e-4);
    }
  }
}

TEST(Product, RunsAttentionOverBlocksOfRows) {
  ExpectAgreement(
      {Floats({131, 3, 4}), Floats({3, 70, 4}), Floats({3, 131, 70}), Floats({131, 1})}, [](const Values& x) {
        const Value scores = MatMul(Transpose(x[0], {1, 0, 2}), Transpose(x[1], {0, 2, 1})) + x[2];
        const Value scaled = scores * x[3];
        const Value weights = Exp(scaled - ReduceMax(scaled, {2}, true));
        const Value softmax = weights / ReduceSum(weights, {2}, true);
        return Values{Tanh(MatMul(softmax, Sin(x[1]))) * x[3]};
      });
}

TEST(Product, StoresHeadsWhereTheNextProductJoinsThem) {
  // The longer runs over blocks of rows.
  for (const int64_t length : {5, 131}) {
    ExpectAgreement(
        {Floats({2, 3, length, 4}), Floats({12, 7})},
        [&](const Values& x) {
          const Value scores = MatMul(x[0], Transpose(x[0], {0, 1, 3, 2}));
          const Value heads = MatMul(Exp(scores - ReduceMax(scores, {3}, true)), Sin(x[0]));
          return Values{Tanh(MatMul(Reshape(Transpose(heads, {0, 2, 1, 3}), {2 * length, 12}), x[1]))};
        },
        1e-3);
  }
}

TEST(Product, RunsAProgramWithOtherInputsOnItsBlocks) {
  for (const int64_t columns : {5, 70, 700}) {
    ExpectAgreement(
        {Floats({33, 9}), Floats({9, columns}), Floats({33, 1}), Floats({33, columns})}, [](const Values& x) {
          return Values{Tanh(MatMul(x[0], x[1]) * x[2]) * x[3], Cast(Abs(MatMul(x[0], -x[1])), DType::kF64)};
        });
  }
}

}  // namespace
}  // namespace millrace::testing
