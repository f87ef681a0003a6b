#include "cpu/vector/program_builder.h"

#include <algorithm>
#include <numeric>

#include "cpu/target.h"

namespace millrace::cpu {
namespace {

using ir::Opcode;

// Elements in a tile. Starting a step costs about 20 cycles, which a tile of the least size still repays;
// past the most there is nothing left to gain.
constexpr int64_t kLeastTile = 256;
constexpr int64_t kMostTile = 2048;

// Rough cycles for a block of elements.
int64_t BlockCycles(const Operation& operation, bool is_vector) {
  const Opcode opcode = operation.opcode;
  const bool is_function = (opcode >= Opcode::kCbrt && opcode <= Opcode::kLgamma) ||
                           opcode == Opcode::kPower || opcode == Opcode::kAtan2 ||
                           opcode == Opcode::kRemainder;
  const bool divides = opcode == Opcode::kDivide || opcode == Opcode::kSqrt || opcode == Opcode::kRsqrt;
  const int64_t cycles = is_function ? 24 : divides ? 8 : 3;
  return cycles * (is_vector ? CeilDiv(ElementSize(operation.operand), 4) : 12);
}

}  // namespace

ProgramBuilder::ProgramBuilder(int64_t rows, int64_t columns) {
  program_.rows_ = rows;
  program_.columns_ = columns;
  nodes_.reserve(8);
}

ProgramBuilder::Value ProgramBuilder::Add(Kind kind, int64_t element_size, int64_t width,
                                          std::span<const Value> operands) {
  Invariant(nodes_.size() < Program::kMostSteps, "a fused group fits in a program");
  Node& node = nodes_.emplace_back();
  node.step = {.kind = kind,
               .element_size = static_cast<int32_t>(element_size),
               .width = static_cast<int32_t>(width),
               .copy = BlockCopyFor(element_size)};
  node.block_cycles = kind == Kind::kSplat ? 0 : element_size;
  for (const Value operand : operands) {
    if ((operand & kSplatMark) != 0) node.step.detail |= 1 << node.arity;
    node.step.operands[node.arity++] = static_cast<int16_t>(operand & ~kSplatMark);
    ++nodes_[operand & ~kSplatMark].uses;
  }
  return static_cast<Value>(nodes_.size() - 1);
}

bool ProgramBuilder::IsOneRowATile() const {
  return program_.rows_ == 1 || 2 * program_.columns_ > kMostTile;
}

ProgramBuilder::Value ProgramBuilder::Load(const View& view, bool may_splat) {
  const Kind kind = may_splat && view.layout.is_splat() ? Kind::kSplat
                    : view.layout.is_dense()            ? Kind::kDense
                                                        : Kind::kStrided;
  const Value value = Add(kind, view.element_size(), view.size() / program_.rows_);
  nodes_[value].step.input = view.address();
  if (kind == Kind::kStrided) {
    nodes_[value].step.reader = static_cast<int16_t>(program_.readers_.size());
    program_.readers_.emplace_back(view.layout, view.element_size());
    const StridedAxes axes = view.layout.Merged();
    if (axes[0].stride == 0) nodes_[value].period = view.size() / axes[0].size;
    if (axes.back().stride == 1) nodes_[value].run_length = axes.back().size;
  }
  return kind == Kind::kSplat ? value | kSplatMark : value;
}

ProgramBuilder::Value ProgramBuilder::Look(const Gather& gather, int64_t size, const View& table,
                                           Address indices) {
  const Value value = Add(Kind::kGathered, table.element_size(), size / program_.rows_);
  nodes_[value].step.input = table.address();
  nodes_[value].step.reader = static_cast<int16_t>(program_.lookups_.size());
  nodes_[value].block_cycles *= 4;
  nodes_[value].run_length = gather.row_bytes() / table.element_size();
  program_.lookups_.push_back({gather, indices});
  return value;
}

ProgramBuilder::Value ProgramBuilder::Apply(const Operation& operation, int64_t size,
                                            std::span<const Value> operands) {
  const Value value = Add(Kind::kElementwise, ElementSize(operation.result), size / program_.rows_, operands);
  Node& node = nodes_[value];
  // Less than a block is quicker one by one, where that is sure to give the same bits.
  const bool is_exact =
      !IsFloat(operation.operand) || IsCompare(operation.opcode) || operation.opcode >= Opcode::kSelect;
  node.step.function = size < kBlock && is_exact ? nullptr : VectorStep(operation);
  node.is_vector = node.step.function != nullptr;
  if (!node.is_vector) node.step.function = ScalarStep(operation);
  node.operation = operation;
  node.block_cycles = BlockCycles(operation, node.is_vector);
  return value;
}

ProgramBuilder::Value ProgramBuilder::ReduceRows(ir::Combiner combiner, DType dtype, Value value) {
  Node& node = nodes_[Add(Kind::kReduceRows, ElementSize(dtype), 1, {&value, 1})];
  node.step.function = RowReduction(combiner, dtype);
  node.step.detail = program_.columns_;
  node.block_cycles = kBlock * 8 + program_.columns_ * 2;
  return static_cast<Value>(nodes_.size() - 1);
}

ProgramBuilder::Value ProgramBuilder::BroadcastRows(Value value, bool may_splat) {
  if (may_splat && IsOneRowATile()) return value | kSplatMark;
  return Add(Kind::kBroadcastRows, nodes_[value].step.element_size, program_.columns_, {&value, 1});
}

void ProgramBuilder::Store(Value value, Address address) {
  nodes_[value].step.stored = true;
  nodes_[value].step.output = address;
}

void ProgramBuilder::Keep(Value value, int64_t tile_rows) {
  kept_ = value;
  ++nodes_[value].uses;
  program_.tile_rows_ = tile_rows;
}

void ProgramBuilder::JoinPair(Node& outer) {
  if (outer.arity > 2 || !outer.is_vector || outer.operation.operand != DType::kF32) return;
  for (int side = 0; side < outer.arity; ++side) {
    Node& inner = nodes_[outer.step.operands[side]];
    if (inner.uses != 1 || inner.step.stored || inner.step.width != outer.step.width) continue;
    const StepFunction pair = PairStep(inner.operation.opcode, outer.operation.opcode, side == 1);
    if (pair == nullptr) continue;
    const int16_t other = outer.step.operands[1 - side];
    std::copy_n(inner.step.operands, inner.arity, outer.step.operands);
    outer.step.operands[inner.arity] = other;
    outer.step.detail = inner.step.detail | (outer.step.detail >> (1 - side) & 1) << inner.arity;
    outer.step.function = pair;
    outer.arity += inner.arity - 1;
    outer.operation.opcode = Opcode::kParameter;  // So that it is not joined again.
    outer.block_cycles += inner.block_cycles - 2;
    inner.is_dropped = true;
    return;
  }
}

void ProgramBuilder::JoinRotation(Node& outer) {
  if (outer.operation.opcode != Opcode::kOr || !outer.is_vector || outer.step.element_size != 4) return;
  Node* up = &nodes_[outer.step.operands[0]];
  Node* down = &nodes_[outer.step.operands[1]];
  if (up->operation.opcode != Opcode::kShiftLeft) std::swap(up, down);
  const auto is = [&](const Node* node, Opcode opcode) {
    return node->operation.opcode == opcode && node->uses == 1 && !node->step.stored &&
           node->step.width == outer.step.width;
  };
  if (!is(up, Opcode::kShiftLeft) || !is(down, Opcode::kShiftRightLogical) ||
      up->step.operands[0] != down->step.operands[0])
    return;
  std::copy_n(up->step.operands, 2, outer.step.operands);
  outer.step.operands[2] = down->step.operands[1];
  outer.step.detail = up->step.detail | (down->step.detail & 2) << 1;
  outer.step.function = RotationStep();
  outer.arity = 3;
  up->is_dropped = down->is_dropped = true;
}

void ProgramBuilder::FindLifetimes() {
  for (Value value = 0; value < std::ssize(nodes_); ++value) {
    Node& node = nodes_[value];
    if (node.is_dropped) continue;
    node.last_use = value;
    node.step.in_blocks = node.is_vector;
    for (int i = 0; i < node.arity; ++i) {
      Node& operand = nodes_[node.step.operands[i]];
      operand.last_use = value;
      operand.step.in_blocks |= node.is_vector && (node.step.detail >> i & 1) == 0;
    }
  }
  if (kept_ >= 0) nodes_[kept_].last_use = Program::kMostSteps;
}

// Returns how many there are. The one freed last is taken first, as it is surest to be in the cache.
int ProgramBuilder::AssignHomes() {
  int homes = 0;
  SmallVector<int32_t, 16> free;
  for (Value value = 0; value < std::ssize(nodes_); ++value) {
    Node& node = nodes_[value];
    if (node.is_dropped || node.step.kind == Kind::kSplat) continue;
    const auto release_operands = [&](bool in_place) {
      for (int i = 0; i < node.arity; ++i) {
        const Node& operand = nodes_[node.step.operands[i]];
        const bool is_alike =
            operand.step.element_size == node.step.element_size && operand.step.width == node.step.width;
        const bool repeated =
            std::count(node.step.operands, node.step.operands + i, node.step.operands[i]) > 0;
        if (operand.last_use == value && operand.step.kind != Kind::kSplat && !operand.step.repeats &&
            is_alike == in_place && !repeated) {
          free.push_back(operand.step.home);
        }
      }
    };
    if (node.step.repeats) {
      node.step.home = homes++;
      continue;
    }
    release_operands(true);
    if (free.empty()) free.push_back(homes++);
    node.step.home = free.back();
    if (node.last_use > value) free.pop_back();
    release_operands(false);
  }
  return homes;
}

// A tile that stays within a row of a slice, as in a stencil, reads it where it lies. Returns the length of
// such rows if that saves several copies, or else 0.
int64_t ProgramBuilder::FindRunLength() const {
  if (kept_ >= 0 || program_.columns_ > 1) return 0;
  int64_t length = 0;
  int loads = 0;
  for (const Node& node : nodes_) {
    if (node.run_length < kLeastTile || node.period != 0) continue;
    length = std::gcd(length, node.run_length);
    ++loads;
  }
  return loads > 1 && length >= kLeastTile ? length : 0;
}

// A bias or a scale is the same in every tile that is a whole number of its periods. Marks those that can be
// so together, and returns the count of rows that the tiles must then be a multiple of.
int64_t ProgramBuilder::FindRepeats() {
  // Each takes a home of its own in L1.
  constexpr int kMostRepeats = 4;
  const int64_t columns = program_.columns_;
  int64_t unit = 1;
  if (kept_ >= 0 || program_.run_length_ != 0 || IsOneRowATile() || program_.rows_ * columns <= kMostTile)
    return unit;
  int repeats = 0;
  for (Node& node : nodes_) {
    if (node.period == 0 || node.period > kMostTile || node.step.stored || node.step.width != columns)
      continue;
    const int64_t wider =
        std::lcm(columns == 1 ? std::lcm(unit, kBlock) : unit, node.period / std::gcd(node.period, columns));
    if (wider * columns > kMostTile || repeats++ >= kMostRepeats) continue;
    node.step.repeats = true;
    unit = wider;
  }
  return unit;
}

int64_t ProgramBuilder::ChooseTileRows(int homes, int64_t unit) const {
  if (IsOneRowATile()) return 1;
  // The homes share L1 with the lines of the arrays that stream through it.
  int64_t element_size = 1;
  int64_t arrays = homes;
  for (const Node& node : nodes_) {
    element_size = std::max<int64_t>(element_size, node.step.element_size);
    arrays += node.step.stored ? 1 : 0;
  }
  const int64_t elements =
      std::clamp(Caches().level1 * 3 / 4 / (arrays * element_size), kLeastTile, kMostTile);
  const int64_t rows = std::max<int64_t>(elements / program_.columns_, 1);
  if (unit > 1) return std::max(rows / unit, int64_t{1}) * unit;
  // Whole blocks can be written straight to the outputs.
  return rows > kBlock ? rows / kBlock * kBlock : rows;
}

// Each array is touched in one burst a tile, and between the bursts the memory bus would idle. So where the
// arrays are large, the steps share out the fetching of the next tile.
void ProgramBuilder::SpreadPrefetches() {
  struct Stream {
    Address address;
    int32_t row_bytes;
  };
  SmallVector<Stream, 8> streams;
  SmallVector<Program::Step*, 32> computing;
  int64_t row_bytes = 0;
  for (Program::Step& step : program_.steps_) {
    if (step.function != nullptr) computing.push_back(&step);
    if (step.width < program_.columns_ || (step.kind != Kind::kDense && !step.stored)) continue;
    streams.push_back({step.stored ? step.output : step.input, step.width * step.element_size});
    row_bytes += streams.back().row_bytes;
  }
  const int64_t shares = streams.empty() ? 0 : std::ssize(computing) / std::ssize(streams);
  if (shares < 2 || program_.rows_ < 4 * Caches().level2 / row_bytes) return;
  for (int64_t i = 0; i < shares * std::ssize(streams); ++i) {
    const Stream& stream = streams[i % streams.size()];
    if (stream.address.buffer == kCurrentBlock) continue;
    const int64_t tile_bytes = program_.tile_rows_ * stream.row_bytes;
    const int64_t share = RoundUp(CeilDiv(tile_bytes, shares), 64);
    computing[i]->ahead = stream.address + (tile_bytes + i / std::ssize(streams) * share);
    computing[i]->ahead_bytes = static_cast<int32_t>(share);
    computing[i]->ahead_row_bytes = stream.row_bytes;
  }
}

Program ProgramBuilder::Finish() {
  for (Node& node : nodes_) {
    JoinPair(node);
    JoinRotation(node);
  }
  FindLifetimes();
  program_.run_length_ = FindRunLength();
  const int64_t unit = FindRepeats();
  const int homes = AssignHomes();
  if (kept_ < 0) program_.tile_rows_ = ChooseTileRows(homes, unit);
  const int64_t tile_rows = std::min(program_.tile_rows_, program_.rows_);
  int64_t home_bytes = 0;
  for (const Node& node : nodes_) {
    home_bytes = std::max(home_bytes, RoundUp(tile_rows * node.step.width, kBlock) * node.step.element_size);
  }
  home_bytes = RoundUp(home_bytes, 64);
  program_.tile_bytes_ = homes * home_bytes;
  program_.steps_.reserve(nodes_.size());
  SmallVector<int16_t, 64> positions;
  for (const Node& node : nodes_) {
    positions.push_back(static_cast<int16_t>(program_.steps_.size()));
    if (node.is_dropped) continue;
    Program::Step& step = program_.steps_.emplace_back(node.step);
    for (int i = 0; i < 3; ++i) step.operands[i] = i < node.arity ? positions[step.operands[i]] : int16_t{0};
    step.home *= static_cast<int32_t>(home_bytes);
    program_.block_cycles_ += node.block_cycles * step.width;
  }
  if (kept_ >= 0) program_.kept_ = positions[kept_];
  if (program_.rows_ > program_.tile_rows_) SpreadPrefetches();
  return std::move(program_);
}

bool ProgramBuilder::MayOverwrite(Value stored, Value loaded) const {
  const Node& load = nodes_[loaded & ~kSplatMark];
  const Program::Step& store = nodes_[stored].step;
  if (load.step.kind == Kind::kGathered) return false;
  const bool is_dense = load.step.kind == Kind::kDense || (program_.rows_ == 1 && load.step.width == 1);
  return is_dense && load.last_use <= stored && load.step.element_size == store.element_size &&
         load.step.width == store.width;
}

}  // namespace millrace::cpu
