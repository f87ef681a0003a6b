#include "passes/pipeline.h"

#include <gtest/gtest.h>

#include "ir/interpreter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "support/expect_rewrite.h"
#include "support/random_computation.h"

namespace millrace::passes {
namespace {

using ir::ComputationPtr;
using namespace millrace::testing;

ComputationPtr Fold(const ComputationPtr& computation) {
  return FoldConstants(computation,
                       [](const ComputationPtr& constants) { return Interpret(*constants, {}); });
}

void ExpectMeaningKept(const Pass& pass, uint64_t seeds, const RandomOptions& options) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const RandomCase test = RandomComputation(seed, options);
    ASSERT_TRUE(AgreesWithInterpreter(test,
                                      [&] {
                                        const ComputationPtr rewritten = pass(test.computation);
                                        Verify(*rewritten);
                                        return Interpret(*rewritten, test.arguments);
                                      }))
        << "seed " << seed;
  }
}

TEST(Pipeline, KeepsTheMeaningOfRandomComputations) {
  const Pass pipeline = [](const ComputationPtr& given) { return Fold(WidenHalves(Optimize(given))); };
  ExpectMeaningKept(pipeline, 1500, {.steps = 12, .most_elements = 60});
  ExpectMeaningKept(pipeline, 300, {.steps = 8, .most_elements = 600});
}

TEST(Pipeline, IsRightWhereverItStops) {
  int64_t limit = 0;
  ExpectMeaningKept([&](const ComputationPtr& given) { return Optimize(given, limit++ % 12); }, 300,
                    {.most_elements = 60});
}

TEST(Pipeline, PrintedTextParsesBack) {
  ExpectMeaningKept([&](const ComputationPtr& given) { return ir::Parse(Print(*given)); }, 300,
                    {.most_elements = 60});
}

}  // namespace
}  // namespace millrace::passes
