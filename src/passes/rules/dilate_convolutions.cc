#include <algorithm>

#include "passes/rules.h"

// A space-to-batch splits each spatial axis into [size, block], and transposes the blocks into the batch.
// Next neighbours in the result were `block` apart, so convolving it is convolving the original with that
// dilation.

namespace millrace::passes {
namespace {

// The axes [batch..., size, block, ..., size, block, channels] that the input was transposed from.
struct Blocks {
  Value source;
  Dims batch;
  Dims blocks;
  // The transpose that makes [blocks and batch..., sizes..., channels] of them.
  Dims order;
};

// Axes of size 1 come and go in other rules, so the match goes by the others.
std::optional<Blocks> MatchSpaceToBatch(Value input, int spatial) {
  const Value transpose = Is(input, Opcode::kReshape) ? input.operand(0) : input;
  if (!Is(transpose, Opcode::kTranspose) || input.size() == 0) return std::nullopt;
  const Dims& source_dims = transpose.operand(0).dims();
  const Dims dims = Pick(source_dims, LongAxes(source_dims));
  Dims leading = RanksOf(Pick(transpose->attributes.dimensions, LongAxes(transpose.dims())));

  // Reads the source's axes from the last, and notes where each of the input's leading ones lies in Blocks.
  Blocks match = {.source = transpose.operand(0), .blocks = Dims(spatial, 1)};
  Dims block_of(dims.size(), -1);
  int64_t next = std::ssize(dims) - 1;
  for (int axis = spatial + 1; axis >= 1; --axis) {
    if (input.dims()[axis] == 1) continue;
    if (leading.empty() || dims[leading.back()] != input.dims()[axis]) return std::nullopt;
    if (axis <= spatial && leading.back() == next - 1) {
      match.blocks[axis - 1] = dims[next];
      block_of[next--] = axis - 1;
    }
    if (leading.back() != next--) return std::nullopt;
    leading.pop_back();
  }
  if (ElementCount(match.blocks) == 1) return std::nullopt;

  match.batch = dims.sub(0, next + 1);
  for (const int64_t axis : leading)
    match.order.push_back(axis <= next ? axis : next + 2 + 2 * block_of[axis]);
  for (int i = 0; i < spatial; ++i) {
    if (match.blocks[i] == 1) match.order.push_back(next + 2 + 2 * i);
  }
  for (int i = 0; i <= spatial; ++i) match.order.push_back(next + 1 + 2 * i);
  return match;
}

}  // namespace

Replacement DilateConvolutions(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kConvolution)) return {};
  const Value input = x.operand(0);
  ir::Window window = x->attributes.window;
  const int spatial = static_cast<int>(window.size());
  const std::optional<Blocks> match = MatchSpaceToBatch(input, spatial);
  if (!match || x.size() == 0) return {};
  Dims whole = {ElementCount(match->batch)};
  Dims split = match->batch;
  for (int i = 0; i < spatial; ++i) {
    const int64_t block = match->blocks[i];
    ir::WindowDim& w = window[i];
    if (block > 1 && (w.stride != 1 || w.base_dilation != 1)) return {};
    w.window_dilation = CheckedProduct(w.window_dilation, block);
    w.pad_low = CheckedProduct(w.pad_low, block);
    w.pad_high = CheckedProduct(w.pad_high, block);
    whole.push_back(input.dims()[i + 1] * block);
    split.append(Dims{x.dims()[i + 1], block});
  }
  const Value dilated = Convolve(Reshape(match->source, whole + Dims{input.dim(-1)}), x.operand(1), window,
                                 x->attributes.number);
  return Reshape(Transpose(Reshape(dilated, split + Dims{x.dim(-1)}), match->order), x.dims());
}

}  // namespace millrace::passes
