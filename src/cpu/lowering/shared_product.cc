#include "cpu/lowering/shared_product.h"

#include "cpu/plan/replicas.h"

namespace millrace::cpu {

// Each part starts a cache line, so that no line has two writers.
int64_t SharedProduct::LogBytes(int64_t output_bytes) {
  return RoundUp(output_bytes, kBufferAlignment) + Replica::kMostReplicas * kBufferAlignment;
}

void SharedProduct::Run(const Operands& operands, Frame& frame) const {
  Replica& replica = *frame.replica;
  const int64_t log_bytes = LogBytes(rows_ * columns_ * elements_.size());
  std::byte* log = replica.Begin(log_bytes);
  if (log == nullptr) return product_.Run(operands, frame.workers);
  // The callback may write elsewhere too, so each replica calls it on the whole.
  Operands sums = operands;
  sums.epilogue.on_block = nullptr;
  for (int turn = 0; turn < replica.count(); ++turn) {
    const int owner = (replica.index() + turn) % replica.count();
    const Range part = Piece(columns_, product_.column_unit(), replica.count(), owner);
    auto* out = static_cast<std::byte*>(elements_.At(operands.out, part.first));
    std::byte* logged = log + elements_.AlignedBytes(rows_ * part.first) + owner * kBufferAlignment;
    if (turn > 0 && replica.Await(owner)) {
      copy_(out, logged, {rows_, part.count, part.count, 1, columns_});
    } else if (turn > 0 && replica.IsUseless()) {
      frame.next = SIZE_MAX;
      return;
    } else if (turn > 0) {
      product_.RunColumns(sums, part.first, part.count);
    } else {
      // These lines are still in the cache of whoever read them in the last run.
      for (int64_t i = 0; i < rows_ * part.count * elements_.size(); i += kBufferAlignment) logged[i] = {};
      product_.RunColumns(sums, part.first, part.count);
      copy_(logged, out, {rows_, part.count, columns_, 1, part.count});
      replica.Publish();
    }
  }
  elements_.Announce(operands, 0, rows_, columns_, columns_, 0);
}

}  // namespace millrace::cpu
