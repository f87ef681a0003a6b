#include "support/expect_rewrite.h"

#include "ir/interpreter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "support/random.h"
#include "support/random_computation.h"

namespace millrace::testing {
namespace {

using ir::ComputationPtr;
using ir::Instruction;

// The same computation, depth first from its checks and then its results.
ComputationPtr InCanonicalOrder(const ir::Computation& computation) {
  ir::Builder builder;
  ir::Values copies(computation.size());
  const std::function<ir::Value(const Instruction*)> copy = [&](const Instruction* x) {
    if (copies[x->id]) return copies[x->id];
    Instruction fresh = *x;
    for (const Instruction*& operand : fresh.operands) operand = copy(operand).get();
    for (ComputationPtr& callee : fresh.attributes.callees) callee = InCanonicalOrder(*callee);
    return copies[x->id] = builder.Add(std::move(fresh));
  };
  for (const Instruction* parameter : computation.parameters()) copy(parameter);
  for (const auto& x : computation.instructions()) {
    if (HasEffects(*x)) copy(x.get());
  }
  ir::Values results;
  for (const Instruction* result : computation.results()) results.push_back(copy(result));
  // Dead code shows too.
  for (const auto& x : computation.instructions()) copy(x.get());
  return builder.Finish(results);
}

std::string CanonicalText(const ComputationPtr& computation) {
  return Print(*InCanonicalOrder(*computation), {.origins = false});
}

void ExpectSameMeaning(const ComputationPtr& before, const ComputationPtr& after) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    RandomCase test = {before};
    for (const Instruction* x : before->parameters()) {
      // An integer scalar may be a trip count, so it stays small.
      test.arguments.push_back(random.Elements(x->type, seed % 2 == 1 && IsFloat(x->type.dtype)));
    }
    for (const Instruction* x : before->results()) test.tolerances.push_back(ToleranceOf(x->type.dtype));
    EXPECT_TRUE(AgreesWithInterpreter(test, [&] { return Interpret(*after, test.arguments); }));
  }
}

Pass PassOf(const passes::Rule& rule) {
  return [&](const ComputationPtr& computation) { return passes::Rewrite(computation, rule); };
}

}  // namespace

void ExpectRewrite(const Pass& pass, std::string_view before, std::string_view after) {
  const ComputationPtr given = ir::Parse(before);
  const ComputationPtr rewritten = pass(given);
  Verify(*rewritten);
  EXPECT_EQ(CanonicalText(rewritten), CanonicalText(ir::Parse(after)));
  ExpectSameMeaning(given, rewritten);
}

void ExpectRewrite(const passes::Rule& rule, std::string_view before, std::string_view after) {
  ExpectRewrite(PassOf(rule), before, after);
}

void ExpectNoRewrite(const Pass& pass, std::string_view text) {
  const ComputationPtr given = ir::Parse(text);
  const ComputationPtr rewritten = pass(given);
  EXPECT_TRUE(rewritten == given) << Print(*rewritten);
}

void ExpectNoRewrite(const passes::Rule& rule, std::string_view text) { ExpectNoRewrite(PassOf(rule), text); }

}  // namespace millrace::testing
