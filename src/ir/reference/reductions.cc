#include <algorithm>
#include <numbers>
#include <numeric>
#include <vector>

#include "ir/reference/evaluate.h"
#include "ir/scalar.h"

// Sums are kept in the widest type of their kind and narrowed once at the end. For integers that wraps to the
// same result; for floats it gives the answer that any order of summation should be close to.

namespace millrace::ir::reference {
namespace {

DType Widest(DType dtype) {
  if (IsComplex(dtype)) return DType::kC128;
  if (IsFloat(dtype)) return DType::kF64;
  return dtype == DType::kU64 ? DType::kU64 : DType::kI64;
}

template <Opcode kOp, typename T>
T ApplyIfTaken(T a, T b) {
  if constexpr (kTakes<kOp, T>) return ApplyBinary<kOp>(a, b);
  return a;
}

template <typename T>
void Accumulate(Combiner combiner, T& total, T term) {
  switch (combiner) {
    case Combiner::kAdd: total = ApplyIfTaken<Opcode::kAdd>(total, term); break;
    case Combiner::kMultiply: total = ApplyIfTaken<Opcode::kMultiply>(total, term); break;
    case Combiner::kMaximum: total = ApplyIfTaken<Opcode::kMaximum>(total, term); break;
    case Combiner::kMinimum: total = ApplyIfTaken<Opcode::kMinimum>(total, term); break;
    case Combiner::kAnd: total = ApplyIfTaken<Opcode::kAnd>(total, term); break;
    default: total = ApplyIfTaken<Opcode::kOr>(total, term); break;
  }
}

template <typename T>
void MultiplyAdd(T& total, T a, T b) {
  total = ApplyBinary<Opcode::kAdd>(total, ApplyBinary<Opcode::kMultiply>(a, b));
}

Dims SizesOf(const Window& window) {
  Dims sizes;
  for (const WindowDim& w : window) sizes.push_back(w.size);
  return sizes;
}

// The flat positions of the operand's elements under the window at `place`.
std::vector<int64_t> Covered(const Window& window, const Dims& place, const Dims& dims) {
  std::vector<int64_t> positions;
  ForEachIndex(SizesOf(window), [&](const Dims& tap, int64_t /*position*/) {
    const int64_t from = PositionOf(dims, [&](size_t i) { return UnderWindow(window[i], place[i], tap[i]); });
    if (from >= 0) positions.push_back(from);
  });
  return positions;
}

// `out` starts as the combiner's identity in each of these.

template <typename T>
void Reduce(const Instruction& x, const T* in, T* out) {
  const Dims kept = OtherAxes(x.attributes.dimensions, x.operand_type(0).rank());
  ForEachIndex(x.operand_type(0).dims, [&](const Dims& index, int64_t from) {
    const int64_t to = PositionOf(x.type.dims, [&](size_t i) { return index[kept[i]]; });
    Accumulate(x.attributes.combiner, out[to], in[from]);
  });
}

template <typename T>
void Scan(const Instruction& x, const T* in, T* out) {
  const int64_t step = DenseStrides(x.type.dims)[x.axis()];
  ForEachIndex(x.type.dims, [&](const Dims& index, int64_t at) {
    const bool first = index[x.axis()] == 0;
    out[at] = first ? in[at] : out[at - step];
    if (!first) Accumulate(x.attributes.combiner, out[at], in[at]);
  });
}

template <typename T>
void ReduceWindow(const Instruction& x, const T* in, T* out) {
  ForEachIndex(x.type.dims, [&](const Dims& place, int64_t to) {
    for (const int64_t from : Covered(x.attributes.window, place, x.operand_type(0).dims)) {
      Accumulate(x.attributes.combiner, out[to], in[from]);
    }
  });
}

template <typename T>
void SelectAndScatter(const Instruction& x, const T* in, const T* source, T* out) {
  ForEachIndex(x.operand_type(1).dims, [&](const Dims& place, int64_t from) {
    int64_t best = -1;
    for (const int64_t at : Covered(x.attributes.window, place, x.type.dims)) {
      if (best < 0 || in[at] > in[best]) best = at;
    }
    if (best >= 0) Accumulate(Combiner::kAdd, out[best], source[from]);
  });
}

template <typename T>
void Dot(const Instruction& x, const T* left, const T* right, T* out) {
  const int64_t rows = x.type.dims[x.type.rank() - 2];
  const int64_t columns = x.type.dims.back();
  const int64_t depth = x.operand_type(0).dims.back();
  const int64_t all_rows = x.type.size() / columns;
  for (int64_t i = 0; i < all_rows; ++i) {
    const T* matrix = right + i / rows * depth * columns;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) {
        MultiplyAdd(out[i * columns + j], left[i * depth + k], matrix[k * columns + j]);
      }
    }
  }
}

