#include "cpu/vector/program.h"

#include <algorithm>
#include <cstring>

namespace millrace::cpu {

template <bool kManyRuns>
const std::byte* Program::RunSteps(const Frame& frame, std::byte* tiles, const Tile& tile) const {
  const std::byte* values[kMostSteps];
  const std::byte** value = values;
  values[0] = nullptr;
  const int64_t rows = kManyRuns ? tile.runs * tile.count : tile.count;
  const auto locate = [&](Address address) {
    return address.buffer == kCurrentBlock ? reinterpret_cast<std::byte*>(tile.block_base) : frame[address];
  };
  // A step that rounds up to blocks reads past its tile, where another thread may be writing.
  const auto is_being_written = [&](Address input) {
    return tile.block_base != 0 || std::any_of(steps_.begin(), steps_.end(), [&](const Step& each) {
             return each.stored && locate(each.output) == locate(input);
           });
  };
  for (const Step& step : steps_) {
    if (step.kind == Kind::kSplat) {
      *value++ = frame[step.input];
      continue;
    }
    const int64_t size = step.element_size;
    const int64_t first = tile.first * step.width;
    const int64_t count = rows * step.width;
    const int64_t touched = step.in_blocks ? (count + kBlock - 1) & -kBlock : count;
    std::byte* const output = step.stored ? locate(step.output) + first * size : nullptr;
    std::byte* const home = !kManyRuns && step.stored && touched == count ? output : tiles + step.home;
    const std::byte* result = home;
    switch (step.kind) {
      case Kind::kDense: {
        const std::byte* input = locate(step.input) + first * size;
        if (kManyRuns) {
          step.copy(home, input, {tile.runs, tile.count, tile.stride, 1, tile.count});
        } else if (touched == count ||
                   (first + touched <= rows_ * step.width && !is_being_written(step.input))) {
          result = input;
        } else {
          std::memmove(home, input, count * size);
        }
        break;
      }
      case Kind::kStrided: {
        const RangeReader& reader = readers_[step.reader];
        const std::byte* input = frame[step.input];
        if (kManyRuns) {
          for (int64_t i = 0; i < tile.runs; ++i) {
            reader.Read(home + i * tile.count * size, input, first + i * tile.stride, tile.count);
          }
        } else if (step.repeats) {
          if (!tile.follows) reader.Read(home, input, first, count);
        } else if (const std::byte* run = reader.Find(input, first, count, touched)) {
          result = run;
        } else {
          reader.Read(home, input, first, count);
        }
        break;
      }
      case Kind::kGathered: {
        const auto& [gather, at] = lookups_[step.reader];
        const std::byte* run =
            kManyRuns ? nullptr
                      : gather.Find(frame[step.input], frame[at], first * size, count * size, touched * size);
        if (run != nullptr) result = run;
        const int64_t bytes = tile.count * step.width * size;
        for (int64_t i = 0; i < tile.runs && run == nullptr; ++i)
          gather.Read(home + i * bytes, frame[step.input], frame[at], (first + i * tile.stride) * size,
                      bytes);
        break;
      }
      case Kind::kBroadcastRows:
        step.copy(home, values[step.operands[0]], {rows, columns_, 1, 0, columns_});
        break;
      default:
        for (int32_t i = 0; i < step.ahead_bytes; i += 64) {
          __builtin_prefetch(frame[step.ahead + (tile.first * step.ahead_row_bytes + i)], 0, 2);
        }
        step.function(home, values[step.operands[0]], values[step.operands[1]], values[step.operands[2]],
                      count, step.detail);
    }
    if (kManyRuns && step.stored) {
      step.copy(output, result, {tile.runs, tile.count, tile.count, 1, tile.stride});
    } else if (step.stored && result != output) {
      std::memcpy(output, result, count * size);
    }
    *value++ = result;
  }
  return values[kept_];
}

const std::byte* Program::RunTile(const Frame& frame, std::byte* tiles, int64_t first, int64_t count) const {
  return RunSteps<false>(frame, tiles, {first, count, 1, 0, 0});
}

void Program::RunRange(const Frame& frame, std::byte* tiles, int64_t first, int64_t last,
                       intptr_t block_base) const {
  for (int64_t row = first, count = 0; row < last; row += count) {
    count = std::min(tile_rows_, last - row);
    if (run_length_ != 0) count = std::min(count, run_length_ - row % run_length_);
    RunSteps<false>(frame, tiles, {row, count, 1, 0, block_base, row > first});
  }
}

void Program::Run(const Frame& frame) const {
  if (rows_ <= tile_rows_) {
    RunTile(frame, frame.tiles, 0, rows_);
    return;
  }
  ForPieces(frame.workers, CeilDiv(rows_, tile_rows_), Cycles(tile_rows_),
            [&](int64_t first, int64_t last, int worker) {
              RunRange(frame, frame.TilesOf(worker), first * tile_rows_, std::min(rows_, last * tile_rows_));
            });
}

void Program::RunBlock(const Frame& frame, const OutputBlock& block) const {
  std::byte* tiles = frame.TilesOf(block.worker);
  const intptr_t base = reinterpret_cast<intptr_t>(block.data) - block.first * steps_.back().element_size;
  if (block.columns == block.row_stride) {
    return RunRange(frame, tiles, block.first / columns_,
                    (block.first + block.rows * block.columns) / columns_, base);
  }
  // Gathering short runs into one tile costs two copies, and saves starting every step on each run.
  constexpr int64_t kLongRun = 128;
  const int64_t together = block.columns < kLongRun ? tile_rows_ / block.columns : 1;
  for (int64_t row = 0; row < block.rows; row += together) {
    const int64_t first = block.first + row * block.row_stride;
    if (together == 1) {
      RunRange(frame, tiles, first, first + block.columns, base);
    } else {
      RunSteps<true>(frame, tiles,
                     {first, block.columns, std::min(together, block.rows - row), block.row_stride, base});
    }
  }
}

}  // namespace millrace::cpu
