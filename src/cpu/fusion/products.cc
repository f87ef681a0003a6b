#include "cpu/fusion/products.h"

#include <algorithm>
#include <cmath>

namespace millrace::cpu {
namespace {

using ir::Instruction;
using ir::Opcode;

// Who reads each source, looking through views.
class Users {
 public:
  Users(const ir::Computation& computation, const Accesses& accesses) : uses_(computation.size()) {
    for (const auto& x : computation.instructions()) {
      if (accesses[x.get()].source != x.get()) continue;
      for (const Instruction* operand : x->operands) Note(accesses[operand].source, x.get());
    }
    for (const Instruction* result : computation.results()) Note(accesses[result].source, nullptr);
  }
  // Null unless there is just one use, and it is an instruction's.
  const Instruction* Sole(const Instruction* x) const {
    return uses_[x->id].count == 1 ? uses_[x->id].user : nullptr;
  }

 private:
  struct Uses {
    const Instruction* user = nullptr;
    int count = 0;
  };
  void Note(const Instruction* source, const Instruction* user) {
    uses_[source->id] = {user, uses_[source->id].count + 1};
  }

  std::vector<Uses> uses_;
};

// Grows one product along the chain of its only users.
class Matcher {
 public:
  Matcher(const Instruction& anchor, const Accesses& accesses)
      : accesses_(accesses), dtype_(anchor.type.dtype), columns_(anchor.type.dims.back()) {
    product_.anchor = &anchor;
    product_.chain = {&anchor};
    product_.left = anchor.operands[0];
  }

  const Instruction* last() const { return product_.chain.back(); }

  // As in squeeze-and-excite: a factor for each image and channel, before a 1x1 convolution.
  void AbsorbLeftScale(const Users& users) {
    const Instruction& anchor = *product_.anchor;
    const Instruction& scaled = *product_.left;
    const auto is_point = [](const ir::WindowDim& w) { return w == ir::WindowDim(); };
    if (anchor.opcode != Opcode::kConvolution || anchor.attributes.number != 1 || !IsFloat(dtype_) ||
        !std::all_of(anchor.attributes.window.begin(), anchor.attributes.window.end(), is_point) ||
        scaled.opcode != Opcode::kMultiply || users.Sole(&scaled) != &anchor) {
      return;
    }
    const Dims& dims = scaled.type.dims;
    const Layout factors = Layout::Dense({dims[0], dims.back()}).Broadcast(dims, {0, scaled.type.rank() - 1});
    for (const int side : {1, 0}) {
      if (factors.is_dense() || accesses_[scaled.operands[side]].layout.Merged() != factors.Merged())
        continue;
      product_.left_scale = scaled.operands[side];
      product_.left = scaled.operands[1 - side];
      product_.chain.insert(product_.chain.begin(), &scaled);
      return;
    }
  }

  bool Absorb(const Instruction& x) {
    if (!IsBinary(x.opcode) || x.type.dtype != dtype_ || x.operand_type(0).dtype != dtype_) return false;
    const int side = accesses_[x.operands[0]].source == last() ? 0 : 1;
    if (!accesses_.IsWhole(x.operands[side])) return false;
    const Instruction* other = x.operands[1 - side];
    const bool clamps = x.opcode == Opcode::kMaximum || x.opcode == Opcode::kMinimum;
    if (clamps ? !Clamp(x.opcode, other)
               : is_clamped_ || !(Fold(x.opcode, side, other) || AddTerm(x.opcode, other))) {
      return false;
    }
    product_.chain.push_back(&x);
    return true;
  }

  std::unique_ptr<Product> Finish() {
    if (!scale_.empty()) product_.scale = Tensor::FromDoubles(dtype_, {columns_}, scale_);
    if (!shift_.empty()) product_.shift = Tensor::FromDoubles(dtype_, {columns_}, shift_);
    return std::make_unique<Product>(std::move(product_));
  }

 private:
  // The stride from column to column, if all rows of `x` are the same.
  std::optional<int64_t> ColumnStride(const Instruction* x) const {
    const Access& access = accesses_[x];
    const std::optional<Layout> matrix = access.layout.Reshaped({access.size / columns_, columns_});
    return matrix && matrix->strides[0] == 0 ? std::optional(matrix->strides[1]) : std::nullopt;
  }

  bool Clamp(Opcode opcode, const Instruction* other) {
    const Access& access = accesses_[other];
    if (!IsFloat(dtype_) || access.source->literal.dtype() != dtype_ || !access.layout.is_splat())
      return false;
    const double bound = access.source->literal.DoubleAt(access.layout.offset);
    if (!(bound >= product_.min && bound <= product_.max)) return false;
    (opcode == Opcode::kMaximum ? product_.min : product_.max) = bound;
    is_clamped_ = true;
    return true;
  }

  bool AddTerm(Opcode opcode, const Instruction* other) {
    if (opcode != Opcode::kAdd || product_.last_bias != nullptr) return false;
    const bool is_bias = ColumnStride(other) == (columns_ == 1 ? 0 : 1);
    if (product_.residual != nullptr) {
      if (is_bias) product_.last_bias = other;
      return is_bias;
    }
    if (product_.bias == nullptr && shift_.empty() && is_bias) {
      product_.bias = other;
      return true;
    }
    if (accesses_[other].layout.is_dense()) product_.residual = other;
    return product_.residual != nullptr;
  }

