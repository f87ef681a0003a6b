#include <algorithm>
#include <bit>

#include "cpu/fusion/products.h"
#include "gpu/kernels/product.h"

namespace millrace::gpu {
namespace {

// About one for each multiprocessor of a large GPU.
constexpr int64_t kManyBlocks = 128;
// A thread reads this many neighbours at once, from memory and from a tile. The prelude has the same number.
constexpr int64_t kRun = 4;
// Splitting the depth between blocks costs a launch, which is about four turns of the loop.
constexpr int64_t kLeastTurnsOfPart = 4;

// A block makes `rows` by `columns` of the result. In each turn, each of its teams takes `steps` of the
// depth.
struct Tiling {
  int64_t rows;
  int64_t columns;
  int64_t steps;
  int64_t teams = 1;

  // 8 by 8 sums make 16 products of each element that a thread reads, but take half of its registers.
  static int64_t OfThread(int64_t side) { return side == 128 ? 8 : 4; }
  int64_t team_threads() const { return rows / OfThread(rows) * (columns / OfThread(columns)); }
  int64_t depth() const { return steps * teams; }
  int64_t Blocks(const Product& p) const {
    return p.batches * CeilDiv(p.rows, rows) * CeilDiv(p.columns, columns);
  }
};

// The largest tile that leaves work for every multiprocessor. Two turns' tiles take at most 37 KB.
Tiling ChooseTiling(const Product& p) {
  const bool is_narrow = ElementSize(p.x.type.dtype) <= 4;
  const int64_t steps = is_narrow && p.depth > 8 ? 16 : 8;
  const auto side = [](int64_t extent, int64_t most) {
    return std::clamp<int64_t>(std::bit_ceil<uint64_t>(extent), 32, most);
  };
  const Tiling large = {side(p.rows, 128), side(p.columns, 128), steps};
  if (is_narrow && large.Blocks(p) >= 2 * kManyBlocks) return large;
  const Tiling medium = {side(p.rows, 64), side(p.columns, 64), steps};
  if (medium.Blocks(p) >= kManyBlocks) return medium;
  // So small a product takes as long as its turns do, and four teams make a quarter as many.
  return {32, 32, steps, is_narrow && p.depth > 32 ? 4 : 1};
}

// Calls `body` on each stretch of lanes that share a condition, under that condition.
void ForEachStretch(Kernel& kernel, const std::vector<Guarded>& lanes,
                    FunctionRef<void(size_t first, const Indices&)> body) {
  for (size_t first = 0; first < lanes.size();) {
    Indices positions;
    for (size_t i = first; i < lanes.size() && lanes[i].condition == lanes[first].condition; ++i)
      positions.push_back(lanes[i].index);
    kernel.set_lanes(positions.size() == kRun ? kRun : 1);
    kernel.If(lanes[first].condition, [&] { body(first, positions); });
    first += positions.size();
  }
}

class TiledProduct {
 public:
  TiledProduct(Scope& scope, const Product& product)
      : kernel_(scope), p_(product), dtype_(product.x.type.dtype), tile_(ChooseTiling(product)) {
    const int64_t all_turns = CeilDiv(p_.depth, tile_.depth());
    const int64_t parts =
        std::max<int64_t>(1, std::min(kManyBlocks / tile_.Blocks(p_), all_turns / kLeastTurnsOfPart));
    turns_ = CeilDiv(all_turns, parts);
    parts_ = CeilDiv(all_turns, turns_);
  }

  // Into how many parts the depth is split.
  int64_t parts() const { return parts_; }

