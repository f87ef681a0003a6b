#pragma once

#include <cstdint>
#include <vector>

#include "ir/computation.h"

namespace millrace::passes {

// Up to this many elements, the interpreter is quicker than compiling a kernel (about 20 ns an element
// against 5 us an instruction), and comparing two literals costs no more than copying an instruction.
inline constexpr int64_t kSmallElements = 256;

// Whether two instructions would agree given the same operands. Small literals are compared by value, and
// large ones by where they lie.
bool SameOperation(const ir::Instruction& a, const ir::Instruction& b);

uint64_t HashLiteral(const Tensor& literal);
// Equal for instructions with the same operation whose operands have the same ids.
uint64_t HashOperation(const ir::Instruction& x);

// The instructions seen so far, for finding one that already computes the same value.
class SubexpressionTable {
 public:
  explicit SubexpressionTable(size_t expected);

  const ir::Instruction* Find(const ir::Instruction& x, uint64_t hash) const;
  void Insert(const ir::Instruction& x, uint64_t hash);

 private:
  struct Entry {
    uint64_t hash = 0;
    const ir::Instruction* instruction = nullptr;
  };

  // Open addressing, at most half full: a node-based set would allocate for each instruction.
  std::vector<Entry> entries_;
  size_t count_ = 0;
};

}  // namespace millrace::passes
