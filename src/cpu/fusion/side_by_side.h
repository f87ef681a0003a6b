#pragma once

#include <optional>
#include <vector>

#include "cpu/fusion/groups.h"
#include "passes/row_split.h"

// Threads that share every kernel of a recurrent cell or a small network meet every few microseconds, and
// pass their values back and forth. This finds the work that each could do alone, from start to end.

namespace millrace::cpu {

struct BatchPieces {
  passes::RowSplit split;
  int64_t count;
};

// For a computation whose results have the batch as their first axis. The pieces give the bits that the whole
// would. None unless they would also be quicker on this many workers.
std::optional<BatchPieces> FindBatchPieces(const ir::Computation& computation, int workers);
// The same for what LoopAlone gives.
std::optional<BatchPieces> FindLoopPieces(const ir::Computation& loop, int workers);

// A computation from the loop's operands to its last state.
ir::ComputationPtr LoopAlone(const ir::Instruction& loop);
// Whether the loop is of the kind that FindLoopPieces or PairLoops could take.
bool IsRecurrentCell(const ir::Instruction& loop);

// For a cell that has no rows to spare: how many threads should each run it all, sharing out only the columns
// of its products, and the most iterations. See Replica.
struct LoopReplicas {
  int count;
  int64_t iterations;
};
std::optional<LoopReplicas> FindReplicas(const ir::Instruction& loop, int workers);
// Whether it is a product whose columns replicas should share out.
bool IsWorthSharing(const ir::Instruction& x);

// Where two loops of about the same cost do not depend on each other, as in a bidirectional layer, moves the
// first to just before the second and sets its `runs_beside_next`.
void PairLoops(const Accesses& accesses, int workers, std::vector<Group>& groups);

}  // namespace millrace::cpu