  // Arithmetic with a constant for each column. Infinities and NaNs do not distribute over a sum, and neither
  // do factors that could take the weights out of range.
  bool Fold(Opcode opcode, int side, const Instruction* other) {
    const bool scales = opcode == Opcode::kMultiply || (opcode == Opcode::kDivide && side == 0);
    const bool shifts = opcode == Opcode::kAdd || (opcode == Opcode::kSubtract && side == 0);
    const Access& access = accesses_[other];
    if (!(shifts || (scales && accesses_[product_.right()].source->literal.dtype() == dtype_)) ||
        !IsFloat(dtype_) || access.source->literal.dtype() != dtype_ || product_.bias != nullptr ||
        product_.residual != nullptr) {
      return false;
    }
    const std::optional<int64_t> stride = ColumnStride(other);
    if (!stride) return false;
    std::vector<double> scale = scale_;
    std::vector<double> shift = shift_;
    (scales ? scale : shift).resize(columns_, scales ? 1.0 : -0.0);
    const auto fold = [&]<typename T>() {
      const T* numbers = access.source->literal.data<T>() + access.layout.offset;
      for (int64_t i = 0; i < columns_; ++i) {
        const double number = numbers[i * *stride];
        const double factor = opcode == Opcode::kDivide ? 1 / number : number;
        if (shifts) shift[i] += opcode == Opcode::kAdd ? number : -number;
        if (scales) scale[i] *= factor;
        if (scales && !shift.empty()) shift[i] *= factor;
      }
    };
    Dispatch<float, double>(dtype_, fold);
    const auto is_modest = [](double x) { return std::abs(x) <= 0x1p40; };
    const auto is_factor = [&](double x) { return x == 0 || (is_modest(x) && is_modest(1 / x)); };
    if (!std::all_of(scale.begin(), scale.end(), is_factor) ||
        !std::all_of(shift.begin(), shift.end(), is_modest)) {
      return false;
    }
    scale_ = std::move(scale);
    shift_ = std::move(shift);
    return true;
  }

  const Accesses& accesses_;
  DType dtype_;
  int64_t columns_;
  Product product_;
  std::vector<double> scale_;
  std::vector<double> shift_;
  bool is_clamped_ = false;
};

}  // namespace

int64_t Flops(const ir::Instruction& x) {
  const Dims& right = x.operand_type(1).dims;
  const int64_t depth =
      x.opcode == ir::Opcode::kDot ? right[right.size() - 2] : ElementCount(right) / right.back();
  return static_cast<int64_t>(
      std::min(2.0 * static_cast<double>(depth) * static_cast<double>(x.type.size()), 1e18));
}

const Instruction* DepthwiseGradientInput(const Instruction& x, const Accesses& accesses) {
  if (x.opcode != Opcode::kConvolution || x.type.dtype != DType::kF32 || accesses.HasEmptyOperand(x))
    return nullptr;
  // Past this, the copy is small beside the work, and makes each group a good product.
  constexpr int64_t kMostMultiplier = 4;
  const Instruction* copy = x.operands[0];
  const int64_t channels = x.attributes.number;
  const auto is_spread = [](const ir::WindowDim& w) { return w.base_dilation != 1; };
  if (channels == 1 || x.type.dims[0] != 1 || x.type.dims.back() > kMostMultiplier * channels ||
      copy->opcode != Opcode::kReshape || accesses[copy].source != copy ||
      std::any_of(x.attributes.window.begin(), x.attributes.window.end(), is_spread)) {
    return nullptr;
  }
  const int64_t batch = copy->type.dims.back() / channels;
  const Layout batch_last = Layout::Dense({batch, copy->type.size() / batch}).Transposed({1, 0});
  return accesses[copy->operands[0]].layout.Merged() == batch_last.Merged() ? copy->operands[0] : nullptr;
}

std::vector<std::unique_ptr<Product>> FindProducts(const ir::Computation& computation,
                                                   const Accesses& accesses) {
  std::vector<std::unique_ptr<Product>> products(computation.size());
  std::optional<Users> users;
  std::vector<bool> taken;
  for (const auto& x : computation.instructions()) {
    if (x->opcode != Opcode::kDot && x->opcode != Opcode::kConvolution) continue;
    if (accesses[x.get()].size == 0 || accesses.HasEmptyOperand(*x) || accesses.IsFilterGradient(*x) ||
        DepthwiseGradientInput(*x, accesses) != nullptr)
      continue;
    if (!users) {
      users.emplace(computation, accesses);
      taken.resize(computation.size());
    }
    Matcher matcher(*x, accesses);
    if (!taken[x->operands[0]->id]) matcher.AbsorbLeftScale(*users);
    for (const Instruction* user = users->Sole(x.get());
         user != nullptr && !taken[user->id] && matcher.Absorb(*user); user = users->Sole(user)) {
      taken[user->id] = true;
    }
    const int last = matcher.last()->id;
    products[last] = matcher.Finish();
  }
  return products;
}

}  // namespace millrace::cpu
