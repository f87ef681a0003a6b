#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cpu/fusion/accesses.h"
#include "cpu/fusion/products.h"

namespace millrace::cpu {

// Rows up to this long are reduced inside a program. A few such rows of float32 still fit in L2.
inline constexpr int64_t kLongestRow = 8192;

// Instructions that run as one kernel, in this order: the product, the program, the reduction. A group with
// none of those is its root alone.
struct Group {
  struct Member {
    const ir::Instruction* instruction;
    // Whether something outside the group reads it.
    bool is_output;
  };

  // The last instruction, which decides when the group runs.
  const ir::Instruction* root = nullptr;
  std::unique_ptr<Product> product;
  // Elementwise instructions, copies, gathers and row reductions, in order.
  SmallVector<Member, 4> members;
  // For a scatter whose updates are rows that nothing else needs gathered: that gather.
  const ir::Instruction* gather = nullptr;
  // Whether the root is a reduction over other axes than short rows, of which no member can be a user.
  bool ends_in_reduction = false;
  // Whether its only output goes, in order, to the next group alone: as a product's left operand, or from a
  // product into row steps. Such groups may run as a chain, a few rows at a time.
  bool feeds_next = false;
  // Whether it and the next are loops that could run at the same time; see PairLoops.
  bool runs_beside_next = false;
  // The members' domain; see Program.
  int64_t rows = 0;
  int64_t columns = 1;
};

// In the order in which they run. Parameters, constants, views and whatever is dead or empty are in no group.
//
// An instruction can only join the earliest group that uses it. So every other user comes later, no cycle can
// form, and one pass from the results backwards decides everything.
std::vector<Group> FormGroups(const ir::Computation& computation, const Accesses& accesses);

// A line for each group that computes something, such as "[dot add] -> {tanh*}" or "4x8 {reduce divide*}". A
// star marks an output.
std::string ToString(const std::vector<Group>& groups);

}  // namespace millrace::cpu
