#pragma once

#include <vector>

#include "cpu/plan/frame.h"

namespace millrace::cpu {

// bases[buffer] = bases[at.buffer] + at.offset, done in order at the start of a run.
struct Placement {
  BufferId buffer;
  Address at;
};

struct MemoryLayout {
  size_t buffer_count = 0;
  int64_t arena_bytes = 0;
  std::vector<Placement> placements;
};

// Tracks when each buffer is in use as a plan's calls are listed, and then decides where each lies. Time is
// the position of a call. A buffer that has been placed in another lives and dies with it.
class Memory {
 public:
  Memory();

  BufferId Allocate(int64_t bytes);
  // An argument or a result: the run supplies its base.
  BufferId External(int64_t bytes);
  // A kernel sets its base, to somewhere in `buffer`.
  BufferId WindowOn(BufferId buffer);

  // These speak of the call that is being listed, until EndCall.
  void Touch(BufferId buffer);
  // The call is the first to write `out`, and still works if that lies on `in`, which has the same size.
  void AllowOverwrite(BufferId out, BufferId in);
  // The same, for a call that only copies `in`, ahead of calls that update the copy.
  void AllowSkippingCopy(BufferId out, BufferId in);
  void NoteMayFail() { last_failure_ = now_; }
  void EndCall() { ++now_; }

  // Buffers are local to the loop body or branch in which they were allocated.
  struct Region {
    int outer;
    int start;
    size_t first_touch;
  };
  Region Enter();
  void Leave(const Region& region) { region_ = region.outer; }
  // After a loop's last call: whatever it used from before its start must last through every iteration.
  void Repeat(const Region& region);

  bool Overlap(BufferId a, BufferId b) { return Root(a) == Root(b); }
  // Whether the view is all of a buffer that lies in no other, in order.
  bool IsWhole(const View& view) const;
  // Whether it is also this region's own, and so may still be placed anywhere.
  bool IsMovable(const View& view) const;

  void Place(BufferId buffer, Address at);
  // Keeps a movable buffer for one Claim.
  void Reserve(BufferId buffer) { records_[buffer].is_reserved = true; }
  // Has a reserved `value` made directly in `target`, and with it the values that it overwrites in turn. Does
  // nothing and returns false if `occupant`, which may be in the same memory, is needed for longer.
  bool Claim(BufferId target, BufferId value, BufferId occupant);

  MemoryLayout Finish();

 private:
  struct Record {
    int64_t bytes = 0;
    bool is_external = false;
    bool is_reserved = false;
    // Towards the outermost buffer that it lies in; itself if there is none.
    BufferId root = 0;
    int region = 0;
    // The first and last calls that touch it.
    int first = INT32_MAX;
    int last = -1;
    // What the call at `overwrite_time` may put it on.
    int overwrite_time = -1;
    bool starts_as_copy = false;
    SmallVector<BufferId, 4> may_overwrite;
  };

  BufferId Root(BufferId buffer);
  bool IsMovable(BufferId buffer) const;
  std::span<const BufferId> Overwritable(BufferId buffer) const;
  void OverwriteInPlace();

  std::vector<Record> records_;
  std::vector<Placement> placements_;
  std::vector<BufferId> touches_;
  int now_ = 0;
  int last_failure_ = -1;
  int region_ = 0;
  int region_count_ = 1;
};

}  // namespace millrace::cpu
