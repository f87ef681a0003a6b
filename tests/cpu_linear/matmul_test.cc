#include "cpu/linear/matmul.h"

#include <cmath>

#include "cpu/linear/packing.h"
#include "cpu_linear/harness.h"

namespace millrace::cpu {
namespace {

struct Sizes {
  int64_t m;
  int64_t k;
  int64_t n;
  bool transpose_left = false;
  bool transpose_right = false;
  int64_t batch = 1;
  bool broadcast_left = false;
  bool broadcast_right = false;
};

MatMulShape ShapeOf(DType dtype, const Sizes& s) {
  return {
      .dtype = dtype,
      .batch = {{s.batch, s.broadcast_left ? 0 : s.m * s.k, s.broadcast_right ? 0 : s.k * s.n, s.m * s.n}},
      .rows = {{s.m, s.transpose_left ? 1 : s.k, 0, s.n}},
      .depth = {{s.k, s.transpose_left ? s.m : 1, s.transpose_right ? 1 : s.n, 0}},
      .columns = s.n,
      .right_column_stride = s.transpose_right ? s.k : 1};
}

std::vector<double> Multiply(const MatMulShape& shape, const std::vector<double>& left,
                             const std::vector<double>& right) {
  const ProductAxis batch = shape.batch[0], rows = shape.rows[0], depth = shape.depth[0];
  std::vector<double> sums(batch.size * rows.size * shape.columns);
  for (int64_t row = 0; row < batch.size * rows.size; ++row) {
    double* out = sums.data() + row * shape.columns;
    for (int64_t k = 0; k < depth.size; ++k) {
      const double value = left[row / rows.size * batch.left + row % rows.size * rows.left + k * depth.left];
      const int64_t first = row / rows.size * batch.right + k * depth.right;
      for (int64_t c = 0; c < shape.columns; ++c)
        out[c] += value * right[first + c * shape.right_column_stride];
    }
  }
  return sums;
}

class MatMulTest : public OnEachTarget {
 protected:
  void CheckSizes(DType dtype, const Sizes& s, bool fractions = false) {
    SCOPED_TRACE(fmt::format("{} x [{},{}]{} x [{},{}]{}", s.batch, s.m, s.k, s.transpose_left ? "T" : "",
                             s.k, s.n, s.transpose_right ? "T" : ""));
    const auto values = [&](int64_t count) { return fractions ? Fractions(count) : Integers(count); };
    const MatMulShape shape = ShapeOf(dtype, s);
    Problem problem = {dtype, values((s.broadcast_left ? 1 : s.batch) * s.m * s.k),
                       values((s.broadcast_right ? 1 : s.batch) * s.k * s.n)};
    problem.sums = Multiply(shape, problem.left, problem.right);
    problem.channels = s.n;
    problem.tolerance = fractions ? 1e-5 : 0;
    Check(problem, PreparerOf<MatMul>(shape));
  }
};
MILLRACE_ON_EACH_TARGET(MatMulTest);

TEST_P(MatMulTest, RandomSmallShapes) {
  constexpr DType kOthers[] = {DType::kF64, DType::kI32, DType::kI64, DType::kC64, DType::kC128};
  for (int i = 0; i < 200 && !HasFailure(); ++i) {
    CheckSizes(OneIn(2) ? DType::kF32 : kOthers[Between(0, 4)],
               {Between(0, OneIn(2) ? 7 : 30), Between(0, 70), Between(0, OneIn(2) ? 9 : 140), OneIn(3),
                OneIn(3), OneIn(2) ? 1 : Between(0, 3), OneIn(4), OneIn(4)});
  }
}

TEST_P(MatMulTest, NarrowOutputsThatAreDeepOrTall) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32}) {
    for (const int64_t columns : {3, 9}) {
      CheckSizes(dtype, {columns - 2, 2500, columns});
      CheckSizes(dtype, {500, 3, columns});
    }
  }
}

TEST_P(MatMulTest, EveryShapeOfTile) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32, DType::kI64}) {
    for (int64_t rows = 1; rows <= 9; ++rows) {
      for (const int64_t columns : {1, 2, 3, 4}) CheckSizes(dtype, {rows, 75, columns});
      for (const int64_t columns : {8, 9, 16, 24, 32, 40, 64, 125}) CheckSizes(dtype, {rows, 3, columns});
    }
  }
}

