#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "passes/rules.h"

// A signal of a * b points is a matrix. Transforming its columns, turning each element by a root of unity and
// transforming its rows gives the spectrum, transposed. Each of those short transforms stays in one core's
// cache, where every pass of a long one goes through memory and from core to core.

namespace millrace::passes {
namespace {

// From here on a signal and its copy leave L2. The bound above is on the table of roots.
constexpr int64_t kLeastLength = 1 << 15;
constexpr int64_t kMostLength = 1 << 24;
// Shorter columns would save few passes, and longer ones not fit in L2 several at a time.
constexpr int64_t kLeastRows = 32;
constexpr int64_t kMostRows = 1024;

Tensor Roots(DType dtype, int64_t rows, int64_t columns, bool inverts) {
  Tensor roots(dtype, {rows, columns});
  const double step = (inverts ? 2 : -2) * std::numbers::pi / static_cast<double>(rows * columns);
  Dispatch<Complex64, Complex128>(dtype, [&]<typename T>() {
    for (int64_t i = 0; i < roots.size(); ++i) {
      const int64_t power = i / columns * (i % columns);
      roots.data<T>()[i] = static_cast<T>(std::polar(1.0, step * static_cast<double>(power)));
    }
  });
  return roots;
}

}  // namespace

Replacement SplitLongTransforms(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kFft)) return {};
  const ir::FftKind kind = x->attributes.fft;
  const int64_t length = x.dim(-1);
  if ((kind != ir::FftKind::kForward && kind != ir::FftKind::kInverse) || length < kLeastLength ||
      length > kMostLength)
    return {};
  int64_t rows = std::min(kMostRows, static_cast<int64_t>(std::sqrt(length)));
  while (length % rows != 0) --rows;
  if (rows < kLeastRows) return {};
  const auto swapped = [](Value matrices) { return Transpose(matrices, {0, 2, 1}); };
  const Value matrices = Reshape(x.operand(0), {x.size() / length, rows, length / rows});
  const Value roots =
      x.builder().Constant(Roots(x.dtype(), rows, length / rows, kind == ir::FftKind::kInverse));
  return Reshape(swapped(Fft(swapped(Fft(swapped(matrices), kind)) * roots, kind)), x.dims());
}

}  // namespace millrace::passes
