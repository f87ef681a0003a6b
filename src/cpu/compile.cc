#include "cpu/compile.h"

#include "cpu/lowering/scope.h"
#include "passes/pipeline.h"

namespace millrace::cpu {
namespace {

std::vector<Tensor> RunOnce(const ir::ComputationPtr& computation, const Workers& workers) {
  std::vector<Tensor> results(computation->results().size());
  Lower(*computation, {workers})->Run({}, results, {});
  return results;
}

}  // namespace

std::unique_ptr<ir::Executable> Lower(const ir::Computation& computation, const ir::CompileOptions& options) {
  PlanBuilder plan(options.workers);
  std::vector<View> arguments;
  arguments.reserve(computation.parameters().size());
  for (const ir::Instruction* parameter : computation.parameters())
    arguments.push_back(plan.Argument(parameter->type));
  return plan.Finish(LowerComputation(plan, computation, arguments), options.donations);
}

ir::ComputationPtr RunPasses(const ir::ComputationPtr& computation, const Workers& workers) {
  return passes::RunPipeline(
      computation, [&](const ir::ComputationPtr& constants) { return RunOnce(constants, workers); });
}

std::unique_ptr<ir::Executable> Compile(const ir::ComputationPtr& computation,
                                        const ir::CompileOptions& options) {
  return Lower(*RunPasses(computation, options.workers), options);
}

}  // namespace millrace::cpu
