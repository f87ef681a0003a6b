#include "cuda/mock/grid.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/float_mode.h"
#include "cuda/mock/machine.h"

namespace mock {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;

enum class State { kReady, kAtBarrier, kAtShuffle, kDone };

struct Fiber {
  ucontext_t context;
  State state;
  // Two in turn, since a lane may offer its next value before the others have read the last.
  std::array<uint64_t, 2> offered;
  unsigned shuffles;
  alignas(16) char stack[kStackBytes];
};

// The machine's lock guards these.
void* kernel;
KernelHost* host;
std::array<uint64_t, kMostArguments> arguments;
size_t argument_count;
Fiber fibers[kMostThreads];
ucontext_t scheduler;

// Every parameter is an integer or a pointer, and the caller clears the stack, so more do no harm.
template <size_t... kIndex>
void CallWith(std::index_sequence<kIndex...> /*indices*/) {
  reinterpret_cast<void (*)(decltype(kIndex)...)>(kernel)(arguments[kIndex]...);
}

void CallKernel() {
  constexpr size_t kFew = 16;
  if (argument_count <= kFew) return CallWith(std::make_index_sequence<kFew>());
  CallWith(std::make_index_sequence<kMostArguments>());
}

void Yield(State state) {
  Fiber& fiber = fibers[host->thread];
  fiber.state = state;
  swapcontext(&fiber.context, &scheduler);
}

uint64_t Shuffle(uint64_t value, unsigned lane) {
  Fiber& fiber = fibers[host->thread];
  const unsigned turn = fiber.shuffles++ % 2;
  fiber.offered[turn] = value;
  Yield(State::kAtShuffle);
  return fibers[host->thread / kWarp * kWarp + lane].offered[turn];
}

// Lets the group go on if all of it waits in this way. A barrier does not wait for threads that have ended.
bool Release(std::span<Fiber> group, State state) {
  const auto count = [&](State s) {
    return std::count_if(group.begin(), group.end(), [&](const Fiber& fiber) { return fiber.state == s; });
  };
  const int64_t excused = state == State::kAtBarrier ? count(State::kDone) : 0;
  if (count(state) == 0 || count(state) + excused < std::ssize(group)) return false;
  for (Fiber& fiber : group) {
    if (fiber.state == state) fiber.state = State::kReady;
  }
  return true;
}

// Blocks differ in the order of their threads, so that a missing barrier shows either way.
unsigned ThreadInTurn(unsigned turn) { return host->block % 2 == 0 ? host->threads - 1 - turn : turn; }

void RunFibers() {
  const std::span block(fibers, host->threads);
  for (Fiber& fiber : block) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack, .ss_size = kStackBytes};
    makecontext(
        &fiber.context, [] { CallKernel(), Yield(State::kDone); }, 0);
    fiber.state = State::kReady;
    fiber.shuffles = 0;
  }
  for (bool goes_on = true; goes_on;) {
    for (unsigned turn = 0; turn < block.size(); ++turn) {
      host->thread = ThreadInTurn(turn);
      if (block[host->thread].state == State::kReady) swapcontext(&scheduler, &block[host->thread].context);
    }
    goes_on = Release(block, State::kAtBarrier);
    for (unsigned first = 0; first + kWarp <= block.size(); first += kWarp)
      goes_on |= Release(block.subspan(first, kWarp), State::kAtShuffle);
  }
  if (std::any_of(block.begin(), block.end(), [](const Fiber& fiber) { return fiber.state != State::kDone; }))
    Undefined("only part of a warp reached a shuffle");
}

}  // namespace

void RunGrid(void* function, KernelHost& its_host, bool has_barriers, unsigned blocks, unsigned threads,
             std::span<const uint64_t> values) {
  const millrace::ScopedFloatMode flushing;
  kernel = function;
  host = &its_host;
  argument_count = values.size();
  std::copy(values.begin(), values.end(), arguments.begin());
  // The compiler drops a barrier that guards nothing.
  *host = {0, 0, threads, blocks, [] {}, Shuffle};
  if (has_barriers) host->barrier = [] { Yield(State::kAtBarrier); };
  // Last first, since blocks have no order.
  for (host->block = blocks; host->block-- > 0;) {
    if (has_barriers) RunFibers();
    for (unsigned turn = 0; !has_barriers && turn < threads; ++turn) {
      host->thread = ThreadInTurn(turn);
      CallKernel();
    }
  }
}

}  // namespace mock
