#include <gtest/gtest.h>

#include "cpu/compile.h"
#include "cpu/harness.h"
#include "ir/interpreter.h"
#include "ir/text.h"
#include "support/random.h"

// Fusion and the reuse of memory go wrong where values of one shape are much shared, which computations over
// all types seldom make. These are all square int32 matrices, so anything fits anywhere, and exactly.

namespace millrace::testing {
namespace {

using ir::Value;
using ir::Values;

class Tangle {
 public:
  Tangle(Random& random, Values matrices, int depth)
      : random_(random), matrices_(std::move(matrices)), depth_(depth) {}

  Values Grow(int steps, size_t results) {
    for (int i = 0; i < steps; ++i) matrices_.push_back(Step());
    Values picked = {matrices_.back()};
    while (picked.size() < results) picked.insert(picked.begin() + random_.Between(0, 1), Pick());
    return picked;
  }

 private:
  Value Pick() {
    const int64_t last = std::ssize(matrices_) - 1;
    return matrices_[random_.OneIn(2)
                         ? last
                         : random_.Between(random_.OneIn(2) ? 0 : std::max<int64_t>(last - 3, 0), last)];
  }
  Value Line() { return ReduceSum(Pick(), {random_.OneIn(4) ? -2 : -1}, ir::kKeepDims); }
  Value Index(Value like, int64_t most) {
    return like.builder().Full(DType::kI32, {}, random_.Between(0, most));
  }
  Body Callee(size_t skipped) {
    return [this, skipped](const Values& x) {
      return Tangle(random_, {x.begin() + skipped, x.end()}, depth_ + 1).Grow(random_.Between(0, 4), 2);
    };
  }

  Value Control(Value x, Value y) {
    Values results;
    if (random_.OneIn(2)) {
      results = Repeat(random_.Between(0, 3), {x, y, Pick()}, Callee(1));
    } else {
      const std::vector<Tensor> types(2, Tensor(DType::kI32, x.dims()));
      const ir::ComputationPtr first = Trace(types, Callee(0));
      results = x.builder().Conditional(Index(x, 2), {first, Trace(types, Callee(0))}, Values{x, y});
    }
    matrices_.push_back(results[0]);
    return results[1];
  }

  Value Step() {
    const Value x = Pick();
    const Value y = Pick();
    const int64_t side = x.dim(-1);
    const int axis = random_.Between(0, 2);
    switch (random_.Between(0, depth_ < 2 ? 15 : 14)) {
      case 0: return x * y + 1;
      case 1: return Select(x < y, x, Pick());
      case 2: return x - Line();
      case 3: return x ^ (Line() + 3);
      case 4: return MatMul(x, y);
      case 5: return MatMul(x, y) + Pick();
      case 6: {
        const Value column = MatMul(x, SliceAxis(y, 2, 0, 1));
        return x * (column + ReduceMax(y, {2}, ir::kKeepDims));
      }
      case 7: {
        const Value scores = MatMul(x, y);
        return MatMul(scores - ReduceMax(scores, {2}, ir::kKeepDims), Pick());
      }
      case 8: return random_.OneIn(2) ? Transpose(x, {0, 2, 1}) : Reverse(x, {axis});
      case 9: return Reshape(-Flatten(x), x.dims());
      case 10: return SliceAxis(ir::Concat({x, y}, axis), axis, random_.Between(0, 1), x.dim(axis));
      case 11: {
        const Value zero = Index(x, 0);
        const Value row = DynamicSlice(y, {zero, Index(x, side), zero}, {x.dim(0), 1, side});
        return DynamicUpdateSlice(x, row, {zero, Index(x, side), zero});
      }
      case 12: return Cast(Cast(x, DType::kI64) * 3, DType::kI32);
      case 13:
      case 14: return x + y;
      default: return Control(x, y);
    }
  }

  Random& random_;
  Values matrices_;
  int depth_;
};

void ExpectTanglesAgree(uint64_t seeds, int most_steps, std::initializer_list<int64_t> sides) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Random random(seed);
    const int64_t side = random.OneOf(sides);
    const ir::Type type = {DType::kI32, {random.OneOf({1, 4}), side, side}};
    const std::vector<Tensor> arguments = {random.Elements(type), random.Elements(type),
                                           random.Elements(type)};
    const auto computation = Trace(arguments, [&](const Values& x) {
      return Tangle(random, x, 0).Grow(random.Between(1, most_steps), 3);
    });
    const std::vector<Tensor> expected = ir::Interpret(*computation, arguments);
    const auto plan = cpu::Lower(*computation, {Workers(2), {{0, 0}, {1, 1}, {2, 2}}});
    // First on copies that it may overwrite, then on arguments that it may not.
    std::vector<Tensor> copies;
    for (const Tensor& argument : arguments) copies.push_back(argument.Clone());
    // A second owner keeps the plan from writing over these.
    const std::vector<Tensor> shared(arguments.begin(), arguments.end());
    for (const auto& results : {Execute(*plan, *computation, copies), Execute(*plan, *computation, shared)}) {
      ASSERT_TRUE(std::equal(results.begin(), results.end(), expected.begin(), Identical))
          << "seed " << seed << "\n"
          << ir::Print(*computation);
    }
  }
}

TEST(Tangle, OfSmallMatrices) { ExpectTanglesAgree(Seeds(1000), 16, {2, 4, 5}); }
TEST(Tangle, OfLargeMatrices) { ExpectTanglesAgree(Seeds(30), 6, {64, 67}); }

}  // namespace
}  // namespace millrace::testing
