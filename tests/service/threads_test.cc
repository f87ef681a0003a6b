// All that the service's threads share. `./dev tsan` runs these under ThreadSanitizer too.

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "service/allocation_tracker.h"
#include "service/replica_group.h"
#include "service/work_queue.h"
#include "support/errors.h"

namespace millrace::service {
namespace {

using testing::FailsWith;

constexpr int kThreads = 4;

void OnThreads(const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(body, i);
  for (std::thread& thread : threads) thread.join();
}

Allocation Pair(int value) {
  return {{0}, {Buffers::TupleOf({Tensor::Scalar(value), Tensor::Scalar(-value)})}};
}

TEST(Handles, ManyThreadsRegisterResolveAndUnregister) {
  AllocationTracker tracker;
  const uint64_t shared = tracker.Register(Pair(7));
  OnThreads([&](int /*thread*/) {
    for (int i = 0; i < 200; ++i) {
      const uint64_t own = tracker.Register(Pair(i));
      const std::vector<uint64_t> parts = tracker.DeconstructTuple(i % 2 == 0 ? own : shared);
      tracker.Unregister(own);
      EXPECT_EQ(std::as_const(tracker).Resolve(parts[1])->replicas[0].leaf().item<int>(),
                i % 2 == 0 ? -i : -7);
      for (const uint64_t part : parts) tracker.Unregister(part);
    }
  });
  EXPECT_EQ(tracker.size(), 1);
}

TEST(Handles, AResolvedBufferSurvivesARacingUnregister) {
  AllocationTracker tracker;
  std::vector<uint64_t> handles;
  for (int i = 0; i < 300; ++i) handles.push_back(tracker.Register(Pair(i)));
  std::atomic<int> removed = 0;
  OnThreads([&](int /*thread*/) {
    for (int i = 0; i < std::ssize(handles); ++i) {
      try {
        const std::shared_ptr<const Allocation> held = tracker.Resolve(handles[i]);
        std::this_thread::yield();
        EXPECT_EQ(held->replicas[0].element(0).leaf().item<int>(), i);
        tracker.Unregister(handles[i]);
        EXPECT_EQ(held->replicas[0].element(1).leaf().item<int>(), -i);
        ++removed;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Code::kNotFound);
      }
    }
  });
  EXPECT_EQ(removed, handles.size());
}

// Passes a number round the ring, each replica adding 1. Returns the last that it got.
int PassRound(const Replica& self, int rounds) {
  int number = 0;
  for (int round = 0; round < rounds; ++round) {
    self.rendezvous.Send(self.id, (self.id + 1) % kThreads, round, Tensor::Scalar(number + 1));
    number = self.rendezvous.Receive((self.id + kThreads - 1) % kThreads, self.id, round).item<int>();
  }
  return number;
}

TEST(ReplicaGroup, RunsOnWorkQueues) {
  ReplicaGroup group(kThreads);
  std::vector<int> numbers(kThreads);
  WorkQueue queues[kThreads];
  OnThreads([&](int id) {
    queues[id].Push(
        [&, id] { group.Run(id, [&](const Replica& self) { numbers[id] = PassRound(self, 50); }); });
  });
  group.Wait();
  EXPECT_EQ(numbers, std::vector(kThreads, 50));
}

TEST(ReplicaGroup, TheFirstFailureIsEveryones) {
  ReplicaGroup group(kThreads);
  OnThreads([&](int id) {
    group.Run(id, [](const Replica& self) {
      PassRound(self, self.id == 2 ? 10 : 1000);
      Fail(Code::kResourceExhausted, "no memory");
    });
  });
  EXPECT_TRUE(FailsWith(Code::kResourceExhausted, "replica 2: no memory", [&] { group.Wait(); }));
}

TEST(ReplicaGroup, ACycleOfWaitsIsAnError) {
  ReplicaGroup group(kThreads);
  OnThreads([&](int id) {
    group.Run(id, [](const Replica& self) { self.rendezvous.Receive((self.id + 1) % kThreads, self.id, 0); });
  });
  EXPECT_TRUE(FailsWith(Code::kAborted, "never reaches", [&] { group.Wait(); }));
}

}  // namespace
}  // namespace millrace::service
