#include <algorithm>
#include <cmath>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

// An infinite weight does not distribute over a sum. A finite one does, over infinities and NaNs too.
bool AreFiniteWeights(const Tensor& literal) {
  return literal.dtype() == DType::kF32 &&
         std::all_of(literal.data<float>(), literal.data<float>() + literal.size(),
                     [](float weight) { return std::isfinite(weight); });
}

}  // namespace

Replacement PoolBeforeMixing(Value x, const Surroundings& around) {
  if (!Is(x, Opcode::kReduceWindow) || x->attributes.combiner != ir::Combiner::kAdd) return {};
  const Value mixed = x.operand(0);
  if (!Is(mixed, Opcode::kConvolution) || !around.HasOneUse(mixed) || 2 * x.size() > mixed.size()) return {};
  const ir::Window& points = mixed->attributes.window;
  const auto is_point = [](const ir::WindowDim& w) { return w == ir::WindowDim(); };
  if (!std::all_of(points.begin(), points.end(), is_point) || !is_point(x->attributes.window.back()) ||
      !AreFiniteWeights(mixed.operand(1)->literal)) {
    return {};
  }
  return WithOperands(mixed, {WithOperands(x, {mixed.operand(0)}), mixed.operand(1)});
}

}  // namespace millrace::passes