  // `store` is given finished sums, and their positions in an array of a result for each part.
  void Emit(FunctionRef<void(Kernel&, const Indices& positions, const Names& sums)> store) {
    const Dims grid = {parts_, p_.batches, CeilDiv(p_.rows, tile_.rows), CeilDiv(p_.columns, tile_.columns)};
    block_ = Coordinates(kernel_.Variable("BLOCK", ElementCount(grid)), grid);
    thread_ = kernel_.Variable("THREAD", threads());
    seat_ =
        Coordinates(thread_, {tile_.teams, tile_.rows / OfThread(kLeft), tile_.columns / OfThread(kRight)});
    shared_ = kernel_.Shared(dtype_, 2 * (TileSize(kLeft) + TileSize(kRight)));
    kernel_.Line("{} sums[{}][{}] = {{}};", TypeName(dtype_), OfThread(kLeft), OfThread(kRight));
    kernel_.For(turns_ + 1, 1, [&](const Index& turn) { Turn(turn); });
    if (tile_.teams > 1) {
      kernel_.Line("AddTeams(sums, {});", shared_);
      Finish(0, seat_[1] * kRun + seat_[0], store);
    } else {
      kernel_.For(OfThread(kLeft), OfThread(kLeft),
                  [&](const Index& i) { Finish(i, InTile(kLeft, i), store); });
    }
    kernel_.Launch(ElementCount(grid), static_cast<int>(threads()), cpu::Flops(p_.x));
  }

 private:
  enum Side { kLeft, kRight };
  // An element on its way from memory to a tile.
  struct Fetched {
    std::string value;
    Index place;
  };

  int64_t threads() const { return tile_.team_threads() * tile_.teams; }
  int64_t Width(Side side) const { return side == kLeft ? tile_.rows : tile_.columns; }
  int64_t OfThread(Side side) const { return Tiling::OfThread(Width(side)); }
  // The padding spreads a column over the banks of shared memory.
  int64_t Pitch(Side side) const { return Width(side) + kRun; }
  int64_t TileSize(Side side) const { return tile_.depth() * Pitch(side); }
  Index TileStart(Side side, const Index& turn) const {
    return turn % 2 * TileSize(side) + (side == kLeft ? 0 : 2 * TileSize(kLeft));
  }
  // The row or column of the tile that is a thread's own number `i`.
  Index InTile(Side side, const Index& i) const {
    return seat_[1 + side] * kRun + i / kRun * (Width(side) / 2) + i % kRun;
  }

  // Loads for one turn are in flight while the tiles of the turn before are multiplied.
  void Turn(const Index& turn) {
    const std::string is_fetching = fmt::format("{} < {}", kernel_.Text(turn), turns_);
    std::vector<Fetched> fetched;
    for (const Side side : {kLeft, kRight}) Fetch(side, turn, is_fetching, fetched);
    kernel_.If(kernel_.Text(turn) + " > 0", [&] {
      const auto mine = [&](Side side) {
        return kernel_.Text(TileStart(side, turn + 1) + seat_[0] * (tile_.steps * Pitch(side)) +
                            InTile(side, 0));
      };
      const std::string left = mine(kLeft);
      kernel_.Line("MultiplyTiles<{}, {}, {}, {}, {}>(sums, {} + {}, {} + {});", OfThread(kLeft),
                   OfThread(kRight), tile_.rows, tile_.columns, tile_.steps, shared_, left, shared_,
                   mine(kRight));
    });
    kernel_.If(is_fetching, [&] {
      for (const Fetched& element : fetched)
        kernel_.Line("{}[{}] = {};", shared_, kernel_.Text(element.place), element.value);
    });
    kernel_.Line("BARRIER();");
  }

  bool IsContiguousInDepth(Side side) const {
    const Instruction& operand = *p_.x.operands[side];
    const bool is_last = FastAxis(operand) == operand.type.rank() - 1;
    return is_last == (side == kLeft);
  }

  Guarded InOperand(Side side, const Index& across, const Index& step) {
    const Guarded line =
        kernel_.Within(block_[2 + side] * Width(side) + across, side == kLeft ? p_.rows : p_.columns);
    const Guarded depth = kernel_.Within(step, p_.depth);
    const Guarded at = side == kLeft ? p_.InLeft(kernel_, block_[1], line.index, depth.index)
                                     : Guarded{p_.InRight(block_[1], depth.index, line.index)};
    return {at.index, Both(Both(line.condition, depth.condition), at.condition)};
  }

