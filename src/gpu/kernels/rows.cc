#include <bit>

#include "gpu/kernels/kernels.h"

namespace millrace::gpu {
namespace {

// Up to this many elements of a row, a thread keeps its own in registers from one reduction to the next. For
// more it loops, and reads them again from the cache.
constexpr int64_t kMostInRegisters = 16;

// A team of neighbouring threads shares each row. It makes one pass for each reduction, and one for the
// outputs.
class Rows {
 public:
  Rows(Scope& scope, const Group& group)
      : kernel_(scope), group_(group), length_(group.row_length), rows_(group.size / length_) {
    lanes_ = std::min<int64_t>(LanesFor(scope, group, group.size), 4);
    while (length_ % lanes_ != 0) lanes_ /= 2;
    team_ = std::min<int64_t>(kBlockThreads, std::bit_ceil<uint64_t>(length_ / lanes_));
    // With rows to spare, a smaller team has more loads in flight, and a single warp needs no barrier.
    while (team_ > kWarpThreads && rows_ * team_ > 2 * kManyThreads &&
           2 * turns() * lanes_ <= kMostInRegisters)
      team_ /= 2;
  }

  void Emit() {
    const int64_t teams = kBlockThreads / team_;
    const int64_t blocks = CeilDiv(rows_, teams);
    const Index thread = kernel_.Variable("THREAD", kBlockThreads);
    row_ = kernel_.Within(kernel_.Variable("BLOCK", blocks) * teams + thread / team_, rows_);
    seat_ = thread % team_;
    kernel_.set_lanes(lanes_);
    for (const Instruction* x : group_.members) {
      if (RowLength(*x) > 0) Reduce(*x);
    }
    ForEachTurn([&](const Indices& positions, const std::string& condition) {
      kernel_.If(Both(row_.condition, condition),
                 [&] { kernel_.StoreOutputs(group_, group_.size, positions); });
    });
    kernel_.set_lanes(1);
    kernel_.If(Both(row_.condition, kernel_.Text(seat_) + " == 0"), [&] {
      kernel_.StoreOutputs(group_, rows_, {&row_.index, 1});
    });
    kernel_.Launch(blocks, kBlockThreads, group_.size * group_.weight);
  }

 private:
  int64_t turns() const { return CeilDiv(length_, team_ * lanes_); }

  void ForEachTurn(FunctionRef<void(const Indices& positions, const std::string& condition)> body) {
    const auto take = [&](const Index& turn) {
      const Guarded column = kernel_.Within((turn * team_ + seat_) * lanes_, length_);
      body(Lanes(row_.index * length_ + column.index, lanes_), column.condition);
    };
    const int64_t elements = turns() * lanes_;
    if (elements > kMostInRegisters || elements * group_.weight > kMostOperations)
      return kernel_.For(turns(), 4, take);
    for (int64_t turn = 0; turn < turns(); ++turn) take(turn);
  }

  void Reduce(const Instruction& x) {
    const ir::Combiner combiner = x.attributes.combiner;
    const std::string total = kernel_.Mutable(TypeName(x.type.dtype), Identity(combiner, x.type.dtype));
    ForEachTurn([&](const Indices& positions, const std::string& condition) {
      std::string sum = total;
      for (const Index& position : positions)
        sum = Combine(combiner, sum, kernel_.Element(x.operands[0], position));
      kernel_.Line("{} = {};", total, Choose(condition, sum, total));
    });
    kernel_.Define(&x, row_.index, kernel_.CombineAcross({total}, x.type.dtype, combiner, team_, 1)[0]);
  }

  Kernel kernel_;
  const Group& group_;
  const int64_t length_;
  const int64_t rows_;
  int64_t lanes_;
  int64_t team_;
  Guarded row_;
  Index seat_;
};

}  // namespace

void EmitRows(Scope& scope, const Group& group) { Rows(scope, group).Emit(); }

}  // namespace millrace::gpu
