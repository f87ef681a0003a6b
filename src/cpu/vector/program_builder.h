#pragma once

#include <span>
#include <vector>

#include "cpu/vector/program.h"

namespace millrace::cpu {

// Chooses a program's steps, joins common pairs of them, and gives each value its place in the tiles.
class ProgramBuilder {
 public:
  using Value = int;

  ProgramBuilder(int64_t rows, int64_t columns);

  // An array of the domain's size, or with one element a row. Where `may_splat`, the value may stay one
  // element that stands for all, which only Apply accepts.
  Value Load(const View& view, bool may_splat);
  // The result of a gather, of `size` elements, from a dense table.
  Value Look(const Gather& gather, int64_t size, const View& table, Address indices);
  // `size` is that of the domain, or its rows.
  Value Apply(const Operation& operation, int64_t size, std::span<const Value> operands);
  Value ReduceRows(ir::Combiner combiner, DType dtype, Value value);
  Value BroadcastRows(Value value, bool may_splat);
  // Densely, and once at most for each value.
  void Store(Value value, Address address);
  // Makes RunTile return this value, and take tiles of `tile_rows`.
  void Keep(Value value, int64_t tile_rows);

  Program Finish();
  // After Finish: whether `stored` may be written over the dense array that `loaded` was read from.
  bool MayOverwrite(Value stored, Value loaded) const;

 private:
  using Kind = Program::Kind;

  struct Node {
    Program::Step step;
    // Of an elementwise step.
    Operation operation = {ir::Opcode::kParameter, DType::kInvalid, DType::kInvalid};
    int arity = 0;
    bool is_vector = false;
    // Whether it has been joined to its user.
    bool is_dropped = false;
    // Of a strided load: after how many elements it repeats, or 0.
    int64_t period = 0;
    // Of a strided or gathered load: how many elements at a time lie side by side, or 0.
    int64_t run_length = 0;
    int uses = 0;
    Value last_use = 0;
    int64_t block_cycles = 0;
  };

  // Marks a value whose one element stands for a whole tile.
  static constexpr Value kSplatMark = 1 << 14;

  Value Add(Kind kind, int64_t element_size, int64_t width, std::span<const Value> operands = {});
  bool IsOneRowATile() const;
  void JoinPair(Node& outer);
  void JoinRotation(Node& outer);
  void FindLifetimes();
  int AssignHomes();
  int64_t FindRepeats();
  int64_t FindRunLength() const;
  int64_t ChooseTileRows(int homes, int64_t unit) const;
  void SpreadPrefetches();

  Program program_;
  std::vector<Node> nodes_;
  Value kept_ = -1;
};

}  // namespace millrace::cpu
