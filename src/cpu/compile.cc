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

std::vector<View> ArgumentsOf(PlanBuilder& plan, const ir::Computation& computation) {
  std::vector<View> arguments;
  arguments.reserve(computation.parameters().size());
  for (const ir::Instruction* parameter : computation.parameters())
    arguments.push_back(plan.Argument(parameter->type));
  return arguments;
}

// Runs pieces of the batch side by side. Only the whole batch can say which check fails first, and where.
class PlanInPieces final : public ir::Executable {
 public:
  PlanInPieces(ir::ComputationPtr whole, const BatchPieces& pieces, Workers workers)
      : whole_(std::move(whole)), workers_(workers) {
    PlanBuilder plan(workers);
    plan.BeginGroup(ir::Opcode::kConcatenate);
    pieces_ = plan.Finish(LowerPieces(plan, pieces, ArgumentsOf(plan, *whole_)), {});
  }

  void RunTimed(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                const Cancellation& cancellation, ir::CallListener* listener) const override {
    try {
      pieces_->RunTimed(arguments, results, cancellation, listener);
    } catch (const Error&) {
      cancellation.ThrowIfStopped();
      Lower(*whole_, {workers_})->Run(arguments, results, cancellation);
    }
  }

  size_t footprint() const override {
    return pieces_->footprint() + whole_->size() * sizeof(ir::Instruction);
  }

 private:
  ir::ComputationPtr whole_;
  Workers workers_;
  std::unique_ptr<Plan> pieces_;
};

}  // namespace

std::unique_ptr<ir::Executable> Lower(const ir::Computation& computation, const ir::CompileOptions& options) {
  PlanBuilder plan(options.workers);
  return plan.Finish(LowerComputation(plan, computation, ArgumentsOf(plan, computation)), options.donations);
}

ir::ComputationPtr RunPasses(ir::ComputationPtr computation, const Workers& workers) {
  return passes::RunPipeline(std::move(computation), [&](const ir::ComputationPtr& constants) {
    return RunOnce(constants, workers);
  });
}

std::unique_ptr<ir::Executable> Compile(ir::ComputationPtr computation, const ir::CompileOptions& options) {
  const ir::ComputationPtr optimized = RunPasses(std::move(computation), options.workers);
  if (options.donations.empty()) {
    if (const std::optional<BatchPieces> pieces = FindBatchPieces(*optimized, options.workers.count())) {
      return std::make_unique<PlanInPieces>(optimized, *pieces, options.workers);
    }
  }
  return Lower(*optimized, options);
}

}  // namespace millrace::cpu
