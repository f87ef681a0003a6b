#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu/compile.h"
#include "cpu/harness.h"
#include "passes/pipeline.h"
#include "support/random_computation.h"

namespace millrace::testing {
namespace {

// A copy that ends where an unreadable page begins.
Tensor Fenced(const Tensor& tensor) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t room = RoundUp(tensor.byte_size(), page);
  void* memory = mmap(nullptr, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(static_cast<char*>(memory) + room, page, PROT_NONE);
  const auto unmap = [](void* data, size_t bytes, void*) { munmap(data, bytes); };
  Tensor copy(tensor.dtype(), tensor.dims(), Buffer::Adopt(memory, room + page, unmap, nullptr),
              room - tensor.byte_size());
  std::copy_n(tensor.bytes(), tensor.byte_size(), copy.bytes());
  return copy;
}

void ExpectAgreementOnSeeds(uint64_t seeds, const RandomOptions& options, int threads) {
  for (uint64_t seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    const RandomCase test = RandomComputation(seed, options);
    // The passes would hide many of the shapes of IR that the back end must take.
    const ir::ComputationPtr plain = passes::WidenHalves(test.computation);
    std::vector<Tensor> fenced;
    for (const Tensor& argument : test.arguments) fenced.push_back(Fenced(argument));
    ForEachTarget([&] {
      EXPECT_TRUE(AgreesWithInterpreter(test, [&] { return LowerAndRun(plain, fenced, threads); }))
          << "seed " << seed;
    });
    EXPECT_TRUE(AgreesWithInterpreter(test,
                                      [&] {
                                        return Execute(*cpu::Compile(test.computation, {Workers(threads)}),
                                                       *test.computation, test.arguments);
                                      }))
        << "seed " << seed << " with the passes";
  }
}

TEST(RandomComputations, Small) { ExpectAgreementOnSeeds(Seeds(600), {}, 1); }
TEST(RandomComputations, Long) { ExpectAgreementOnSeeds(Seeds(100), {.steps = 50, .most_elements = 100}, 1); }
TEST(RandomComputations, Large) {
  ExpectAgreementOnSeeds(Seeds(40), {.steps = 6, .most_elements = 60000}, 3);
}

TEST(RandomComputations, GiveTheSameBitsForAnyThreadCount) {
  for (uint64_t seed = 0; seed < Seeds(60); ++seed) {
    const RandomCase test = RandomComputation(seed + 1000, {.steps = 6, .most_elements = 60000});
    const ir::ComputationPtr plain = passes::WidenHalves(test.computation);
    try {
      const std::vector<Tensor> alone = LowerAndRun(plain, test.arguments, 1);
      const std::vector<Tensor> shared = LowerAndRun(plain, test.arguments, 5);
      for (size_t i = 0; i < alone.size(); ++i) {
        ASSERT_TRUE(TensorsAgree(shared[i], alone[i], {})) << "seed " << seed;
      }
    } catch (const Error& error) {
      ASSERT_NE(error.code(), Code::kInternal) << error.message();  // Only a check of the case may fail.
    }
  }
}

TEST(RandomComputations, MayOverwriteEveryArgumentThatFitsAResult) {
  for (uint64_t seed = 0; seed < Seeds(600); ++seed) {
    const RandomCase test = RandomComputation(seed + 5000, {.steps = 10, .most_elements = 100});
    const ir::ComputationPtr plain = passes::WidenHalves(test.computation);
    ir::CompileOptions options = {Workers(1)};
    std::vector<Tensor> arguments;
    std::vector<bool> taken(plain->results().size());
    for (int parameter = 0; parameter < std::ssize(test.arguments); ++parameter) {
      arguments.push_back(test.arguments[parameter].Clone());
      for (int result = 0; result < std::ssize(taken); ++result) {
        if (taken[result] || plain->results()[result]->type != ir::TypeOf(arguments.back())) continue;
        taken[result] = true;
        options.donations.push_back({parameter, result});
        break;
      }
    }
    ASSERT_TRUE(
        AgreesWithInterpreter(test, [&] { return Execute(*cpu::Lower(*plain, options), *plain, arguments); }))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace millrace::testing
