#pragma once

#include "gpu/emitter/kernel.h"

// The schedules. Each adds the steps for one group, and binds what it stores.

namespace millrace::gpu {

// Enough threads to hide the latency of memory on the largest GPUs: 256 for each of about 128
// multiprocessors.
inline constexpr int64_t kManyThreads = 1 << 15;
// The code for each of a thread's elements is written out, and this bounds the time to compile it.
inline constexpr int64_t kMostOperations = 512;

// For counts of operations, which unlike sizes have no bound.
constexpr int64_t SaturatedProduct(int64_t a, int64_t b) { return a > INT64_MAX / b ? INT64_MAX : a * b; }

// maps.cc
// How many neighbouring positions out of `size` a thread should take.
int64_t LanesFor(Scope& scope, const Group& group, int64_t size);
// Whether it is elementwise work and data movement alone.
inline bool IsMap(const Group& group) {
  return group.anchor == nullptr && group.row_length == 0 && !group.outputs.empty();
}
// How many of the first groups make one kernel: several if they are small maps that do not need each other.
size_t CountMapsTogether(std::span<const Group> groups);
void EmitMaps(Scope& scope, std::span<const Group> groups);
// Stores a value that would otherwise be computed where it is used.
void Materialize(Scope& scope, const Instruction* x);

// rows.cc
void EmitRows(Scope& scope, const Group& group);

// folds.cc
// Each element of the group's anchor combines `count` terms.
struct Fold {
  struct Term {
    std::string value;
    // If there is one, the value is multiplied by it.
    std::string factor;
    // Where this fails there is no term.
    std::string condition;
  };

  int64_t count;
  ir::Combiner combiner;
  FunctionRef<Term(Kernel&, const Index& position, const Index& term)> term;
};
void EmitFold(Scope& scope, const Group& group, const Fold& fold);
void EmitReduce(Scope& scope, const Group& group);

// products.cc
void EmitProduct(Scope& scope, const Group& group);

// windows.cc
Dims SizesOf(const ir::Window& window);
void EmitReduceWindow(Scope& scope, const Group& group);
void EmitSelectAndScatter(Scope& scope, const Instruction& x);

// updates.cc
void EmitConcatenate(Scope& scope, const Group& group);
void EmitDynamicUpdateSlice(Scope& scope, const Group& group);
void EmitScatter(Scope& scope, const Instruction& x);
void EmitScan(Scope& scope, const Instruction& x);

// top_k.cc
// The int32 positions of the `k` first of each row of `keys`, in the order of top-k.
View EmitTopK(Scope& scope, const Instruction* keys, int64_t k);

}  // namespace millrace::gpu
