#include "gpu/kernels/product.h"

namespace millrace::gpu {

Product::Product(const Instruction& x) : x(x), is_dot(x.opcode == Opcode::kDot) {
  const Dims& dims = x.type.dims;
  if (is_dot) {
    rows = dims[dims.size() - 2];
    columns = dims.back();
    batches = x.type.size() / rows / columns;
    depth = x.operand_type(0).dims.back();
  } else {
    batches = x.attributes.number;
    rows = x.type.size() / dims.back();
    columns = dims.back() / batches;
    depth = x.operand_type(1).size() / dims.back();
  }
}

Guarded Product::InLeft(Writer& writer, const Index& batch, const Index& row, const Index& step) const {
  if (is_dot) return {Position({batch, row, step}, {batches, rows, depth})};
  const Dims& input = x.operand_type(0).dims;
  const size_t pixel_rank = input.size() - 1;
  const int64_t channels = input.back() / batches;
  ir::Window window = x.attributes.window;
  window.insert(window.begin(), ir::WindowDim());
  const Guarded pixel =
      UnderWindow(writer, window, input.sub(0, pixel_rank), Coordinates(row, x.type.dims.sub(0, pixel_rank)),
                  Coordinates(step / channels, SizesOf(window)));
  return {pixel.index * input.back() + batch * channels + step % channels, pixel.condition};
}

Index Product::InRight(const Index& batch, const Index& step, const Index& column) const {
  return is_dot ? Position({batch, step, column}, {batches, depth, columns})
                : Position({step, batch, column}, {depth, batches, columns});
}

Index Product::InResult(const Index& batch, const Index& row, const Index& column) const {
  return is_dot ? Position({batch, row, column}, {batches, rows, columns})
                : Position({row, batch, column}, {rows, batches, columns});
}

Indices Product::OfResult(const Index& position) const {
  if (is_dot) return Coordinates(position, {batches, rows, columns});
  const Indices at = Coordinates(position, {rows, batches, columns});
  return {at[1], at[0], at[2]};
}

void EmitProduct(Scope& scope, const Group& group) {
  const Product product(*group.anchor);
  if (!product.is_thin()) return EmitTiledProduct(scope, group, product);

  const auto term = [&](Kernel& kernel, const Index& position, const Index& step) {
    const Instruction& x = product.x;
    const Indices at = product.OfResult(position);
    const Guarded left = product.InLeft(kernel, at[0], at[1], step);
    const std::string value =
        Choose(left.condition, kernel.Element(x.operands[0], left.index), Zero(x.type.dtype));
    return Fold::Term{value, kernel.Element(x.operands[1], product.InRight(at[0], step, at[2]))};
  };
  EmitFold(scope, group, {product.depth, ir::Combiner::kAdd, term});
}

}  // namespace millrace::gpu
