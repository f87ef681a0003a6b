// Winograd's method for 3 x 3 windows of stride 1. Patches of the input and the kernel are both transformed
// to a set of points; at each point the sum over channels is one product; and a last transform gives the
// tiles of the output. That takes 2.25 (tiles of 2) or 4 (tiles of 4) times fewer multiplications.

#include <vector>

#include "cpu/linear/convolution_method.h"
#include "cpu/linear/tasks.h"
#include "cpu/linear/winograd_kernels.h"
#include "cpu/target.h"

namespace millrace::cpu {
namespace {

constexpr int64_t kTaps = 9;
// Each block of tiles fetches all the weights, so it needs enough rows to repay that.
constexpr int64_t kLeastBlockTiles = 4 * kTileRows;
constexpr int64_t kMostBlockTiles = 16 * kTileRows;
// Output channels are done this many at a time at most, which is the width of the widest panel.
constexpr int64_t kMostPanelWidth = 64;

int64_t TileCount(const ConvolutionPhase& phase, int64_t tile) {
  return phase.batch * CeilDiv(phase.spatial[0].output(), tile) * CeilDiv(phase.spatial[1].output(), tile);
}

// For one core. A tile of 1 stands for the direct method.
double Cycles(const ConvolutionPhase& phase, int64_t tile, bool constant) {
  const int64_t lanes = ProductKernelsFor(phase.dtype).lanes;
  const auto points = static_cast<double>((tile + 2) * (tile + 2));
  const auto in_vectors = static_cast<double>(CeilDiv(phase.in_channels, lanes));
  const auto out_vectors = static_cast<double>(CeilDiv(phase.out_channels, lanes));
  const double weight_vectors = points * static_cast<double>(phase.in_channels) * out_vectors;
  // Measured: a product's tile pays about 12 steps of depth to start and end, and a transform 4 cycles a
  // point.
  const double tile_cycles =
      tile == 1 ? weight_vectors / 2
                : weight_vectors / 2 + points * (6 * out_vectors + 4 * (in_vectors + out_vectors));
  // Weights that are made once still have to come from memory in every run, and they add to the cold start.
  const double cycles_per_byte = constant || tile == 1 ? 0.2 : 0.35;
  return static_cast<double>(TileCount(phase, tile)) * tile_cycles +
         cycles_per_byte * weight_vectors * static_cast<double>(lanes * sizeof(float));
}

// A tile's points lie together, so that the transforms run on through memory. They take an odd number of
// cache lines, so that a product's rows fall into different sets.
int64_t TileStride(int64_t count) { return (CeilDiv(count, 16) | 1) * 16; }

class Winograd : public ConvolutionMethod {
 public:
  Winograd(const ConvolutionPhase& phase, int64_t tile, const ConstantWeights& weights,
           const Workers& workers);

  ScratchSizes scratch_sizes() const override {
    return {weight_bytes_ + (shares_input_ ? input_bytes_ : 0),
            output_bytes_ + (shares_input_ ? 0 : input_bytes_)};
  }
  void Run(const Operands& operands, const Workers& workers) const override;

 private:
  struct Tile {
    int64_t image;
    int64_t y;
    int64_t x;
  };
  // Some tiles, with their transformed input.
  struct Block {
    const Operands& operands;
    const float* weights;
    Range tiles;
    float* input_points;
    float* output_points;
    int worker;
  };

  void TransformWeights(const void* from, const void* scale, void* to, const Workers& workers) const;
  Tile TileAt(int64_t index) const {
    return {index / across_ / down_, index / across_ % down_ * tile_, index % across_ * tile_};
  }
  int64_t OutOffset(int64_t image, int64_t y, int64_t x) const {
    return image * phase_.out_strides[0] + y * phase_.out_strides[1] + x * phase_.out_strides[2];
  }
  void FindPatch(const Operands& operands, const Tile& tile, const float** patch) const;
  void TransformInput(const Block& block, int64_t index) const;
  void Multiply(const Block& block, Range columns) const;
  void TransformOutput(const Block& block, Range columns) const;
  void ComputeDirectly(const Operands& operands, const Tile& tile, const int64_t* offsets,
                       Range columns) const;
  void Announce(const Block& block, Range columns) const;

  ConvolutionPhase phase_;
  Elements elements_;
  const ProductKernels& product_;
  const WinogradKernels& transforms_;
  ConstantWeights weights_;
  PanelLayout layout_;
  PackedWeights packed_;
  std::vector<float> zeros_;

  int64_t tile_;
  int64_t points_;
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;

