#include <cstdlib>

#include "devices/discovery.h"
#include "gpu/on_sycl.h"
#include "support/random_computation.h"

namespace millrace::testing {
namespace {

uint64_t Setting(const char* variable, uint64_t usual) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : usual;
}

// Every argument that fits a result.
std::vector<ir::Donation> AllDonations(const ir::Computation& computation) {
  std::vector<ir::Donation> donations;
  std::vector<bool> taken(computation.results().size());
  for (const ir::Instruction* parameter : computation.parameters()) {
    for (int result = 0; result < std::ssize(taken); ++result) {
      if (taken[result] || computation.results()[result]->type != parameter->type) continue;
      taken[result] = true;
      donations.push_back({static_cast<int>(parameter->attributes.number), result});
      break;
    }
  }
  return donations;
}

class RandomKernels : public OnSycl {
 protected:
  // For a longer search, MILLRACE_TEST_EFFORT multiplies the seeds and MILLRACE_TEST_SEED moves them.
  static void ExpectAgreementOnSeeds(uint64_t count, const RandomOptions& options) {
    uint64_t left = count * Setting("MILLRACE_TEST_EFFORT", 1);
    for (uint64_t seed = Setting("MILLRACE_TEST_SEED", 0); left > 0 && !HasFailure(); ++seed) {
      const RandomCase test = RandomComputation(seed, options);
      if (!CanRun(device(), *test.computation)) continue;
      --left;
      const ir::CompileOptions compile_options = {Workers(1), AllDonations(*test.computation)};
      EXPECT_TRUE(AgreesWithInterpreter(test,
                                        [&] {
                                          return Execute(*device().Compile(test.computation, compile_options),
                                                         test.computation->results().size(), test.arguments);
                                        }))
          << "seed " << seed;
    }
  }
};

TEST_F(RandomKernels, Small) { ExpectAgreementOnSeeds(40, {}); }
TEST_F(RandomKernels, Long) { ExpectAgreementOnSeeds(6, {.steps = 40, .most_elements = 100}); }
TEST_F(RandomKernels, Large) { ExpectAgreementOnSeeds(20, {.steps = 6, .most_elements = 60000}); }

}  // namespace
}  // namespace millrace::testing
