#include "devices/small_work.h"

#include "cpu/fusion/products.h"

namespace millrace {
namespace {

// Some tens of microseconds of one core. It errs on the CPU's side, which also compiles a thousand times
// sooner, and small segments are the ones whose shapes keep changing.
constexpr double kMostSmallElements = 1 << 20;
// A product does this many operations in the time of one elementwise step.
constexpr double kFlopsPerElement = 8;
// For a loop, whose length is not known here.
constexpr double kUsualTrips = 100;

double ElementSteps(const ir::Computation& computation) {
  double steps = 0;
  for (const auto& x : computation.instructions()) {
    const double trips = x->opcode == ir::Opcode::kWhile ? kUsualTrips : 1;
    for (const ir::ComputationPtr& callee : x->attributes.callees) steps += trips * ElementSteps(*callee);
    if (x->opcode == ir::Opcode::kDot || x->opcode == ir::Opcode::kConvolution) {
      if (x->type.size() > 0) steps += static_cast<double>(cpu::Flops(*x)) / kFlopsPerElement;
    } else if (!x->is_constant) {
      steps += static_cast<double>(x->type.size());
    }
  }
  return steps;
}

}  // namespace

bool IsSmallWork(const ir::Computation& computation) {
  return ElementSteps(computation) <= kMostSmallElements;
}

}  // namespace millrace