  // The block's threads sweep a tile in the order in which the operand lies in memory. Gives where an element
  // of that sweep is, across the tile and along its depth. Going deeper than one team's steps at a time would
  // make a warp's stores meet in the same banks.
  std::pair<Index, Index> Swept(Side side, int64_t own_element, int64_t run) const {
    const Index element = (thread_ + own_element / run * threads()) * run + own_element % run;
    if (!IsContiguousInDepth(side)) return {element % Width(side), element / Width(side)};
    const Indices at = Coordinates(element, {tile_.teams, Width(side), tile_.steps});
    return {at[1], at[0] * tile_.steps + at[2]};
  }

  void Fetch(Side side, const Index& turn, const std::string& is_fetching, std::vector<Fetched>& fetched) {
    const int64_t count = Width(side) * tile_.depth() / threads();
    const int64_t run = std::min(count, kRun);
    const size_t start = fetched.size();
    for (int64_t i = 0; i < count; ++i) {
      const auto [across, step] = Swept(side, i, run);
      fetched.push_back({kernel_.Mutable(TypeName(dtype_), Zero(dtype_)),
                         TileStart(side, turn) + step * Pitch(side) + across});
    }
    kernel_.If(is_fetching, [&] {
      const Index first_step =
          (block_[0] * turns_ + kernel_.Variable(kernel_.Text(turn), turns_)) * tile_.depth();
      for (int64_t i = 0; i < count; i += run) {
        std::vector<Guarded> lanes;
        for (int64_t lane = 0; lane < run; ++lane) {
          const auto [across, step] = Swept(side, i + lane, run);
          lanes.push_back(InOperand(side, across, first_step + step));
        }
        ForEachStretch(kernel_, lanes, [&](size_t lane, const Indices& positions) {
          for (const Index& position : positions) {
            kernel_.Line("{} = {};", fetched[start + i + lane++].value,
                         kernel_.Element(p_.x.operands[side], position));
          }
        });
      }
    });
  }

  // Hands over sums[i], which is that row of the tile.
  void Finish(const Index& i, const Index& tile_row,
              FunctionRef<void(Kernel&, const Indices&, const Names&)> store) {
    const Guarded row = kernel_.Within(block_[2] * tile_.rows + tile_row, p_.rows);
    for (int64_t j = 0; j < OfThread(kRight); j += kRun) {
      std::vector<Guarded> lanes;
      for (const Index& tile_column : Lanes(InTile(kRight, j), kRun)) {
        const Guarded column = kernel_.Within(block_[3] * tile_.columns + tile_column, p_.columns);
        lanes.push_back({block_[0] * p_.x.type.size() + p_.InResult(block_[1], row.index, column.index),
                         Both(row.condition, column.condition)});
      }
      ForEachStretch(kernel_, lanes, [&](size_t lane, const Indices& positions) {
        Names sums(positions.size());
        for (std::string& sum : sums) sum = fmt::format("sums[{}][{}]", kernel_.Text(i), j + lane++);
        store(kernel_, positions, sums);
      });
    }
  }

  Kernel kernel_;
  const Product& p_;
  const DType dtype_;
  const Tiling tile_;
  int64_t turns_;
  int64_t parts_;
  // The part, batch, and tile's row and column.
  Indices block_;
  Index thread_;
  // The team, and the row and column in it.
  Indices seat_;
  std::string shared_;
};

}  // namespace

void EmitTiledProduct(Scope& scope, const Group& group, const Product& product) {
  TiledProduct tiles(scope, product);
  if (tiles.parts() == 1) {
    return tiles.Emit([&](Kernel& kernel, const Indices& positions, const Names& sums) {
      for (size_t i = 0; i < sums.size(); ++i) kernel.Define(group.anchor, positions[i], sums[i]);
      kernel.StoreOutputs(group, group.size, positions);
    });
  }
  const View parts = scope.plan.Allocate(product.x.type.dtype, {tiles.parts(), group.size});
  tiles.Emit([&](Kernel& kernel, const Indices& positions, const Names& sums) {
    kernel.Store(parts, positions, sums);
  });
  const auto term = [&](Kernel& kernel, const Index& position, const Index& part) {
    return Fold::Term{kernel.Load(parts, part * group.size + position)};
  };
  EmitFold(scope, group, {tiles.parts(), ir::Combiner::kAdd, term});
}

}  // namespace millrace::gpu
