#include <algorithm>

#include "cpu/lowering/product_call.h"

// A product, row steps on it, and a product of those, as in attention. A block of rows goes through all three
// on one core, so the array between the products is never stored whole.

namespace millrace::cpu {
namespace {

// Both right operands are packed again for each block, which costs a tenth of this many rows' arithmetic.
constexpr int64_t kMostBlockRows = 128;
// With smaller or fewer blocks, three batched calls are quicker.
constexpr int64_t kLeastBlockSize = 4096;
constexpr int64_t kLeastBlocks = 4;

// One of the two products, a block at a time.
class Stage {
 public:
  // `out` must be dense if there is any finishing.
  Stage(const View& left, const View& right, const View& out, int64_t block_rows, Finishing finishing)
      : rows_(left.dims()[left.dims().size() - 2]),
        block_rows_(block_rows),
        columns_(right.dims().back()),
        element_size_(left.element_size()),
        whole_(ProductOf(left, right, out, block_rows)),
        last_(ProductOf(left, right, out, (rows_ - 1) % block_rows + 1)),
        finishing_(std::move(finishing)) {}

  ScratchSizes scratch_sizes() const { return whole_.scratch_sizes().Or(last_.scratch_sizes()); }

  // `row` counts through all matrices of the batch.
  void Run(const Frame& frame, int worker, int64_t row, Operands operands) const {
    const BoundFinishing bound(finishing_, frame);
    const auto place = [&](OutputBlock block) {
      block.first += row * columns_;
      block.worker = worker;
      bound(block);
    };
    const BlockCallback on_block = place;
    Epilogue& epilogue = operands.epilogue = bound.epilogue();
    if (epilogue.on_block != nullptr) epilogue.on_block = &on_block;
    if (epilogue.residual != nullptr)
      epilogue.residual = frame[finishing_.residual + row * columns_ * element_size_];
    (row % rows_ + block_rows_ < rows_ ? whole_ : last_).Run(operands, Workers(1));
  }

 private:
  static MatMul ProductOf(const View& left, const View& right, const View& out, int64_t rows) {
    MatMulShape shape = ShapeOfDot(left, right, out.layout);
    shape.rows[0].size = rows;
    shape.batch.clear();
    return {shape, {}, Workers(1)};
  }

  int64_t rows_;
  int64_t block_rows_;
  int64_t columns_;
  int64_t element_size_;
  MatMul whole_;
  MatMul last_;
  Finishing finishing_;
};

// Where a row of one matrix of a batch begins.
Address RowOf(const View& view, int64_t matrix, int64_t row) {
  const Layout& layout = view.layout;
  size_t axis = layout.dims.size() - 2;
  int64_t offset = row * layout.strides[axis];
  for (; axis-- > 0; matrix /= layout.dims[axis]) offset += matrix % layout.dims[axis] * layout.strides[axis];
  return view.address() + offset * view.element_size();
}

struct RowChain {
  View left;
  View first_right;
  View second_right;
  View out;
  int64_t matrices;
  int64_t rows;
  int64_t block_rows;
  Stage first;
  Program program;
  Stage second;

  int64_t columns() const { return first_right.dims().back(); }
  int64_t block_bytes() const {
    return RoundUp(block_rows * columns() * out.element_size(), kBufferAlignment);
  }
  ScratchSizes stage_scratch() const { return first.scratch_sizes().Or(second.scratch_sizes()); }

  void operator()(Frame& frame) const {
    const int64_t blocks = CeilDiv(rows, block_rows);
    frame.workers.For(matrices * blocks, [&](int64_t task, int worker) {
      const int64_t matrix = task / blocks;
      const int64_t row = task % blocks * block_rows;
      const int64_t flat_row = matrix * rows + row;
      std::byte* block = frame.scratch.Of(worker);
      const Scratch scratch = Scratch::In(block + block_bytes(), stage_scratch());
      first.Run(frame, worker, flat_row,
                {frame[RowOf(left, matrix, row)], frame[RowOf(first_right, matrix, 0)], block, scratch});
      program.RunBlock(frame, {block, flat_row * columns(), std::min(block_rows, rows - row), columns(),
                               columns(), worker});
      second.Run(frame, worker, flat_row,
                 {block, frame[RowOf(second_right, matrix, 0)], frame[RowOf(out, matrix, row)], scratch});
    });
  }
};

bool IsRowChain(const Scope& scope, std::span<const Group> groups) {
  if (groups[1].columns == 1 || !groups[1].feeds_next || !groups[0].members.empty()) return false;
  // Constant weights are packed once for all rows, and so gain nothing.
  const auto fits = [&](const Group& group) {
    return group.product->anchor->opcode == ir::Opcode::kDot &&
           scope[group.product->right()].literal == nullptr;
  };
  const ir::Type& type = groups[0].product->anchor->type;
  return fits(groups[0]) && fits(groups[2]) && groups[2].product->left->type == type &&
         groups[1].columns == type.dims.back() && groups[1].rows * groups[1].columns == type.size();
}

}  // namespace

size_t LowerRowChain(Scope& scope, std::span<const Group> groups) {
  if (!IsRowChain(scope, groups)) return 0;
  const Product& first = *groups[0].product;
  const ir::Type& type = first.anchor->type;
  const int64_t rows = type.dims[type.rank() - 2];
  const int64_t matrices = groups[1].rows / rows;
  const int64_t block_rows = CeilDiv(rows, CeilDiv(rows, kMostBlockRows));
  if (block_rows * groups[1].columns < kLeastBlockSize || matrices * CeilDiv(rows, block_rows) < kLeastBlocks)
    return 0;

  NameGroups(scope.plan, groups.first(3));
  ProductCall call(scope);
  const View block = {type.dtype, {kCurrentBlock}, Layout::Dense(type.dims)};
  const View left = scope[first.left];
  const View first_right = scope[first.right()];
  const View second_right = scope[groups[2].product->right()];
  const View out = AllocateProduct(scope, groups[2]).With(scope.accesses[groups[2].product->anchor].layout);
  for (const View& view : {left, first_right, second_right}) call.Use(view);
  RowChain chain = {
      left,
      first_right,
      second_right,
      out,
      matrices,
      rows,
      block_rows,
      Stage(left, first_right, block, block_rows, call.Prepare(groups[0], block, true)),
      call.PrepareProgram(groups[1], &block),
      Stage(block, second_right, out, block_rows, call.Prepare(groups[2], out, RewritesInPlace(groups[2])))};
  const ScratchSizes scratch = {.each = chain.block_bytes() + chain.stage_scratch().Bytes(1)};
  call.Emit(scratch, std::move(chain));
  return 3;
}

}  // namespace millrace::cpu
