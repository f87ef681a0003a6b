#include "passes/subexpressions.h"

#include <bit>

#include "base/hash.h"

namespace millrace::passes {

uint64_t HashLiteral(const Tensor& literal) {
  if (literal.size() > kSmallElements) return std::bit_cast<uintptr_t>(literal.bytes());
  if (literal.dtype() != DType::kString) {
    return StringHash()({reinterpret_cast<const char*>(literal.bytes()), literal.byte_size()});
  }
  uint64_t hash = 0;
  for (const TString& text : literal.values<TString>()) hash = HashMix(hash, StringHash()(text));
  return hash;
}

bool SameOperation(const ir::Instruction& a, const ir::Instruction& b) {
  if (a.opcode != b.opcode || a.type != b.type || a.attributes != b.attributes) return false;
  return a.literal.size() > kSmallElements ? a.literal.bytes() == b.literal.bytes()
                                           : Identical(a.literal, b.literal);
}

uint64_t HashOperation(const ir::Instruction& x) {
  uint64_t hash = HashMix(static_cast<uint64_t>(x.opcode) << 8 | static_cast<uint64_t>(x.type.dtype), 0);
  for (const ir::Instruction* operand : x.operands) hash = HashMix(hash, operand->id);
  for (const int64_t size : x.type.dims) hash = HashMix(hash, size);
  for (const int64_t dimension : x.attributes.dimensions) hash = HashMix(hash, dimension);
  for (const ir::WindowDim& w : x.attributes.window) hash = HashMix(hash, w.pad_low);
  return HashMix(hash, x.literal ? HashLiteral(x.literal) : x.attributes.number);
}

SubexpressionTable::SubexpressionTable(size_t expected) : entries_(std::bit_ceil(2 * expected + 2)) {}

const ir::Instruction* SubexpressionTable::Find(const ir::Instruction& x, uint64_t hash) const {
  for (size_t at = hash;; ++at) {
    const Entry& entry = entries_[at & (entries_.size() - 1)];
    if (entry.instruction == nullptr) return nullptr;
    if (entry.hash == hash && entry.instruction->operands == x.operands &&
        SameOperation(*entry.instruction, x)) {
      return entry.instruction;
    }
  }
}

void SubexpressionTable::Insert(const ir::Instruction& x, uint64_t hash) {
  if (2 * (count_ + 1) > entries_.size()) {
    SubexpressionTable larger(count_ + 1);
    for (const Entry& entry : entries_) {
      if (entry.instruction != nullptr) larger.Insert(*entry.instruction, entry.hash);
    }
    *this = std::move(larger);
  }
  size_t at = hash;
  while (entries_[at & (entries_.size() - 1)].instruction != nullptr) ++at;
  entries_[at & (entries_.size() - 1)] = {hash, &x};
  ++count_;
}

}  // namespace millrace::passes
