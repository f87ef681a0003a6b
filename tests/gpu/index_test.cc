#include "gpu/emitter/index.h"

#include <gtest/gtest.h>

#include "support/random.h"

namespace millrace::gpu {
namespace {

// The variables are the first atoms.
int64_t ValueOf(const Index& index, const Dims& variables) {
  int64_t sum = index.constant();
  for (const auto& [atom, factor] : index.terms()) {
    const int64_t dividend = ValueOf(atom->dividend, variables);
    const int64_t value = atom->kind == Atom::Kind::kVariable   ? variables[atom->id - 1]
                          : atom->kind == Atom::Kind::kQuotient ? dividend / atom->divisor
                                                                : dividend % atom->divisor;
    // Kernels divide without a sign.
    EXPECT_GE(dividend, 0);
    sum += value * factor;
  }
  return sum;
}

TEST(Index, KeepsItsValueAndRangeThroughRandomArithmetic) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    testing::Random random(seed);
    Atoms atoms;
    Dims variables;
    std::vector<std::pair<Index, int64_t>> pool;
    for (const char* name : {"a", "b", "c"}) {
      const int64_t max = random.Between(1, 40);
      variables.push_back(random.Between(0, max));
      pool.emplace_back(atoms.Intern({.max = max, .name = name}), variables.back());
    }
    for (int step = 0; step < 12; ++step) {
      const auto [index, value] = pool[random.Between(0, std::ssize(pool) - 1)];
      const auto [other, other_value] = pool.back();
      const int64_t number = random.OneOf({1, 2, 3, 4, 6, 8, 12, 16});
      const int64_t floor = -CeilDiv(-other_value, number);
      switch (random.Between(0, 3)) {
        case 0: pool.emplace_back(index * number + other, value * number + other_value); break;
        case 1: pool.emplace_back(index * -1 + number, number - value); break;
        case 2: pool.emplace_back(other / number, floor); break;
        default: pool.emplace_back(other % number, other_value - floor * number);
      }
      const auto& [made, expected] = pool.back();
      ASSERT_EQ(ValueOf(made, variables), expected) << "seed " << seed;
      ASSERT_TRUE(made.min() <= expected && expected <= made.max()) << "seed " << seed;
    }
  }
}

TEST(Index, LanesShareTheirDivisions) {
  Atoms atoms;
  const Index thread = atoms.Intern({.max = 999, .name = "thread"});
  EXPECT_EQ((thread * 4 + 3) / 12, thread / 3);
  EXPECT_EQ((thread * 4 + 3) % 12, thread % 3 * 4 + 3);
}

TEST(Index, CoordinatesUndoAPosition) {
  Atoms atoms;
  const Indices at = {atoms.Intern({.max = 4, .name = "i"}), atoms.Intern({.max = 6, .name = "j"}), 2};
  EXPECT_EQ(Coordinates(Position(at, {5, 7, 3}), {5, 7, 3}), at);
}

}  // namespace
}  // namespace millrace::gpu
