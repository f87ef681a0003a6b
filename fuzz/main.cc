// libFuzzer's entry points: fuzz --target=NAME [libFuzzer's flags] CORPUS, in a scratch folder.

#include <sys/socket.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/memory_limit.h"
#include "base/name_list.h"
#include "mutation.h"
#include "sandbox.h"
#include "targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace millrace::fuzz {
namespace {

const Target* target = nullptr;
// Every refusal is new coverage, so a corpus drifts towards inputs that fail early. Faults lie a change or
// two from those that are accepted, so half of all changes start from such an input of the first corpus.
std::vector<std::string> accepted;
bool has_mutated = false;

void Start(std::span<char*> arguments) {
  for (const Target& each : Targets()) {
    for (const char* argument : arguments) {
      if (argument == fmt::format("--target={}", each.name)) target = &each;
    }
  }
  Require(target != nullptr, "--target= takes one of {}", ListOf(Targets(), &Target::name));
  LimitEachAllocation(kLargestAllocation);
  EnterSandbox();
  Invariant(fopen("/proc/version", "re") == nullptr && socket(AF_UNIX, SOCK_STREAM, 0) < 0,
            "the sandbox holds");
}

std::string Mutated(std::string_view input, Random& random) {
  has_mutated = true;
  if (!accepted.empty() && OneIn(2, random)) input = AnyOf(accepted, random);
  const auto mutate = target->name == "ops"          ? MutateOps
                      : target->name == "checkpoint" ? MutateCheckpoint
                      : target->name == "image"      ? MutateImage
                      : target->name == "hlo"        ? MutateText
                      : target->name == "wav"        ? MutateBytes
                                                     : MutateMessage;
  for (int tries = 0; tries < 20; ++tries) {
    try {
      return mutate(input, random);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
  }
  return MutateBytes(input, random);
}

}  // namespace

std::string MutateBytes(std::string_view input, Random& /*random*/) {
  constexpr size_t kMostGrowth = 32;
  std::string bytes(input);
  bytes.resize(input.size() + kMostGrowth);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), input.size(), bytes.size()));
  return bytes;
}

}  // namespace millrace::fuzz

namespace fuzz = millrace::fuzz;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the tools dictate the names.

extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:handle_abort=1:quarantine_size_mb=32:malloc_context_size=8";
}
extern "C" const char* __ubsan_default_options() { return "halt_on_error=1:print_stacktrace=1"; }

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  fuzz::Start({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (fuzz::target->Try(input) && !fuzz::has_mutated) fuzz::accepted.emplace_back(input);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  fuzz::Random random(seed);
  return fuzz::Mutated({reinterpret_cast<char*>(data), size}, random)
      .copy(reinterpret_cast<char*>(data), most);
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