template <typename T>
void Convolve(const Instruction& x, const T* input, const T* kernel, T* out) {
  const Window& window = x.attributes.window;
  const Dims pixels = x.operand_type(0).dims.sub(0, window.size() + 1);
  const int64_t channels = x.operand_type(0).dims.back();
  const int64_t outputs = x.type.dims.back();
  const int64_t group_inputs = channels / x.attributes.number;
  const int64_t group_outputs = outputs / x.attributes.number;
  ForEachIndex(x.type.dims.sub(0, pixels.size()), [&](const Dims& place, int64_t to) {
    ForEachIndex(SizesOf(window), [&](const Dims& tap, int64_t tap_number) {
      const int64_t from = PositionOf(pixels, [&](size_t i) {
        return i == 0 ? place[0] : UnderWindow(window[i - 1], place[i], tap[i - 1]);
      });
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T value = from < 0 ? T(0) : input[from * channels + channel];
        const T* weights = kernel + (tap_number * group_inputs + channel % group_inputs) * outputs;
        const int64_t first = channel / group_inputs * group_outputs;
        for (int64_t o = first; o < first + group_outputs; ++o) {
          MultiplyAdd(out[to * outputs + o], value, weights[o]);
        }
      }
    });
  });
}

template <typename T>
void TopK(const Instruction& x, const T* in, int64_t* out) {
  const int64_t k = x.type.dims.back();
  std::vector<int64_t> order(x.operand_type(0).dims.back());
  for (int64_t row = 0; row < x.type.size() / k; ++row, in += order.size()) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return in[a] > in[b] || (std::isnan(in[a]) && !std::isnan(in[b]));
    });
    std::copy_n(order.begin(), k, out + row * k);
  }
}

// The definition, term by term.
Tensor Fft(const Instruction& x, const Tensor& operand) {
  const FftKind kind = x.attributes.fft;
  const bool inverse = kind == FftKind::kInverse || kind == FftKind::kInverseReal;
  const int64_t inputs = operand.dim(-1);
  const int64_t outputs = x.type.dims.back();
  const int64_t length = inverse ? outputs : inputs;
  std::vector<Complex128> roots(length);
  for (int64_t i = 0; i < length; ++i) {
    const double turn = static_cast<double>(inverse ? i : -i) / static_cast<double>(length);
    roots[i] = std::polar(inverse ? 1 / static_cast<double>(length) : 1, 2 * std::numbers::pi * turn);
  }
  const Tensor wide = operand.ConvertedTo(DType::kC128);
  const Tensor result = Tensor::Zeros(DType::kC128, x.type.dims);
  for (int64_t to = 0; to < result.size(); ++to) {
    const Complex128* in = wide.data<Complex128>() + to / outputs * inputs;
    Complex128& total = result.data<Complex128>()[to];
    for (int64_t j = 0, root = 0; j < length; ++j, root = (root + to % outputs) % length) {
      // The spectrum of a real signal is given up to its middle; the rest mirrors it.
      MultiplyAdd(total, j < inputs ? in[j] : std::conj(in[length - j]), roots[root]);
    }
  }
  return result.ConvertedTo(x.type.dtype);
}

template <typename T>
void EvaluateWide(const Instruction& x, const T* a, const T* b, const Tensor& result) {
  if (x.opcode == Opcode::kReduce) Reduce(x, a, result.data<T>());
  if (x.opcode == Opcode::kScan) Scan(x, a, result.data<T>());
  if (x.opcode == Opcode::kDot) Dot(x, a, b, result.data<T>());
  if constexpr (!kIsComplex<T>) {
    if (x.opcode == Opcode::kReduceWindow) ReduceWindow(x, a, result.data<T>());
    if (x.opcode == Opcode::kSelectAndScatter) SelectAndScatter(x, a, b, result.data<T>());
    if (x.opcode == Opcode::kConvolution) Convolve(x, a, b, result.data<T>());
    if (x.opcode == Opcode::kTopK) TopK(x, a, result.data<int64_t>());
  }
}

}  // namespace

Tensor EvaluateReduction(const Instruction& x, std::span<const Tensor> operands) {
  if (x.opcode == Opcode::kFft) return Fft(x, operands[0]);
  const Tensor identities(x.type.dtype, x.type.dims);
  DispatchPlain(x.type.dtype, [&]<typename T>() {
    std::fill_n(identities.data<T>(), identities.size(), IdentityOf<T>(x.attributes.combiner));
  });
  const Tensor result = identities.ConvertedTo(Widest(x.type.dtype));
  const DType wide = Widest(operands[0].dtype());
  const Tensor a = operands[0].ConvertedTo(wide);
  const Tensor b = operands.size() > 1 ? operands[1].ConvertedTo(wide) : a;
  Dispatch<int64_t, double, uint64_t, Complex128>(
      wide, [&]<typename T>() { EvaluateWide<T>(x, a.data<T>(), b.data<T>(), result); });
  return result.ConvertedTo(x.type.dtype);
}

}  // namespace millrace::ir::reference