TEST_P(MatMulTest, ShapesThatAreCutIntoBlocks) {
  for (const Sizes& sizes : std::initializer_list<Sizes>{{1, 300, 1001},
                                                         {2, 130, 512},
                                                         {3, 2500, 70, false, true},
                                                         {900, 20, 33},
                                                         {13, 1100, 150},
                                                         {140, 40, 200, true},
                                                         {20, 70, 700, false, true},
                                                         {500, 300, 3},
                                                         {1001, 600, 20},
                                                         {400, 30, 20, false, true},
                                                         {150, 600, 270, true},
                                                         {300, 90, 1, true},
                                                         {9, 5000, 16, true},
                                                         {2, 9001, 1},
                                                         {4, 4, 4, false, false, 500}}) {
    CheckSizes(DType::kF32, sizes, true);
  }
  CheckSizes(DType::kF64, {7, 2100, 40, false, true}, true);
  CheckSizes(DType::kI64, {5, 2100, 6, true, false, 2});
  for (const DType dtype : {DType::kC64, DType::kC128}) {
    for (const Sizes& sizes :
         {Sizes{2, 2100, 1}, Sizes{1, 300, 301}, Sizes{3, 1100, 9, false, true}, Sizes{400, 5, 140, true}})
      CheckSizes(dtype, sizes);
  }
}

TEST_P(MatMulTest, InfinityAndNaNReachOnlyTheirOwnRowAndColumn) {
  for (const int64_t n : {1, 3, 21}) {
    const MatMulShape shape = ShapeOf(DType::kF32, {9, 99, n});
    Problem problem = {DType::kF32, Integers(9 * 99), Integers(99 * n)};
    problem.left[2 * 99 + 93] = HUGE_VAL;
    problem.left[5 * 99] = NAN;
    if (n > 1) problem.right[94 * n] = -HUGE_VAL;
    problem.sums = Multiply(shape, problem.left, problem.right);
    problem.channels = n;
    for (int i = 0; i < 4; ++i) Check(problem, PreparerOf<MatMul>(shape));
  }
}

TEST_P(MatMulTest, ScalesGroupsOfLeftRows) {
  constexpr int64_t kGroup = 17, kDepth = 601, kColumns = 20;
  MatMulShape shape = ShapeOf(DType::kF32, {3 * kGroup, kDepth, kColumns});
  shape.rows_per_left_scale = kGroup;
  Problem problem = {DType::kF32, Integers(3 * kGroup * kDepth), Integers(kDepth * kColumns), 0,
                     Integers(3 * kDepth)};
  std::vector<double> scaled = problem.left;
  for (size_t i = 0; i < scaled.size(); ++i)
    scaled[i] *= problem.left_scale[i / kDepth / kGroup * kDepth + i % kDepth];
  problem.sums = Multiply(shape, scaled, problem.right);
  problem.channels = kColumns;
  Check(problem, PreparerOf<MatMul>(shape));
}

TEST(MatMul, MultipliesComplexNumbers) {
  const Complex64 left[] = {{1, 2}, {0, 1}}, right[] = {{3, -1}, {2, 2}};
  const MatMul product(MatMulShape::Dense(DType::kC64, 1, 2, 1), {}, Workers(1));
  const Buffer scratch = Buffer::Allocate(product.scratch_sizes().Bytes(1));
  Complex64 out;
  product.Run({left, right, &out, Scratch::In(scratch.data(), product.scratch_sizes())}, Workers(1));
  EXPECT_EQ(out, Complex64(3, 7));
}

TEST(SharePacked, PacksAgainOnlyForAnotherKeyOrScaleOrAfterTheLastUse) {
  const Tensor values = Tensor::Zeros(DType::kF32, {4});
  int packings = 0;
  const auto share = [&](int64_t key, float scale) {
    return SharePacked({values, 0, Tensor::Scalar(scale)}, {key}, 16, Workers(1),
                       [&](const void*, const void*, void*) { ++packings; });
  };
  PackedWeights first = share(1, 2);
  EXPECT_EQ(share(1, 2), first);
  EXPECT_EQ(packings, 1);
  EXPECT_NE(share(2, 2), first);
  EXPECT_NE(share(1, 3), first);
  first.reset();
  EXPECT_TRUE(values.is_unique());
  share(1, 2);
  EXPECT_EQ(packings, 4);
}

}  // namespace
}  // namespace millrace::cpu
