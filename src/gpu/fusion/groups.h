#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "gpu/fusion/traits.h"

namespace millrace::gpu {

// Instructions that run as one kernel. It computes each member where a user asks for an element of it, and
// loads everything else.
struct Group {
  // The last instruction, which decides when the group runs.
  const Instruction* root = nullptr;
  // In order. A cheap instruction may be a member of several groups.
  std::vector<const Instruction*> members;
  // The members that go to memory, and a check. There are none if the root has a kernel of its own, such as a
  // scatter's.
  std::vector<const Instruction*> outputs;
  // A product, a window, or a reduction of other axes than the last. Its elements decide which thread gets
  // which position, and the members after it are its epilogue.
  const Instruction* anchor = nullptr;
  // The positions, and with reductions of rows the length of those. An output has an element for each
  // position or for each row.
  int64_t size = 0;
  int64_t row_length = 0;
  // Roughly the operations for one position.
  int weight = 0;
};

// For a check, the size of its predicate.
int64_t OutputSize(const Instruction& x);

// Whether one uses what the other stores.
bool Needs(const Group& group, const Group& earlier);

// Groups for what `results` and the checks need, in the order in which they run. A product that `is_vendors`
// stays alone, with its operands in memory.
//
// An instruction that goes to memory can only join the earliest group that uses it. So every other user comes
// later, and one pass from the results backwards decides everything.
std::vector<Group> FormGroups(const ir::Computation& computation, std::span<const Instruction* const> results,
                              FunctionRef<bool(const Instruction&)> is_vendors);

// A line for each group, such as "[dot] add tanh*" or "4x8 reduce divide*". Views are left out, brackets mark
// the anchor, and a star an output.
std::string ToString(const std::vector<Group>& groups);

}  // namespace millrace::gpu
