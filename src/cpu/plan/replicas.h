#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace millrace::cpu {

// One of a few threads that each run a whole loop, and only share out the columns of its products. That takes
// one message a product, where handing out tasks takes a round trip and more. No replica depends on another:
// what does not arrive in time, it computes itself, to the same bits. Only replica 0's results are used.
class Replica {
 public:
  static constexpr int kMostReplicas = 4;

  // What the replicas of one run have in common. Every product has a place of its own in `log`.
  struct Shared {
    struct alignas(64) Progress {
      std::atomic<int64_t> products = 0;
    };

    int count;
    std::byte* log;
    int64_t log_bytes;
    Progress progress[kMostReplicas];
  };

  Replica(Shared& shared, int index) : shared_(shared), index_(index) {}
  Replica(const Replica&) = delete;
  ~Replica();

  int index() const { return index_; }
  int count() const { return shared_.count; }

  // The place for the next product, in which each replica writes its own part. Null if the log is full.
  std::byte* Begin(int64_t bytes);
  void Publish() { shared_.progress[index_].products.store(products_, std::memory_order_release); }
  // Whether the other has written its part. It waits only for one that is at work on it.
  bool Await(int other) const;
  // Whether replica 0 has finished, so that this one has nobody left to help.
  bool IsUseless() const { return shared_.progress[0].products.load(std::memory_order_relaxed) == kFinished; }

 private:
  static constexpr int64_t kFinished = INT64_MAX;

  Shared& shared_;
  int index_;
  int64_t products_ = 0;
  int64_t log_used_ = 0;
};

}  // namespace millrace::cpu
