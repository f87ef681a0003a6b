#include "passes/row_split.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "ir/interpreter.h"
#include "passes/copier.h"
#include "support/random_computation.h"
#include "support/tensors.h"

namespace millrace::passes {
namespace {

using namespace millrace::testing;

// One result of a computation, without its checks.
ir::ComputationPtr OneResult(const ir::Computation& whole, const ir::Instruction* result) {
  ir::Builder builder;
  Copier copier(whole, builder);
  for (const ir::Instruction* x : whole.parameters()) copier.Bind(x, builder.Parameter(x->type));
  return builder.Finish(ir::Values{copier.Copy(result)});
}

// Rows [first, first + count) of every batch in the array.
ir::Value RowsOf(ir::Value x, RowAxis place, int64_t rows, int64_t first, int64_t count) {
  if (!place.has_rows()) return x;
  const Dims before = x.dims().sub(0, place.axis);
  const Dims after = x.dims().from(place.axis + 1);
  const int64_t batches = x.dim(place.axis) / rows / place.inner;
  const ir::Value apart = Reshape(x, before + Dims{batches, rows, place.inner} + after);
  return Reshape(SliceAxis(apart, place.axis + 1, first, count),
                 before + Dims{batches * count * place.inner} + after);
}

// The first row alone and then the others, joined along `axis`.
ir::ComputationPtr InTwoPieces(const RowSplit& split, int axis) {
  ir::Builder builder;
  ir::Values arguments[2];
  const int64_t rows = split.rows();
  for (const ir::Instruction* x : split.computation().parameters()) {
    const ir::Value whole = builder.Parameter(x->type);
    arguments[0].push_back(RowsOf(whole, split[x], rows, 0, 1));
    arguments[1].push_back(RowsOf(whole, split[x], rows, 1, rows - 1));
  }
  const ir::Values parts = {builder.Inline(*split.Piece(1), arguments[0])[0],
                            builder.Inline(*split.Piece(rows - 1), arguments[1])[0]};
  return builder.Finish(ir::Values{Concat(parts, axis)});
}

TEST(RowSplit, PiecesOfRandomComputationsGiveTheWhole) {
  int splits = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    const RandomCase test = RandomComputation(seed, {.steps = 6, .most_elements = 100});
    for (const ir::Instruction* result : test.computation->results()) {
      const ir::ComputationPtr whole = OneResult(*test.computation, result);
      const auto has_effects = [](const auto& x) { return HasEffects(*x); };
      if (std::any_of(whole->instructions().begin(), whole->instructions().end(), has_effects)) continue;
      for (int axis = 0; axis < result->type.rank(); ++axis) {
        const RowAxis place = {axis};
        if (result->type.dims[axis] < 2) continue;
        const std::optional<RowSplit> split = RowSplit::Find(*whole, result->type.dims[axis], {&place, 1});
        if (!split) continue;
        ++splits;
        ASSERT_TRUE(TensorsAgree(ir::Interpret(*InTwoPieces(*split, axis), test.arguments)[0],
                                 ir::Interpret(*whole, test.arguments)[0], {}))
            << "seed " << seed << ", axis " << axis;
      }
    }
  }
  EXPECT_GT(splits, 500);
}

}  // namespace
}  // namespace millrace::passes
