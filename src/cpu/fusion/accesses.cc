#include "cpu/fusion/accesses.h"

#include <algorithm>

#include "passes/match.h"

namespace millrace::cpu {

using ir::Instruction;
using ir::Opcode;

namespace {

// By id, the only instruction that reads each, or null.
class Readers {
 public:
  explicit Readers(const ir::Computation& computation)
      : counts_(computation.size()), last_(computation.size()) {
    for (const auto& x : computation.instructions()) {
      for (const Instruction* operand : x->operands) ++counts_[operand->id], last_[operand->id] = x.get();
    }
    for (const Instruction* result : computation.results()) counts_[result->id] += 2;
  }

  const Instruction* Sole(const Instruction* x, Opcode opcode) const {
    return x != nullptr && counts_[x->id] == 1 && last_[x->id]->opcode == opcode ? last_[x->id] : nullptr;
  }

 private:
  std::vector<int> counts_;
  std::vector<const Instruction*> last_;
};

// Attention transposes its heads back beside each other, only to reshape them for the next product. A product
// can store its rows anywhere, so that needs no copy.
Layout LayoutOfHeads(const Instruction& dot, const Readers& readers) {
  const Instruction* transpose = readers.Sole(&dot, Opcode::kTranspose);
  const bool is_joined = readers.Sole(readers.Sole(transpose, Opcode::kReshape), Opcode::kDot) != nullptr;
  if (!is_joined || transpose->attributes.dimensions.back() != dot.type.rank() - 1 ||
      dot.operands[1]->is_constant)
    return Layout::Dense(dot.type.dims);
  return Layout::Dense(transpose->type.dims)
      .Transposed(passes::InverseOrder(transpose->attributes.dimensions));
}

}  // namespace

Dims SwappedEnds(int rank) {
  Dims order = AxisRange(0, rank);
  std::swap(order.front(), order.back());
  return order;
}

Accesses::Accesses(const ir::Computation& computation, std::span<const Layout> parameters,
                   bool spares_transposes) {
  accesses_.reserve(computation.size());
  std::optional<Readers> readers;
  for (const auto& x : computation.instructions()) {
    const int64_t size = x->type.size();
    if (size == 0) {
      accesses_.push_back({x.get(), {x->type.dims, Dims(x->type.rank())}, 0});
    } else if (x->opcode == Opcode::kParameter && !parameters.empty()) {
      accesses_.push_back({x.get(), parameters[x->attributes.number], size});
    } else if (std::optional<Layout> view = AsView(*x)) {
      accesses_.push_back({(*this)[x->operands[0]].source, std::move(*view), size});
    } else if (spares_transposes && IsColumnTransform(*x)) {
      accesses_.push_back({x.get(), {x->type.dims, (*this)[x->operands[0]].layout.strides}, size});
    } else if (spares_transposes && x->opcode == Opcode::kDot && x->type.rank() > 2) {
      if (!readers) readers.emplace(computation);
      accesses_.push_back({x.get(), LayoutOfHeads(*x, *readers), size});
    } else {
      accesses_.push_back({x.get(), OwnLayout(*x), size});
    }
  }
}

std::optional<Layout> Accesses::AsView(const Instruction& x) const {
  if (x.operands.size() != 1) return std::nullopt;
  const Layout& from = (*this)[x.operands[0]].layout;
  const Dims& axes = x.attributes.dimensions;
  switch (x.opcode) {
    case Opcode::kBitcast: return from;
    case Opcode::kBroadcast: return from.Broadcast(x.type.dims, axes);
    case Opcode::kTranspose: return from.Transposed(axes);
    case Opcode::kReverse: return from.Reversed(axes);
    case Opcode::kReshape: return from.Reshaped(x.type.dims);
    case Opcode::kReduce: return from.size() == x.type.size() ? from.Reshaped(x.type.dims) : std::nullopt;
    case Opcode::kSlice: {
      Layout layout = from;
      for (int i = 0; i < x.type.rank(); ++i) {
        layout = layout.Sliced(i, axes[i], x.type.dims[i], x.attributes.strides[i]);
      }
      return layout;
    }
    default: return std::nullopt;
  }
}

bool Accesses::IsColumnTransform(const Instruction& x) const {
  // Fewer columns fill no vector, and longer ones do not stay in L2 several at a time.
  constexpr int64_t kLeastColumns = 4;
  constexpr int64_t kLongestColumn = 2048;
  if (x.opcode != Opcode::kFft || x.operand_type(0) != x.type) return false;
  const Layout& from = (*this)[x.operands[0]].layout;
  const int64_t length = from.dims.back();
  const int64_t columns = from.strides.back();
  if (length < 2 || length > kLongestColumn || columns < kLeastColumns || from.size() / length % columns != 0)
    return false;
  return from.Merged() ==
         Layout::Dense({from.size() / length / columns, length, columns}).Transposed({0, 2, 1}).Merged();
}

Layout Accesses::OwnLayout(const Instruction& x) const {
  const Dims& dims = x.type.dims;
  if (x.opcode == Opcode::kIota) return Layout::Dense({dims[x.axis()]}).Broadcast(dims, {x.axis()});
  if (x.opcode == Opcode::kDynamicSlice) return {dims, (*this)[x.operands[0]].layout.strides};
  if (IsFilterGradient(x)) {
    const int last = x.type.rank() - 1;
    const Layout kernel = Layout::Dense(dims.sub(1, last) + Dims{dims[0], dims[last]});
    return kernel.Transposed(Dims{last - 1} + AxisRange(0, last - 1) + Dims{last});
  }
  return Layout::Dense(dims);
}

bool Accesses::IsWhole(const Instruction* x) const {
  const Access& access = (*this)[x];
  return access.size == (*this)[access.source].size && access.layout.offset == 0 && access.layout.is_dense();
}

int64_t Accesses::RepeatCount(const Instruction* x) const {
  const Access& access = (*this)[x];
  const int64_t rows = (*this)[access.source].size;
  const int64_t count = access.size / rows;
  if (count < 2 || access.layout.offset != 0) return 0;
  const StridedAxes repeats = rows == 1 ? StridedAxes{{count, 0}} : StridedAxes{{rows, 1}, {count, 0}};
  return access.layout.Merged() == repeats ? count : 0;
}

bool Accesses::HasEmptyOperand(const Instruction& x) const {
  return std::any_of(x.operands.begin(), x.operands.end(),
                     [&](const auto* y) { return (*this)[y].size == 0; });
}

bool Accesses::IsFilterGradient(const Instruction& x) const {
  if (x.opcode != Opcode::kConvolution || x.attributes.number != 1 || HasEmptyOperand(x)) return false;
  const auto is_spread = [](const ir::WindowDim& w) { return w.base_dilation != 1; };
  if (std::any_of(x.attributes.window.begin(), x.attributes.window.end(), is_spread)) return false;
  const Layout& input = (*this)[x.operands[0]].layout;
  return !input.is_dense() && input.Transposed(SwappedEnds(x.type.rank())).is_dense();
}

}  // namespace millrace::cpu
