#include "gpu/compile.h"

#include "cpu/compile.h"
#include "gpu/lowering/lowering.h"
#include "gpu/rules/rules.h"
#include "passes/rules.h"

namespace millrace::gpu {

ir::ComputationPtr RunPasses(ir::ComputationPtr computation, const Workers& workers) {
  return passes::Rewrite(
      cpu::RunPasses(passes::Rewrite(std::move(computation), ExpandFft), workers),
      passes::FirstOf<passes::DropEmptyWork, ReduceThinProducts, ShapeReductions, SplitScans>);
}

std::unique_ptr<ir::Executable> Compile(Target& target, ir::ComputationPtr computation,
                                        const ir::CompileOptions& options) {
  const ir::ComputationPtr ready = RunPasses(std::move(computation), options.workers);
  PlanBuilder plan(target);
  std::vector<Place> arguments;
  for (const Instruction* parameter : ready->parameters())
    arguments.push_back({plan.Argument(parameter->type)});
  return plan.Finish(LowerComputation(plan, *ready, arguments, ready->results()), options.donations);
}

}  // namespace millrace::gpu