  // Few tiles are transformed together, and the workers then share out the output channels and so the
  // weights. Otherwise each takes blocks of tiles from start to end.
  bool shares_input_;
  int64_t tile_blocks_;
  int64_t column_blocks_;
  int64_t tasks_;
  std::vector<int64_t> input_rows_;
  std::vector<int64_t> output_rows_;
  // From point to point.
  int64_t input_stride_;
  int64_t output_stride_;
  int64_t weight_bytes_ = 0;
  int64_t input_bytes_;
  int64_t output_bytes_;
};

Winograd::Winograd(const ConvolutionPhase& phase, int64_t tile, const ConstantWeights& weights,
                   const Workers& workers)
    : phase_(phase),
      elements_(phase.dtype),
      product_(ProductKernelsFor(phase.dtype)),
      transforms_(WinogradKernelsFor(tile)),
      weights_(weights),
      layout_(phase.KernelLayout(product_.PanelWidth(phase.out_channels))),
      zeros_(phase.in_channels),
      tile_(tile),
      points_((tile + 2) * (tile + 2)),
      height_(phase.spatial[0].output()),
      width_(phase.spatial[1].output()),
      down_(CeilDiv(height_, tile)),
      across_(CeilDiv(width_, tile)),
      tiles_(TileCount(phase, tile)),
      tasks_(TaskCount(Cycles(phase, tile, true), workers.count())) {
  const int64_t bytes = elements_.AlignedBytes(layout_.PackedSize() / kTaps * points_);
  if (weights.values) {
    packed_ = SharePacked(
        weights, Dims{-tile} + layout_.Key(), bytes, workers,
        [&](const void* from, const void* scale, void* to) { TransformWeights(from, scale, to, workers); });
  } else {
    weight_bytes_ = bytes;
  }

  const int64_t shares = std::min<int64_t>(tasks_, workers.count());
  const int64_t panels = CeilDiv(phase.out_channels, layout_.width);
  input_stride_ = RoundUp(phase.in_channels, product_.lanes);
  const int64_t fitting =
      Caches().level2 / 2 / (points_ * (input_stride_ + kMostPanelWidth) * elements_.size());
  const int64_t block_units = std::clamp(fitting, kLeastBlockTiles, kMostBlockTiles) / kTileRows;
  const int64_t units = CeilDiv(tiles_, kTileRows);
  shares_input_ = tiles_ < std::min(kMostBlockTiles, kLeastBlockTiles * shares) && panels >= shares;
  tile_blocks_ =
      shares_input_ ? 1 : std::min(units, RoundUp(std::max<int64_t>(1, units / block_units), shares));
  column_blocks_ = CeilDiv(panels, kMostPanelWidth / layout_.width);
  if (shares_input_) column_blocks_ = std::min(panels, RoundUp(column_blocks_, shares));

  const int64_t most_tiles = CeilDiv(tiles_, tile_blocks_);
  output_stride_ = CeilDiv(panels, column_blocks_) * layout_.width;
  const int64_t input_tile = TileStride(points_ * input_stride_);
  const int64_t output_tile = TileStride(points_ * output_stride_);
  for (int64_t i = 0; i < most_tiles; ++i) {
    input_rows_.push_back(i * input_tile);
    output_rows_.push_back(i * output_tile);
  }
  input_bytes_ = elements_.AlignedBytes(most_tiles * input_tile);
  output_bytes_ = elements_.AlignedBytes(most_tiles * output_tile);
}

// The result is in panels whose depth runs over the points, and within each over the input channels.
void Winograd::TransformWeights(const void* from, const void* scale, void* to, const Workers& workers) const {
  constexpr int64_t kChannelsAtOnce = 16;
  const int64_t channels = phase_.in_channels;
  const int64_t width = layout_.width;
  const int64_t step = kMostPanelWidth / width * width;
  const int64_t pieces = CeilDiv(channels, kChannelsAtOnce);
  const int64_t tasks = TaskCount(static_cast<double>(layout_.PackedBytes()), workers.count());
  ForItems(workers, CeilDiv(phase_.out_channels, step) * pieces, tasks, [&](int64_t item, int) {
    const int64_t first_column = item / pieces * step;
    const Range columns = {first_column, std::min(step, phase_.out_channels - first_column)};
    const Range some = Piece(channels, 1, pieces, item % pieces);
    const int64_t count = some.count * width;
    alignas(64) float taps[kTaps * kChannelsAtOnce * kMostPanelWidth];
    if (columns.count % width != 0)
      std::fill_n(taps + columns.count / width * kTaps * count, kTaps * count, 0.0F);
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      layout_.PackBlock(from, scale, {tap * channels + some.first, some.count}, columns, taps + tap * count,
                        kTaps * count);
    }
    for (int64_t column = 0; column < columns.count; column += width) {
      float* panel = static_cast<float*>(to) + (columns.first + column) * points_ * channels;
      transforms_.transform_weights(taps + column * kTaps * some.count, count, panel + some.first * width,
                                    channels * width);
    }
  });
}

void Winograd::Run(const Operands& operands, const Workers& workers) const {
  if (!packed_) TransformWeights(operands.right, nullptr, operands.scratch.shared, workers);
  const auto block_for = [&](Range tiles, int worker) {
    std::byte* outputs = operands.scratch.Of(worker);
    std::byte* inputs = shares_input_ ? operands.scratch.shared + weight_bytes_ : outputs + output_bytes_;
    return Block{operands,
                 reinterpret_cast<const float*>(packed_ ? packed_.get() : operands.scratch.shared),
                 tiles,
                 reinterpret_cast<float*>(inputs),
                 reinterpret_cast<float*>(outputs),
                 worker};
  };
  const auto finish_columns = [&](const Block& block, int64_t index) {
    const Range columns = Piece(phase_.out_channels, layout_.width, column_blocks_, index);
    Multiply(block, columns);
    TransformOutput(block, columns);
    return columns;
  };
  if (shares_input_) {
    const Range all = {0, tiles_};
    ForItems(workers, tiles_, std::min<int64_t>(tasks_, workers.count()),
             [&](int64_t index, int worker) { TransformInput(block_for(all, worker), index); });
    ForItems(workers, column_blocks_, tasks_, [&](int64_t index, int worker) {
      const Block block = block_for(all, worker);
      Announce(block, finish_columns(block, index));
    });
    return;
  }
  ForItems(workers, tile_blocks_, tasks_, [&](int64_t item, int worker) {
    const Block block = block_for(Piece(tiles_, 1, tile_blocks_, item), worker);
    for (int64_t index = 0; index < block.tiles.count; ++index) TransformInput(block, index);
    for (int64_t index = 0; index < column_blocks_; ++index) finish_columns(block, index);
    Announce(block, {0, phase_.out_channels});
  });
}

void Winograd::FindPatch(const Operands& operands, const Tile& tile, const float** patch) const {
  const WindowAxis& vertical = phase_.spatial[0];
  const WindowAxis& horizontal = phase_.spatial[1];
  for (int64_t y = tile.y - vertical.pad_low, rows = tile_ + 2; rows-- > 0; ++y) {
    for (int64_t x = tile.x - horizontal.pad_low, pixels = tile_ + 2; pixels-- > 0; ++x) {
      const bool inside = y >= 0 && y < vertical.input && x >= 0 && x < horizontal.input;
      const int64_t pixel = (tile.image * vertical.input + y) * horizontal.input + x;
      *patch++ =
          inside ? static_cast<const float*>(operands.left) + pixel * phase_.in_channels : zeros_.data();
    }
  }
}

void Winograd::TransformInput(const Block& block, int64_t index) const {
  const float* patch[kMostWinogradPoints];
  FindPatch(block.operands, TileAt(block.tiles.first + index), patch);
  transforms_.transform_input(patch, phase_.in_channels, block.input_points + input_rows_[index],
                              input_stride_);
}

void Winograd::Multiply(const Block& block, Range columns) const {
  const int64_t point_size = phase_.in_channels * layout_.width;
  ProductBlock product = {.rows = block.tiles.count,
                          .columns = RoundUp(columns.count, product_.lanes),
                          .left_rows = input_rows_.data(),
                          .segments = kNoOffset,
                          .segment_count = 1,
                          .segment_length = phase_.in_channels,
                          .left_step = 1,
                          .right_step = layout_.width,
                          .panel_width = layout_.width,
                          .panel_stride = points_ * point_size,

                          .out_rows = output_rows_.data()};
  for (int64_t point = 0; point < points_; ++point) {
    product.left = block.input_points + point * input_stride_;
    product.right = block.weights + columns.first * points_ * phase_.in_channels + point * point_size;
    const int64_t next_column = columns.end() < phase_.out_channels ? columns.end() : 0;
    product.next_right = point + 1 < points_ ? point_size
                                             : (next_column - columns.first) * points_ * phase_.in_channels -
                                                   point * point_size;
    product.to.out = block.output_points + point * output_stride_;
    product_.multiply(product);
  }
}

void Winograd::TransformOutput(const Block& block, Range columns) const {
  int64_t offsets[kMostWinogradPoints];
  for (int64_t y = 0; y < tile_; ++y) {
    for (int64_t x = 0; x < tile_; ++x) offsets[y * tile_ + x] = OutOffset(0, y, x);
  }
  for (int64_t index = 0; index < block.tiles.count; ++index) {
    const Tile tile = TileAt(block.tiles.first + index);
    const int64_t corner = OutOffset(tile.image, tile.y, tile.x);
    for (int64_t c = columns.first; c < columns.end(); c += product_.lanes) {
      c += transforms_.transform_output(block.output_points + output_rows_[index] + c - columns.first,
                                        output_stride_, columns.end() - c,
                                        elements_.DestinationAt(block.operands, corner + c, c), offsets,
                                        std::min(tile_, height_ - tile.y), std::min(tile_, width_ - tile.x));
      // The transforms turn an infinity into NaNs all over its tile, and may overflow where the sum does not.
      if (c < columns.end())
        ComputeDirectly(block.operands, tile, offsets, {c, std::min(product_.lanes, columns.end() - c)});
    }
  }
}

void Winograd::ComputeDirectly(const Operands& operands, const Tile& tile, const int64_t* offsets,
                               Range columns) const {
  constexpr int64_t kChannelsAtOnce = 64;
  const float* patch[kMostWinogradPoints];
  FindPatch(operands, tile, patch);
  const void* kernel = packed_ ? elements_.At(weights_.values.bytes(), weights_.offset) : operands.right;
  const Destination to =
      elements_.DestinationAt(operands, OutOffset(tile.image, tile.y, tile.x) + columns.first, columns.first);
  // The pixels that exist, by their places in the patch and in the output.
  int64_t corners[kMostWinogradPoints];
  int64_t out_rows[kMostWinogradPoints];
  int64_t pixels = 0;
  for (int64_t y = 0; y < std::min(tile_, height_ - tile.y); ++y) {
    for (int64_t x = 0; x < std::min(tile_, width_ - tile.x); ++x, ++pixels) {
      corners[pixels] = y * (tile_ + 2) + x;
      out_rows[pixels] = offsets[y * tile_ + x];
    }
  }
  const int64_t pieces = CeilDiv(phase_.in_channels, kChannelsAtOnce);
  for (int64_t step = 0; step < kTaps * pieces; ++step) {
    const int64_t tap = step / pieces;
    const Range some = Piece(phase_.in_channels, 1, pieces, step % pieces);
    alignas(64) float left[4 * 4 * kChannelsAtOnce];
    alignas(64) float right[kChannelsAtOnce * kMostPanelWidth];
    int64_t left_rows[kMostWinogradPoints];
    for (int64_t i = 0; i < pixels; ++i) {
      left_rows[i] = i * some.count;
      std::copy_n(patch[corners[i] + tap / 3 * (tile_ + 2) + tap % 3] + some.first, some.count,
                  left + left_rows[i]);
    }
    const int64_t width = layout_.width;
    layout_.PackBlock(kernel, weights_.column_scale.bytes(),
                      {tap * phase_.in_channels + some.first, some.count}, columns, right,
                      some.count * width);
    product_.multiply({pixels, columns.count, left, left_rows, kNoOffset, 1, some.count, 1, right, width,
                       width, some.count * width, 0, to.ForPart(step == 0, step + 1 == kTaps * pieces),
                       out_rows});
  }
}

void Winograd::Announce(const Block& block, Range columns) const {
  if (block.operands.epilogue.on_block == nullptr) return;
  for (int64_t index = block.tiles.first; index < block.tiles.end();) {
    const Tile tile = TileAt(index);
    const int64_t count = std::min(block.tiles.end() - index, across_ - tile.x / tile_);
    for (int64_t y = tile.y; y < std::min(height_, tile.y + tile_); ++y) {
      elements_.Announce(block.operands, OutOffset(tile.image, y, tile.x) + columns.first,
                         std::min(count * tile_, width_ - tile.x), columns.count, phase_.out_strides[2],
                         block.worker);
    }
    index += count;
  }
}

}  // namespace

ConvolutionMethodPtr TryWinograd(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                 const Workers& workers) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.window == 3 && axis.stride == 1 && axis.window_dilation == 1;
  };
  if (phase.dtype != DType::kF32 || phase.groups != 1 || phase.spatial.size() != 2 ||
      !suits(phase.spatial[0]) || !suits(phase.spatial[1]) || phase.in_channels == 0) {
    return nullptr;
  }
  const bool constant = static_cast<bool>(weights.values);
  const int64_t tile = Cycles(phase, 2, constant) < Cycles(phase, 4, constant) ? 2 : 4;
  // The direct method has a kernel of its own for outputs that do not fill a vector.
  const double filled = std::min(1.0, 1.3 * static_cast<double>(phase.out_channels) /
                                          static_cast<double>(ProductKernelsFor(phase.dtype).lanes));
  if (Cycles(phase, tile, constant) >= filled * Cycles(phase, 1, constant)) return nullptr;
  return std::make_shared<Winograd>(phase, tile, weights, workers);
}

}  // namespace millrace::cpu
