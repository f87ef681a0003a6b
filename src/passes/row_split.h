#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/computation.h"

namespace millrace::passes {

// Where the rows of a batch lie in an array. The axis may hold more than the rows: it is then some count of
// batches one after another, in which each row takes `inner` positions.
struct RowAxis {
  // -1 for an array that is the same for all rows.
  int axis = -1;
  int64_t inner = 1;

  bool has_rows() const { return axis >= 0; }
  friend bool operator==(const RowAxis&, const RowAxis&) = default;
};

// A proof that each row of a computation's results depends only on the same row of its arguments, so that
// pieces of the batch can be computed apart. The computation must outlive it.
class RowSplit {
 public:
  // None if rows meet anywhere, or pass through an instruction that this does not follow.
  static std::optional<RowSplit> Find(const ir::Computation& computation, int64_t rows,
                                      std::span<const RowAxis> results);

  const ir::Computation& computation() const { return *computation_; }
  int64_t rows() const { return rows_; }
  // For any instruction of the computation or of its loops.
  RowAxis operator[](const ir::Instruction* x) const;

  // The computation on `count` rows. Its checks lose their details, which would describe only the piece.
  ir::ComputationPtr Piece(int64_t count) const { return Narrow(*computation_, count); }

 private:
  RowSplit(const ir::Computation& computation, int64_t rows) : computation_(&computation), rows_(rows) {}

  bool Demand(const ir::Instruction* x, RowAxis place);
  bool Follow(const ir::Computation& computation);
  bool FollowLoop(const ir::Instruction& loop);
  bool FollowRows(const ir::Instruction& x, RowAxis place);
  bool FollowReshape(const ir::Instruction& x, RowAxis place);
  // The first `count` operands have their rows at `place`, and the others have none.
  bool DemandFirst(const ir::Instruction& x, size_t count, RowAxis place);
  ir::ComputationPtr Narrow(const ir::Computation& computation, int64_t count) const;

  const ir::Computation* computation_;
  int64_t rows_;
  // Of all that the results and checks depend on.
  std::unordered_map<const ir::Instruction*, RowAxis> places_;
};

}  // namespace millrace::passes
